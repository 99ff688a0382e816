"""Turning an fp32 network into an 8-bit one that ranks places alike."""
