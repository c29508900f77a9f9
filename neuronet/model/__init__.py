"""A whole .nnw file, and the release that it belongs to. Nothing here needs a device."""
