"""The port engine: what a program gets for `#include "NeuroNet.mqh"` when our own network stands in for its library."""
