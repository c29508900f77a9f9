// Strings, and conversions to and from them.
const uint CP_ACP = 0, CP_OEMCP = 1, CP_MACCP = 2, CP_THREAD_ACP = 3, CP_UTF7 = 65000, CP_UTF8 = 65001;

#pragma python "neuronet.mql5.runtime.formatting"
string StringFormat(string format, ...);

#pragma python "neuronet.mql5.runtime.strings"
int StringLen(string text);
int StringFind(string text, string wanted, int start = 0);
string StringSubstr(string text, int start, int length = -1);
ushort StringGetCharacter(string text, int position);
int StringCompare(string first, string second, bool case_sensitive = true);
int StringSplit(string text, ushort separator, string &result[]);
bool StringAdd(string &text, string addition);
int StringConcatenate(string &text, string ...);
int StringReplace(string &text, string old, string replacement);
bool StringSetCharacter(string &text, int position, ushort character);
bool StringInit(string &text, int length = 0, ushort character = 0);
bool StringFill(string &text, ushort character);
bool StringSetLength(string &text, uint length);
bool StringReserve(string &text, uint capacity);
bool StringToLower(string &text);
bool StringToUpper(string &text);
int StringTrimLeft(string &text);
int StringTrimRight(string &text);

#pragma python "neuronet.mql5.runtime.conversions"
long StringToInteger(string text);
double StringToDouble(string text);
string IntegerToString(long number, int length = 0, ushort filler = ' ');
string DoubleToString(double value, int digits = 8);
double NormalizeDouble(double value, int digits);
string CharToString(uchar code);
string ShortToString(ushort code);
string CharArrayToString(const void &codes[], int start = 0, int count = WHOLE_ARRAY, uint codepage = CP_ACP);
string ShortArrayToString(const void &codes[], int start = 0, int count = WHOLE_ARRAY);
int StringToCharArray(string text, uchar &codes[], int start = 0, int count = WHOLE_ARRAY, uint codepage = CP_ACP);
int StringToCharArray(string text, char &codes[], int start = 0, int count = WHOLE_ARRAY, uint codepage = CP_ACP);
int StringToShortArray(string text, ushort &codes[], int start = 0, int count = WHOLE_ARRAY);
int StringToShortArray(string text, short &codes[], int start = 0, int count = WHOLE_ARRAY);
bool StructToCharArray(const void &structure, uchar &bytes[], uint start = 0);
bool CharArrayToStruct(void &structure, const uchar &bytes[], uint start = 0);
string ColorToString(color value, bool by_name = false);
color StringToColor(string text);
uint ColorToARGB(color value, uchar alpha = 255);
