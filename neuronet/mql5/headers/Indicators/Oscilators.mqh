// The four oscillators that the experts use. The name of this file is spelt as MetaTrader spells it.
#include "Indicator.mqh"

#pragma python "neuronet.mql5.runtime.standard.indicators"
class CiRSI : public CIndicator
  {
public:
   CiRSI();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, int period, int applied_price);
  };

class CiCCI : public CIndicator
  {
public:
   CiCCI();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, int period, int applied_price);
  };

class CiATR : public CIndicator
  {
public:
   CiATR();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, int period);
  };

class CiMACD : public CIndicator
  {
public:
   CiMACD();
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe, int fast, int slow, int signal, int applied_price);
   double Signal(int position) const;
  };
