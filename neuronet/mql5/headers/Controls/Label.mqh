// All the controls are in one file.
#include "Wnd.mqh"
