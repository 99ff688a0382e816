"""Frames and poses from folders and bags, and the synthetic demo route."""
