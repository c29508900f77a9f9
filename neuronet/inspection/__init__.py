"""Looking at models and checking them: inspect, diff, check and report."""
