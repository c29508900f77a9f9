// The base of price series and indicators. Position 0 is the newest bar.
#include <Arrays/ArrayObj.mqh>
#include <Arrays/ArrayDouble.mqh>

#pragma python "neuronet.mql5.runtime.standard.indicators"
class CSeries : public CObject
  {
public:
   CSeries();
   string Symbol() const;
   ENUM_TIMEFRAMES Period() const;
   int BuffersTotal() const;
   int BufferSize() const;
   virtual bool BufferResize(const int size);
   virtual void Refresh(const int timeframes = OBJ_ALL_PERIODS);
  };
