"""Synthetic recordings, for the demo and the tests."""
