"""Scoring against truth, the figures that follow, and the run that keeps them."""
