"""The third stage: every name is looked up, every overload chosen and every conversion written out."""
