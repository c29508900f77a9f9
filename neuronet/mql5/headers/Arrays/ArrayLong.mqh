// An array of long values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayLong : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayLong, long)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
  };
