// The properties of a symbol.
#include <Object.mqh>

#pragma python "neuronet.mql5.runtime.standard.symbol_info"
class CSymbolInfo : public CObject
  {
public:
   CSymbolInfo();
   string Name() const;
   bool Name(string name) __python(SetName);
   bool Refresh();
   bool RefreshRates();
   int Digits() const;
   double Point() const;
   double Bid() const;
   datetime Time() const;
   double NormalizePrice(double price) const;
#pragma unsupported "it needs a broker, which neuronet does not have yet"
   double Ask() const;
   double TickValue() const;
   double TickValueProfit() const;
   double TickValueLoss() const;
   double TickSize() const;
   double ContractSize() const;
   double LotsMin() const;
   double LotsMax() const;
   double LotsStep() const;
   double SwapLong() const;
   double SwapShort() const;
   int Spread() const;
   int StopsLevel() const;
   int FreezeLevel() const;
  };
