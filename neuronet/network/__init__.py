"""CNet: a list of layers, how it is created, and where its weights lie."""
