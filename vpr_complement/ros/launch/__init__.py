"""Describing the graph of nodes, starting it, and watching over it."""
