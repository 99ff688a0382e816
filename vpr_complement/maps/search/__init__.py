"""Storing descriptors, and comparing a query with them."""
