// Controls that remember what they are told, and are never shown or clicked.
#include <Arrays/ArrayLong.mqh>
#include <Arrays/ArrayObj.mqh>
#include <Arrays/ArrayString.mqh>

#define CONTROLS_BORDER_WIDTH 1
#define CONTROLS_DIALOG_CAPTION_HEIGHT 22
#define CONTROLS_DIALOG_CLIENT_OFF 2
#define CONTROLS_DIALOG_COLOR_CLIENT_BG C'247,247,247'
#define CONTROLS_EDIT_COLOR_BG clrWhite
#define CONTROLS_SELF_MESSAGE (-1)

#define ON_CLICK 0
#define ON_DBL_CLICK 1
#define ON_CHANGE 4
#define ON_START_EDIT 5
#define ON_END_EDIT 6

// These three spell out an OnEvent that hands each event to the method named for it.
#define EVENT_MAP_BEGIN(Dialog) \
   bool Dialog::OnEvent(const int id, const long &lparam, const double &dparam, const string &sparam) {
#define ON_EVENT(kind, sender, method) \
   if(lparam == sender.Id() && id - CHARTEVENT_CUSTOM == kind) { method(); return true; }
#define EVENT_MAP_END(Base) \
   return Base::OnEvent(id, lparam, dparam, sparam); }

class CWnd : public CObject
  {
protected:
   long m_chart_id, m_id;
   int m_subwin, m_width, m_height;
   string m_name, m_text;
   bool m_enabled;
public:
   CWnd() : m_chart_id(0), m_id(-1), m_subwin(0), m_width(0), m_height(0), m_text(""), m_enabled(true) {}
   virtual bool Create(const long chart, const string name, const int window,
                       const int left, const int top, const int right, const int bottom)
     {
      static long created = 0;
      m_id = ++created;
      m_chart_id = chart;
      m_name = name;
      m_subwin = window;
      m_width = right - left;
      m_height = bottom - top;
      return true;
     }
   virtual void Destroy(const int reason = REASON_PROGRAM) {}
   virtual bool OnEvent(const int id, const long &lparam, const double &dparam, const string &sparam) { return false; }
   long Id() const { return m_id; }
   string Name() const { return m_name; }
   int Width() const { return m_width; }
   int Height() const { return m_height; }
   string Text() const { return m_text; }
   bool Text(const string text) { m_text = text; return true; }
   bool IsEnabled() const { return m_enabled; }
   bool Enable() { m_enabled = true; return true; }
   bool Disable() { m_enabled = false; return true; }
   bool IsVisible() const { return false; }
   bool Show() { return true; }
   bool Hide() { return true; }
   bool Color(const color value) { return true; }
   bool ColorBackground(const color value) { return true; }
  };

class CLabel : public CWnd {};

class CButton : public CWnd
  {
public:
   void Locking(const bool stays_pressed) {}
  };

class CEdit : public CWnd
  {
public:
   bool ReadOnly(const bool locked) { return true; }
   bool TextAlign(const ENUM_ALIGN_MODE alignment) { return true; }
  };

class CSpinEdit : public CWnd
  {
   int m_value, m_lowest, m_highest;
public:
   CSpinEdit() : m_value(0), m_lowest(0), m_highest(0) {}
   int Value() const { return m_value; }
   bool Value(const int value)
     {
      int before = m_value;
      m_value = MathMax(m_lowest, MathMin(value, m_highest));
      return m_value != before;
     }
   int MinValue() const { return m_lowest; }
   int MaxValue() const { return m_highest; }
   void MinValue(const int value) { m_lowest = value; Value(m_value); }
   void MaxValue(const int value) { m_highest = value; Value(m_value); }
  };

class CListView : public CWnd
  {
   CArrayString m_items;
   CArrayLong m_values;
   int m_selected;
public:
   CListView() : m_selected(-1) {}
   bool AddItem(const string item, const long value = 0)
     {
      return m_items.Add(item) && m_values.Add(value != 0 ? value : m_values.Total());
     }
   bool ItemAdd(const string item, const long value = 0) { return AddItem(item, value); }
   bool ItemsClear() { m_selected = -1; return m_items.Shutdown() && m_values.Shutdown(); }
   bool SelectByValue(const long value)
     {
      int found = m_values.SearchLinear(value);
      if(found >= 0)
         m_selected = found;
      return found >= 0;
     }
   string Select() { return m_items.At(m_selected); }
   long Value() { return m_values.At(m_selected); }
   bool VScrolled(const bool has_scroll_bar) { return true; }
  };

class CComboBox : public CListView {};

class CAppDialog : public CWnd
  {
   CArrayObj m_controls;
public:
   bool Add(CWnd *control) { return m_controls.Add(control); }
   bool Run() { return true; }
   int ClientAreaWidth() const { return m_width - 2 * Margin(); }
   int ClientAreaHeight() const { return m_height - 2 * Margin() - CONTROLS_DIALOG_CAPTION_HEIGHT; }
   void ChartEvent(const int id, const long &lparam, const double &dparam, const string &sparam)
     {
      OnEvent(id, lparam, dparam, sparam);
     }
private:
   int Margin() const { return 2 * CONTROLS_BORDER_WIDTH + CONTROLS_DIALOG_CLIENT_OFF; }
  };
