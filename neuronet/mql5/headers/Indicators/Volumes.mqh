// The volume of each bar, as an indicator.
#include "Indicator.mqh"

#pragma python "neuronet.mql5.runtime.standard.indicators"
class CiVolumes : public CIndicator
  {
public:
   CiVolumes();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_APPLIED_VOLUME applied_volume);
  };
