"""The experts' Research and Test: a policy trades at the broker, and its passes become trajectories."""
