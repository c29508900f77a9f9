"""The last stage, and the only one that knows Python: the typed tree becomes the text of a module."""
