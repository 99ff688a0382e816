"""Recordings: their frames, pixels and true poses."""
