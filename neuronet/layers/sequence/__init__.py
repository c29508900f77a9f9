"""State spaces, pyramids and trajectories."""
