"""Checking a frame against candidate places by geometry."""
