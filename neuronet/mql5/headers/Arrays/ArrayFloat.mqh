// An array of float values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayFloat : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayFloat, float)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
   void Delta(float delta);
protected:
   float m_delta;
  };
