// What every MQL5 program can use without an #include. The compiler reads this before the program.
// A declaration under `#pragma python` is implemented in that module. Where MQL5 does not document the number behind
// a constant, the number is ours.
#include "builtins/constants.mqh"
#include "builtins/errors.mqh"
#include "builtins/colors.mqh"
#include "builtins/terminal.mqh"
#include "builtins/times.mqh"
#include "builtins/arrays.mqh"
#include "builtins/vectors.mqh"
#include "builtins/maths.mqh"
#include "builtins/strings.mqh"
#include "builtins/files.mqh"
#include "builtins/prices.mqh"
#include "builtins/charts.mqh"
#include "builtins/trade.mqh"
#include "builtins/refused.mqh"
