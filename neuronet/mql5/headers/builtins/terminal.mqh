// The program itself: its journal, errors, pointers, events and end.
enum ENUM_POINTER_TYPE { POINTER_INVALID, POINTER_DYNAMIC, POINTER_AUTOMATIC };
enum ENUM_INIT_RETCODE
  {
   INIT_SUCCEEDED, INIT_FAILED, INIT_PARAMETERS_INCORRECT = 32767, INIT_AGENT_NOT_SUITABLE = 65535
  };
const int
   REASON_PROGRAM = 0, REASON_REMOVE = 1, REASON_RECOMPILE = 2, REASON_CHARTCHANGE = 3, REASON_CHARTCLOSE = 4,
   REASON_PARAMETERS = 5, REASON_ACCOUNT = 6, REASON_TEMPLATE = 7, REASON_INITFAILED = 8, REASON_CLOSE = 9;
enum ENUM_CHART_EVENT
  {
   CHARTEVENT_KEYDOWN, CHARTEVENT_OBJECT_CLICK, CHARTEVENT_OBJECT_DRAG, CHARTEVENT_OBJECT_ENDEDIT, CHARTEVENT_CLICK,
   CHARTEVENT_OBJECT_DELETE = 6, CHARTEVENT_OBJECT_CREATE, CHARTEVENT_OBJECT_CHANGE, CHARTEVENT_CHART_CHANGE,
   CHARTEVENT_MOUSE_MOVE, CHARTEVENT_MOUSE_WHEEL, CHARTEVENT_CUSTOM = 1000, CHARTEVENT_CUSTOM_LAST = 66534
  };
enum ENUM_MQL_INFO_INTEGER
  {
   MQL_DLLS_ALLOWED, MQL_TRADE_ALLOWED, MQL_SIGNALS_ALLOWED, MQL_DEBUG, MQL_PROFILER, MQL_TESTER, MQL_FORWARD,
   MQL_OPTIMIZATION, MQL_VISUAL_MODE, MQL_FRAME_MODE
  };
enum ENUM_MQL_INFO_STRING { MQL_PROGRAM_NAME = 100 };
enum ENUM_TERMINAL_INFO_INTEGER
  {
   TERMINAL_CONNECTED, TERMINAL_DLLS_ALLOWED, TERMINAL_TRADE_ALLOWED, TERMINAL_X64, TERMINAL_CPU_CORES
  };
enum ENUM_TERMINAL_INFO_STRING { TERMINAL_DATA_PATH = 100, TERMINAL_COMMONDATA_PATH };

#pragma python "neuronet.mql5.runtime.objects"
ENUM_POINTER_TYPE CheckPointer(const void *object);

#pragma python "neuronet.mql5.runtime.memory"
void ZeroMemory(void &value);
void ZeroMemory(void &values[]);

#pragma python "neuronet.mql5.runtime.terminal"
void Print(string ...);
void Alert(string ...);
void Comment(string ...);
void PrintFormat(string format, ...);
void printf(string format, ...) __python(PrintFormat);

int GetLastError();
void ResetLastError();
void SetUserError(ushort code);
extern int _LastError __python(GetLastError);

bool IsStopped();
void ExpertRemove();
int UninitializeReason();
void Sleep(int milliseconds);
extern bool _StopFlag __python(IsStopped);
extern int _UninitReason __python(UninitializeReason);

long ChartID();
bool EventChartCustom(long chart, ushort number, long whole, double real, string text);
bool EventSetTimer(int seconds);
bool EventSetMillisecondTimer(int milliseconds);
void EventKillTimer();

int MQLInfoInteger(int property);
string MQLInfoString(int property);
int TerminalInfoInteger(int property);
string TerminalInfoString(int property);
