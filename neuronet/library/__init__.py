"""The user's own copy of NeuroNet.mqh, read and run as it is."""
