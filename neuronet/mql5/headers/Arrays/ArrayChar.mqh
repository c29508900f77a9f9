// An array of char values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayChar : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayChar, char)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
  };
