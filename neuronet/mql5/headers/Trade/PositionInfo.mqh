// The properties of the selected position.
#include <Object.mqh>

class CPositionInfo : public CObject
  {
public:
   bool Select(string symbol) { return PositionSelect(symbol); }
   bool SelectByTicket(ulong ticket) { return PositionSelectByTicket(ticket); }
   bool SelectByIndex(int index) { return PositionGetTicket(index) > 0; }
   bool SelectByMagic(string symbol, ulong magic)
     {
      for(int i = 0; i < PositionsTotal(); i++)
         if(PositionGetSymbol(i) == symbol && Magic() == magic)
            return true;
      return false;
     }

   ulong Ticket() const { return PositionGetInteger(POSITION_TICKET); }
   long Identifier() const { return PositionGetInteger(POSITION_IDENTIFIER); }
   long Magic() const { return PositionGetInteger(POSITION_MAGIC); }
   datetime Time() const { return (datetime)PositionGetInteger(POSITION_TIME); }
   datetime TimeUpdate() const { return (datetime)PositionGetInteger(POSITION_TIME_UPDATE); }
   ENUM_POSITION_TYPE PositionType() const { return (ENUM_POSITION_TYPE)PositionGetInteger(POSITION_TYPE); }
   string TypeDescription() const { return PositionType() == POSITION_TYPE_BUY ? "buy" : "sell"; }
   double Volume() const { return PositionGetDouble(POSITION_VOLUME); }
   double PriceOpen() const { return PositionGetDouble(POSITION_PRICE_OPEN); }
   double PriceCurrent() const { return PositionGetDouble(POSITION_PRICE_CURRENT); }
   double StopLoss() const { return PositionGetDouble(POSITION_SL); }
   double TakeProfit() const { return PositionGetDouble(POSITION_TP); }
   double Swap() const { return PositionGetDouble(POSITION_SWAP); }
   double Profit() const { return PositionGetDouble(POSITION_PROFIT); }
   double Commission() const { return 0; } // Commission is booked with the deals.
   string Symbol() const { return PositionGetString(POSITION_SYMBOL); }
   string Comment() const { return PositionGetString(POSITION_COMMENT); }
  };
