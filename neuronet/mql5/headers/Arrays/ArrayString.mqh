// An array of string values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayString : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayString, string)
  };
