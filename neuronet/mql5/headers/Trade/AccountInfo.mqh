// The properties of the account. The checks give EMPTY_VALUE when they fail.
#include <Object.mqh>

class CAccountInfo : public CObject
  {
public:
   long Login() const { return AccountInfoInteger(ACCOUNT_LOGIN); }
   long Leverage() const { return AccountInfoInteger(ACCOUNT_LEVERAGE); }
   bool TradeAllowed() const { return AccountInfoInteger(ACCOUNT_TRADE_ALLOWED) != 0; }
   bool TradeExpert() const { return AccountInfoInteger(ACCOUNT_TRADE_EXPERT) != 0; }
   int LimitOrders() const { return (int)AccountInfoInteger(ACCOUNT_LIMIT_ORDERS); }
   ENUM_ACCOUNT_TRADE_MODE TradeMode() const { return (ENUM_ACCOUNT_TRADE_MODE)AccountInfoInteger(ACCOUNT_TRADE_MODE); }
   ENUM_ACCOUNT_MARGIN_MODE MarginMode() const
     {
      return (ENUM_ACCOUNT_MARGIN_MODE)AccountInfoInteger(ACCOUNT_MARGIN_MODE);
     }
   double Balance() const { return AccountInfoDouble(ACCOUNT_BALANCE); }
   double Credit() const { return AccountInfoDouble(ACCOUNT_CREDIT); }
   double Profit() const { return AccountInfoDouble(ACCOUNT_PROFIT); }
   double Equity() const { return AccountInfoDouble(ACCOUNT_EQUITY); }
   double Margin() const { return AccountInfoDouble(ACCOUNT_MARGIN); }
   double FreeMargin() const { return AccountInfoDouble(ACCOUNT_MARGIN_FREE); }
   double MarginLevel() const { return AccountInfoDouble(ACCOUNT_MARGIN_LEVEL); }
   double MarginCall() const { return AccountInfoDouble(ACCOUNT_MARGIN_SO_CALL); }
   double MarginStopOut() const { return AccountInfoDouble(ACCOUNT_MARGIN_SO_SO); }
   string Name() const { return AccountInfoString(ACCOUNT_NAME); }
   string Server() const { return AccountInfoString(ACCOUNT_SERVER); }
   string Currency() const { return AccountInfoString(ACCOUNT_CURRENCY); }
   string Company() const { return AccountInfoString(ACCOUNT_COMPANY); }

   double OrderProfitCheck(string symbol, ENUM_ORDER_TYPE type, double volume, double open, double close) const
     {
      double profit;
      return OrderCalcProfit(type, symbol, volume, open, close, profit) ? profit : EMPTY_VALUE;
     }
   double MarginCheck(string symbol, ENUM_ORDER_TYPE type, double volume, double price) const
     {
      double margin;
      return OrderCalcMargin(type, symbol, volume, price, margin) ? margin : EMPTY_VALUE;
     }
   double FreeMarginCheck(string symbol, ENUM_ORDER_TYPE type, double volume, double price) const
     {
      return FreeMargin() - MarginCheck(symbol, type, volume, price);
     }
  };
