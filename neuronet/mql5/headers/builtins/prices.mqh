// The symbol, its bars and its indicators, which come from the host's price file.
enum ENUM_APPLIED_PRICE
  {
   PRICE_CLOSE = 1, PRICE_OPEN, PRICE_HIGH, PRICE_LOW, PRICE_MEDIAN, PRICE_TYPICAL, PRICE_WEIGHTED
  };
enum ENUM_APPLIED_VOLUME { VOLUME_TICK, VOLUME_REAL };
enum ENUM_MA_METHOD { MODE_SMA, MODE_EMA, MODE_SMMA, MODE_LWMA };
enum ENUM_SERIESMODE
  {
   MODE_OPEN, MODE_LOW, MODE_HIGH, MODE_CLOSE, MODE_VOLUME, MODE_TIME, MODE_REAL_VOLUME, MODE_SPREAD
  };
enum ENUM_SERIES_INFO_INTEGER
  {
   SERIES_BARS_COUNT, SERIES_FIRSTDATE, SERIES_LASTBAR_DATE, SERIES_SERVER_FIRSTDATE, SERIES_TERMINAL_FIRSTDATE,
   SERIES_SYNCHRONIZED
  };
const int MAIN_LINE = 0, SIGNAL_LINE = 1;
// Without a tester, only the digits, the point and the last quote are known.
enum ENUM_SYMBOL_INFO_INTEGER
  {
   SYMBOL_DIGITS = 0, SYMBOL_TIME, SYMBOL_SPREAD, SYMBOL_SUBSCRIPTION_DELAY, SYMBOL_CUSTOM, SYMBOL_BACKGROUND_COLOR,
   SYMBOL_CHART_MODE, SYMBOL_EXIST, SYMBOL_SELECT, SYMBOL_VISIBLE, SYMBOL_VOLUME, SYMBOL_TIME_MSC,
   SYMBOL_SPREAD_FLOAT, SYMBOL_TICKS_BOOKDEPTH, SYMBOL_TRADE_CALC_MODE, SYMBOL_TRADE_MODE,
   SYMBOL_START_TIME, SYMBOL_EXPIRATION_TIME, SYMBOL_TRADE_STOPS_LEVEL, SYMBOL_TRADE_FREEZE_LEVEL,
   SYMBOL_TRADE_EXEMODE, SYMBOL_SWAP_MODE, SYMBOL_SWAP_ROLLOVER3DAYS, SYMBOL_MARGIN_HEDGED_USE_LEG,
   SYMBOL_EXPIRATION_MODE, SYMBOL_FILLING_MODE, SYMBOL_ORDER_MODE, SYMBOL_ORDER_GTC_MODE
  };
enum ENUM_SYMBOL_INFO_DOUBLE
  {
   SYMBOL_BID = 100, SYMBOL_POINT, SYMBOL_ASK, SYMBOL_BIDHIGH, SYMBOL_BIDLOW, SYMBOL_ASKHIGH, SYMBOL_ASKLOW,
   SYMBOL_LAST, SYMBOL_LASTHIGH, SYMBOL_LASTLOW, SYMBOL_VOLUME_REAL, SYMBOL_TRADE_TICK_VALUE,
   SYMBOL_TRADE_TICK_VALUE_PROFIT, SYMBOL_TRADE_TICK_VALUE_LOSS, SYMBOL_TRADE_TICK_SIZE, SYMBOL_TRADE_CONTRACT_SIZE,
   SYMBOL_TRADE_ACCRUED_INTEREST, SYMBOL_TRADE_FACE_VALUE, SYMBOL_TRADE_LIQUIDITY_RATE, SYMBOL_VOLUME_MIN,
   SYMBOL_VOLUME_MAX, SYMBOL_VOLUME_STEP, SYMBOL_VOLUME_LIMIT, SYMBOL_SWAP_LONG, SYMBOL_SWAP_SHORT,
   SYMBOL_MARGIN_INITIAL, SYMBOL_MARGIN_MAINTENANCE, SYMBOL_MARGIN_HEDGED
  };
enum ENUM_SYMBOL_INFO_STRING
  {
   SYMBOL_CURRENCY_BASE = 200, SYMBOL_CURRENCY_PROFIT, SYMBOL_CURRENCY_MARGIN, SYMBOL_DESCRIPTION
  };
enum ENUM_SYMBOL_TRADE_MODE
  {
   SYMBOL_TRADE_MODE_DISABLED, SYMBOL_TRADE_MODE_LONGONLY, SYMBOL_TRADE_MODE_SHORTONLY, SYMBOL_TRADE_MODE_CLOSEONLY,
   SYMBOL_TRADE_MODE_FULL
  };
enum ENUM_SYMBOL_TRADE_EXECUTION
  {
   SYMBOL_TRADE_EXECUTION_REQUEST, SYMBOL_TRADE_EXECUTION_INSTANT, SYMBOL_TRADE_EXECUTION_MARKET,
   SYMBOL_TRADE_EXECUTION_EXCHANGE
  };
