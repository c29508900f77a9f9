// The properties of a symbol. Its quote is the one that RefreshRates last read.
#include <Object.mqh>

class CSymbolInfo : public CObject
  {
protected:
   string m_name;
   MqlTick m_tick;

public:
   string Name() const { return m_name; }
   bool Name(string name) { m_name = name; return SymbolSelect(name, true); }
   bool Refresh() { return m_name != NULL; }
   bool RefreshRates() { return SymbolInfoTick(m_name, m_tick); }
   bool Select() const { return true; }
   bool Select(bool shown) { return SymbolSelect(m_name, shown); }
   bool IsSynchronized() const { return true; }

   double Bid() const { return m_tick.bid; }
   double Ask() const { return m_tick.ask; }
   double Last() const { return m_tick.last; }
   datetime Time() const { return m_tick.time; }
   double NormalizePrice(double price) const { return NormalizeDouble(price, Digits()); }

   int Digits() const { return (int)SymbolInfoInteger(m_name, SYMBOL_DIGITS); }
   int Spread() const { return (int)SymbolInfoInteger(m_name, SYMBOL_SPREAD); }
   int StopsLevel() const { return (int)SymbolInfoInteger(m_name, SYMBOL_TRADE_STOPS_LEVEL); }
   int FreezeLevel() const { return (int)SymbolInfoInteger(m_name, SYMBOL_TRADE_FREEZE_LEVEL); }
   int TradeFillFlags() const { return (int)SymbolInfoInteger(m_name, SYMBOL_FILLING_MODE); }
   double Point() const { return SymbolInfoDouble(m_name, SYMBOL_POINT); }
   double TickValue() const { return SymbolInfoDouble(m_name, SYMBOL_TRADE_TICK_VALUE); }
   double TickValueProfit() const { return SymbolInfoDouble(m_name, SYMBOL_TRADE_TICK_VALUE_PROFIT); }
   double TickValueLoss() const { return SymbolInfoDouble(m_name, SYMBOL_TRADE_TICK_VALUE_LOSS); }
   double TickSize() const { return SymbolInfoDouble(m_name, SYMBOL_TRADE_TICK_SIZE); }
   double ContractSize() const { return SymbolInfoDouble(m_name, SYMBOL_TRADE_CONTRACT_SIZE); }
   double LotsMin() const { return SymbolInfoDouble(m_name, SYMBOL_VOLUME_MIN); }
   double LotsMax() const { return SymbolInfoDouble(m_name, SYMBOL_VOLUME_MAX); }
   double LotsStep() const { return SymbolInfoDouble(m_name, SYMBOL_VOLUME_STEP); }
   double LotsLimit() const { return SymbolInfoDouble(m_name, SYMBOL_VOLUME_LIMIT); }
   double SwapLong() const { return SymbolInfoDouble(m_name, SYMBOL_SWAP_LONG); }
   double SwapShort() const { return SymbolInfoDouble(m_name, SYMBOL_SWAP_SHORT); }
   string CurrencyBase() const { return SymbolInfoString(m_name, SYMBOL_CURRENCY_BASE); }
   string CurrencyProfit() const { return SymbolInfoString(m_name, SYMBOL_CURRENCY_PROFIT); }
   string CurrencyMargin() const { return SymbolInfoString(m_name, SYMBOL_CURRENCY_MARGIN); }
  };
