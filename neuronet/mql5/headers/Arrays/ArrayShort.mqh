// An array of short values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayShort : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayShort, short)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
  };
