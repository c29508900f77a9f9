// Charts and their objects. Nothing is drawn, so no object is ever found.
enum ENUM_OBJECT
  {
   OBJ_VLINE, OBJ_HLINE, OBJ_TREND, OBJ_TRENDBYANGLE, OBJ_CYCLES, OBJ_ARROWED_LINE, OBJ_CHANNEL, OBJ_STDDEVCHANNEL,
   OBJ_REGRESSION, OBJ_PITCHFORK, OBJ_GANNLINE, OBJ_GANNFAN, OBJ_GANNGRID, OBJ_FIBO, OBJ_FIBOTIMES, OBJ_FIBOFAN,
   OBJ_FIBOARC, OBJ_FIBOCHANNEL, OBJ_EXPANSION, OBJ_ELLIOTWAVE5, OBJ_ELLIOTWAVE3, OBJ_RECTANGLE, OBJ_TRIANGLE,
   OBJ_ELLIPSE, OBJ_ARROW_THUMB_UP, OBJ_ARROW_THUMB_DOWN, OBJ_ARROW_UP, OBJ_ARROW_DOWN, OBJ_ARROW_STOP,
   OBJ_ARROW_CHECK, OBJ_ARROW_LEFT_PRICE, OBJ_ARROW_RIGHT_PRICE, OBJ_ARROW_BUY, OBJ_ARROW_SELL, OBJ_ARROW, OBJ_TEXT,
   OBJ_LABEL, OBJ_BUTTON, OBJ_CHART, OBJ_BITMAP, OBJ_BITMAP_LABEL, OBJ_EDIT, OBJ_EVENT, OBJ_RECTANGLE_LABEL
  };
enum ENUM_OBJECT_PROPERTY_INTEGER
  {
   OBJPROP_COLOR, OBJPROP_STYLE, OBJPROP_WIDTH, OBJPROP_BACK, OBJPROP_ZORDER, OBJPROP_FILL, OBJPROP_HIDDEN,
   OBJPROP_SELECTED, OBJPROP_READONLY, OBJPROP_TYPE, OBJPROP_TIME, OBJPROP_SELECTABLE, OBJPROP_CREATETIME,
   OBJPROP_LEVELS, OBJPROP_LEVELCOLOR, OBJPROP_LEVELSTYLE, OBJPROP_LEVELWIDTH, OBJPROP_ALIGN, OBJPROP_FONTSIZE,
   OBJPROP_RAY_LEFT, OBJPROP_RAY_RIGHT, OBJPROP_RAY, OBJPROP_ELLIPSE, OBJPROP_ARROWCODE, OBJPROP_TIMEFRAMES,
   OBJPROP_ANCHOR, OBJPROP_XDISTANCE, OBJPROP_YDISTANCE, OBJPROP_DIRECTION, OBJPROP_DEGREE, OBJPROP_DRAWLINES,
   OBJPROP_STATE, OBJPROP_CHART_ID, OBJPROP_XSIZE, OBJPROP_YSIZE, OBJPROP_XOFFSET, OBJPROP_YOFFSET, OBJPROP_PERIOD,
   OBJPROP_DATE_SCALE, OBJPROP_PRICE_SCALE, OBJPROP_CHART_SCALE, OBJPROP_BGCOLOR, OBJPROP_CORNER,
   OBJPROP_BORDER_TYPE, OBJPROP_BORDER_COLOR
  };
enum ENUM_OBJECT_PROPERTY_DOUBLE
  {
   OBJPROP_PRICE, OBJPROP_LEVELVALUE, OBJPROP_SCALE, OBJPROP_ANGLE, OBJPROP_DEVIATION
  };
enum ENUM_OBJECT_PROPERTY_STRING
  {
   OBJPROP_NAME, OBJPROP_TEXT, OBJPROP_TOOLTIP, OBJPROP_LEVELTEXT, OBJPROP_FONT, OBJPROP_BMPFILE, OBJPROP_SYMBOL
  };
enum ENUM_BORDER_TYPE { BORDER_FLAT, BORDER_RAISED, BORDER_SUNKEN };
enum ENUM_ALIGN_MODE { ALIGN_LEFT, ALIGN_CENTER, ALIGN_RIGHT };
enum ENUM_ANCHOR_POINT
  {
   ANCHOR_LEFT_UPPER, ANCHOR_LEFT, ANCHOR_LEFT_LOWER, ANCHOR_LOWER, ANCHOR_RIGHT_LOWER, ANCHOR_RIGHT,
   ANCHOR_RIGHT_UPPER, ANCHOR_UPPER, ANCHOR_CENTER
  };
enum ENUM_ARROW_ANCHOR { ANCHOR_TOP, ANCHOR_BOTTOM };
enum ENUM_BASE_CORNER { CORNER_LEFT_UPPER, CORNER_LEFT_LOWER, CORNER_RIGHT_LOWER, CORNER_RIGHT_UPPER };
enum ENUM_LINE_STYLE { STYLE_SOLID, STYLE_DASH, STYLE_DOT, STYLE_DASHDOT, STYLE_DASHDOTDOT };
const int OBJ_NO_PERIODS = 0, OBJ_ALL_PERIODS = 0x1FFFFF;
const int
   FSD_WRITE_FILE = 1, FSD_SELECT_FOLDER = 2, FSD_ALLOW_MULTISELECT = 4, FSD_FILE_MUST_EXIST = 8,
   FSD_COMMON_FOLDER = 16;

#pragma python "neuronet.mql5.runtime.charts"
bool ObjectCreate(long chart, string name, ENUM_OBJECT type, int window, datetime time, double price, ...)
   __python(draw_nothing);
bool ObjectMove(long chart, string name, int point, datetime time, double price) __python(draw_nothing);
bool ObjectDelete(long chart, string name) __python(draw_nothing);
bool ObjectSetInteger(long chart, string name, int property, long value) __python(draw_nothing);
bool ObjectSetInteger(long chart, string name, int property, int modifier, long value) __python(draw_nothing);
bool ObjectSetDouble(long chart, string name, int property, double value) __python(draw_nothing);
bool ObjectSetDouble(long chart, string name, int property, int modifier, double value) __python(draw_nothing);
bool ObjectSetString(long chart, string name, int property, string value) __python(draw_nothing);
bool ObjectSetString(long chart, string name, int property, int modifier, string value) __python(draw_nothing);
long ObjectGetInteger(long chart, string name, int property, int modifier = 0);
double ObjectGetDouble(long chart, string name, int property, int modifier = 0);
string ObjectGetString(long chart, string name, int property, int modifier = 0);
int ObjectFind(long chart, string name);
string ObjectName(long chart, int position, int window = -1, int type = -1);
int ObjectsTotal(long chart, int window = -1, int type = -1) __python(count_no_objects);
int ObjectsDeleteAll(long chart, int window = -1, int type = -1) __python(count_no_objects);
int ObjectsDeleteAll(long chart, string prefix, int window = -1, int type = -1) __python(count_no_objects);
void ChartRedraw(long chart = 0) __python(draw_nothing);
bool ChartScreenShot(long chart, string name, int width, int height, int alignment = 0) __python(draw_nothing);
bool PlaySound(string name) __python(draw_nothing);
int FileSelectDialog(string caption, string folder, string filter, uint flags, string &names[], string name = NULL)
   __python(choose_no_file);
