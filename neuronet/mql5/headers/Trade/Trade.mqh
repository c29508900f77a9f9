// Sending market orders. Each method fills a request and gives it to OrderSend.
#include "SymbolInfo.mqh"
#include "PositionInfo.mqh"
#include "DealInfo.mqh"

enum ENUM_LOG_LEVELS { LOG_LEVEL_NO, LOG_LEVEL_ERRORS, LOG_LEVEL_ALL };

class CTrade : public CObject
  {
protected:
   MqlTradeRequest m_request;
   MqlTradeResult m_result;
   ulong m_magic;

   bool IsHedging() const { return AccountInfoInteger(ACCOUNT_MARGIN_MODE) == ACCOUNT_MARGIN_MODE_RETAIL_HEDGING; }

   // Among several positions in a symbol, the first with this object's magic number is meant.
   ulong TicketOf(string symbol)
     {
      for(int i = 0; i < PositionsTotal(); i++)
         if(PositionGetSymbol(i) == symbol && (!IsHedging() || PositionGetInteger(POSITION_MAGIC) == m_magic))
            return PositionGetInteger(POSITION_TICKET);
      return 0;
     }

   // An expert that has been told to stop sends nothing more.
   bool StartRequest(ENUM_TRADE_REQUEST_ACTIONS action, string symbol)
     {
      ZeroMemory(m_request);
      ZeroMemory(m_result);
      m_request.action = action;
      m_request.symbol = StringLen(symbol) > 0 ? symbol : _Symbol;
      m_request.magic = m_magic;
      if(IsStopped())
         m_result.retcode = TRADE_RETCODE_CLIENT_DISABLES_AT;
      return !IsStopped();
     }

   bool Reduce(ulong ticket, double volume)
     {
      if(!PositionSelectByTicket(ticket) || !StartRequest(TRADE_ACTION_DEAL, NULL))
         return false;
      m_request.position = ticket;
      m_request.type = PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY ? ORDER_TYPE_SELL : ORDER_TYPE_BUY;
      m_request.volume = MathMin(volume, PositionGetDouble(POSITION_VOLUME));
      return OrderSend(m_request, m_result);
     }

public:
   void SetExpertMagicNumber(ulong magic) { m_magic = magic; }

   // Every order fills whole and at once, so these settings change nothing.
   void SetDeviationInPoints(ulong deviation) {}
   void SetTypeFilling(ENUM_ORDER_TYPE_FILLING filling) {}
   bool SetTypeFillingBySymbol(string symbol) { return SymbolSelect(symbol, true); }
   void SetMarginMode() {}
   void SetAsyncMode(bool asynchronous) {}
   void LogLevel(ENUM_LOG_LEVELS level) {}

   bool OrderSend(const MqlTradeRequest &request, MqlTradeResult &result) { return ::OrderSend(request, result); }

   bool PositionOpen(string symbol, ENUM_ORDER_TYPE type, double volume, double price, double sl, double tp,
      string comment = "")
     {
      if(!StartRequest(TRADE_ACTION_DEAL, symbol))
         return false;
      m_request.type = type;
      m_request.volume = volume;
      m_request.price = price;
      m_request.sl = sl;
      m_request.tp = tp;
      m_request.comment = comment;
      return OrderSend(m_request, m_result);
     }
   bool Buy(double volume, string symbol = NULL, double price = 0, double sl = 0, double tp = 0, string comment = "")
     {
      return PositionOpen(symbol, ORDER_TYPE_BUY, volume, price, sl, tp, comment);
     }
   bool Sell(double volume, string symbol = NULL, double price = 0, double sl = 0, double tp = 0, string comment = "")
     {
      return PositionOpen(symbol, ORDER_TYPE_SELL, volume, price, sl, tp, comment);
     }

   bool PositionModify(ulong ticket, double sl, double tp)
     {
      if(!PositionSelectByTicket(ticket) || !StartRequest(TRADE_ACTION_SLTP, NULL))
         return false;
      m_request.position = ticket;
      m_request.sl = sl;
      m_request.tp = tp;
      return OrderSend(m_request, m_result);
     }
   bool PositionModify(string symbol, double sl, double tp) { return PositionModify(TicketOf(symbol), sl, tp); }

   bool PositionClose(ulong ticket, ulong deviation = ULONG_MAX) { return Reduce(ticket, DBL_MAX); }
   bool PositionClose(string symbol, ulong deviation = ULONG_MAX) { return Reduce(TicketOf(symbol), DBL_MAX); }

   // As in MetaTrader, these two work only on a hedging account.
   bool PositionClosePartial(ulong ticket, double volume, ulong deviation = ULONG_MAX)
     {
      return IsHedging() && Reduce(ticket, volume);
     }
   bool PositionClosePartial(string symbol, double volume, ulong deviation = ULONG_MAX)
     {
      return IsHedging() && Reduce(TicketOf(symbol), volume);
     }

   // No order is ever pending.
   bool OrderDelete(ulong ticket)
     {
      m_result.retcode = TRADE_RETCODE_INVALID_ORDER;
      return false;
     }

   void Request(MqlTradeRequest &request) const { request = m_request; }
   ulong RequestMagic() const { return m_request.magic; }
   string RequestSymbol() const { return m_request.symbol; }
   double RequestVolume() const { return m_request.volume; }
   double RequestPrice() const { return m_request.price; }
   double RequestSL() const { return m_request.sl; }
   double RequestTP() const { return m_request.tp; }

   void Result(MqlTradeResult &result) const { result = m_result; }
   uint ResultRetcode() const { return m_result.retcode; }
   string ResultRetcodeDescription() const { return m_result.comment; }
   string ResultComment() const { return m_result.comment; }
   ulong ResultDeal() const { return m_result.deal; }
   ulong ResultOrder() const { return m_result.order; }
   double ResultVolume() const { return m_result.volume; }
   double ResultPrice() const { return m_result.price; }
   double ResultBid() const { return m_result.bid; }
   double ResultAsk() const { return m_result.ask; }

#pragma unsupported "the broker takes only market orders"
   bool BuyLimit(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool SellLimit(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool BuyStop(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool SellStop(double volume, double price, string symbol = NULL, double sl = 0, double tp = 0,
      ENUM_ORDER_TYPE_TIME lifetime = ORDER_TIME_GTC, datetime expiration = 0, string comment = "");
   bool OrderModify(ulong ticket, double price, double sl, double tp, ENUM_ORDER_TYPE_TIME lifetime,
      datetime expiration, double stoplimit = 0);
   bool PositionCloseBy(ulong ticket, ulong opposite);
  };
