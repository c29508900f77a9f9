// The moving average.
#include "Indicator.mqh"

#pragma python "neuronet.mql5.runtime.standard.indicators"
class CiMA : public CIndicator
  {
public:
   CiMA();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, int period, int shift, ENUM_MA_METHOD method, int applied_price);
  };
