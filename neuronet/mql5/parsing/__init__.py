"""The second stage: tokens become a syntax tree."""
