"""Relative attention over motifs and scales, feature smoothing, and diffusion in hyperbolic space."""
