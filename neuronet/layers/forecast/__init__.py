"""Layers that forecast time series."""
