// An array of double values that grows as needed.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayDouble : public CArray
  {
   __VALUE_ARRAY_MEMBERS(CArrayDouble, double)
   int Minimum(int start, int count) const;
   int Maximum(int start, int count) const;
   void Delta(double delta);
protected:
   double m_delta;
  };
