// An array of int values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayInt : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayInt, int)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
  };
