"""MQL5 programs, bound to our network or to the user's own library."""
