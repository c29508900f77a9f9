"""From price bars to what the experts feed their networks."""
