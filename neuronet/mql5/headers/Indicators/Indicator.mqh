// The base of the indicators.
#include "Series.mqh"

#pragma python "neuronet.mql5.runtime.standard.indicators"
class CIndicator : public CSeries
  {
public:
   CIndicator();
   int Handle() const;
   int BarsCalculated() const;
   double Main(int position) const;
   double GetData(int line, int position) const;
   int GetData(int position, int count, int line, double &target[]) const __python(CopyData);
   int GetData(datetime last, int count, int line, double &target[]) const __python(CopyDataUpTo);
   int GetData(datetime first, datetime last, int line, double &target[]) const __python(CopyDataBetween);
  };