const int SYMBOL_FILLING_FOK = 1, SYMBOL_FILLING_IOC = 2, SYMBOL_FILLING_BOC = 4;

#pragma python "neuronet.mql5.runtime.symbol"
string Symbol();
ENUM_TIMEFRAMES Period();
int Digits();
double Point();
extern string _Symbol __python(Symbol);
extern ENUM_TIMEFRAMES _Period __python(Period);
extern int _Digits __python(Digits);
extern double _Point __python(Point);
bool SymbolSelect(string symbol, bool shown);
long SymbolInfoInteger(string symbol, ENUM_SYMBOL_INFO_INTEGER property) __python(SymbolInfo);
bool SymbolInfoInteger(string symbol, ENUM_SYMBOL_INFO_INTEGER property, long &result) __python(SymbolInfo);
double SymbolInfoDouble(string symbol, ENUM_SYMBOL_INFO_DOUBLE property) __python(SymbolInfo);
bool SymbolInfoDouble(string symbol, ENUM_SYMBOL_INFO_DOUBLE property, double &result) __python(SymbolInfo);
string SymbolInfoString(string symbol, ENUM_SYMBOL_INFO_STRING property) __python(SymbolInfo);
bool SymbolInfoString(string symbol, ENUM_SYMBOL_INFO_STRING property, string &result) __python(SymbolInfo);

#pragma python "neuronet.mql5.runtime.series"
struct MqlRates { datetime time; double open, high, low, close; long tick_volume; int spread; long real_volume; };

// Bars are chosen by the position of the newest, by its time, or by the times of both ends.
#define __COPY(name, T) \
   int name(string symbol, ENUM_TIMEFRAMES timeframe, int position, int count, T &target[]); \
   int name(string symbol, ENUM_TIMEFRAMES timeframe, datetime last, int count, T &target[]) __python(name##UpTo); \
   int name(string symbol, ENUM_TIMEFRAMES timeframe, datetime first, datetime last, T &target[]) \
      __python(name##Between);
__COPY(CopyRates, MqlRates)
__COPY(CopyTime, datetime)
__COPY(CopyOpen, double)
__COPY(CopyHigh, double)
__COPY(CopyLow, double)
__COPY(CopyClose, double)
__COPY(CopyTickVolume, long)
__COPY(CopyRealVolume, long)
__COPY(CopySpread, int)
#undef __COPY

datetime iTime(string symbol, ENUM_TIMEFRAMES timeframe, int position);
double iOpen(string symbol, ENUM_TIMEFRAMES timeframe, int position);
double iHigh(string symbol, ENUM_TIMEFRAMES timeframe, int position);
double iLow(string symbol, ENUM_TIMEFRAMES timeframe, int position);
double iClose(string symbol, ENUM_TIMEFRAMES timeframe, int position);
long iVolume(string symbol, ENUM_TIMEFRAMES timeframe, int position);
long iTickVolume(string symbol, ENUM_TIMEFRAMES timeframe, int position);
long iRealVolume(string symbol, ENUM_TIMEFRAMES timeframe, int position);
int iSpread(string symbol, ENUM_TIMEFRAMES timeframe, int position);
int Bars(string symbol, ENUM_TIMEFRAMES timeframe);
int Bars(string symbol, ENUM_TIMEFRAMES timeframe, datetime first, datetime last);
int iBars(string symbol, ENUM_TIMEFRAMES timeframe) __python(Bars);
int iBarShift(string symbol, ENUM_TIMEFRAMES timeframe, datetime time, bool exact = false);
int iHighest(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_SERIESMODE column, int count = WHOLE_ARRAY, int start = 0);
int iLowest(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_SERIESMODE column, int count = WHOLE_ARRAY, int start = 0);
long SeriesInfoInteger(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_SERIES_INFO_INTEGER property);
bool SeriesInfoInteger(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_SERIES_INFO_INTEGER property, long &result);

int iRSI(string symbol, ENUM_TIMEFRAMES timeframe, int period, int applied_price);
int iCCI(string symbol, ENUM_TIMEFRAMES timeframe, int period, int applied_price);
int iATR(string symbol, ENUM_TIMEFRAMES timeframe, int period);
int iMACD(string symbol, ENUM_TIMEFRAMES timeframe, int fast, int slow, int signal, int applied_price);
int iMA(string symbol, ENUM_TIMEFRAMES timeframe, int period, int shift, ENUM_MA_METHOD method, int applied_price);
int iVolumes(string symbol, ENUM_TIMEFRAMES timeframe, ENUM_APPLIED_VOLUME applied_volume);
int CopyBuffer(int handle, int line, int position, int count, double &target[]);
int CopyBuffer(int handle, int line, datetime last, int count, double &target[]) __python(CopyBufferUpTo);
int CopyBuffer(int handle, int line, datetime first, datetime last, double &target[]) __python(CopyBufferBetween);
int BarsCalculated(int handle);
bool IndicatorRelease(int handle);
