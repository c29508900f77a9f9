"""Layers for reinforcement learning: quantiles, soft actor-critic, ensembles, and attention in four heads."""
