// Sending orders. A program may own a CTrade, but cannot use it yet.
#include "SymbolInfo.mqh"

class CTrade : public CObject
  {
public:
#pragma unsupported "it needs a broker, which neuronet does not have yet"
   void SetExpertMagicNumber(ulong magic);
   void SetDeviationInPoints(ulong deviation);
   void SetTypeFilling(ENUM_ORDER_TYPE_FILLING filling);
   bool SetTypeFillingBySymbol(string symbol);
   void SetMarginMode();
   void SetAsyncMode(bool asynchronous);
   bool Buy(double volume, string symbol = NULL, double price = 0, double sl = 0, double tp = 0, string comment = "");
   bool Sell(double volume, string symbol = NULL, double price = 0, double sl = 0, double tp = 0, string comment = "");
   bool BuyLimit(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool SellLimit(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool BuyStop(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool SellStop(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool PositionOpen(string symbol, ENUM_ORDER_TYPE type, double volume, double price, double sl, double tp,
      string comment = "");
   bool PositionModify(string symbol, double sl, double tp);
   bool PositionModify(ulong ticket, double sl, double tp);
   bool PositionClose(string symbol, ulong deviation = ULONG_MAX);
   bool PositionClose(ulong ticket, ulong deviation = ULONG_MAX);
   bool PositionClosePartial(string symbol, double volume, ulong deviation = ULONG_MAX);
   bool PositionClosePartial(ulong ticket, double volume, ulong deviation = ULONG_MAX);
   bool OrderDelete(ulong ticket);
   uint ResultRetcode() const;
   string ResultRetcodeDescription() const;
   ulong ResultDeal() const;
   ulong ResultOrder() const;
   double ResultVolume() const;
   double ResultPrice() const;
  };
