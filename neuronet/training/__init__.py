"""The training loops, with what they read, log and guard against."""
