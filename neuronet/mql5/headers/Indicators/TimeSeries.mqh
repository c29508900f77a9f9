// One column of the bars each.
#include "Series.mqh"

#define __COLUMN_SERIES(Self, T) \
class Self : public CSeries \
  { \
public: \
   Self(); \
   bool Create(string symbol, ENUM_TIMEFRAMES timeframe); \
   T GetData(int position) const; \
   int GetData(int position, int count, T &target[]) const __python(CopyData); \
   int GetData(datetime last, int count, T &target[]) const __python(CopyDataUpTo); \
   int GetData(datetime first, datetime last, T &target[]) const __python(CopyDataBetween); \
  };

#pragma python "neuronet.mql5.runtime.standard.indicators"
__COLUMN_SERIES(CiOpen, double)
__COLUMN_SERIES(CiHigh, double)
__COLUMN_SERIES(CiLow, double)
__COLUMN_SERIES(CiClose, double)
__COLUMN_SERIES(CiTime, datetime)
__COLUMN_SERIES(CiTickVolume, long)
#undef __COLUMN_SERIES
