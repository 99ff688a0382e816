"""The built-in techniques, one published method to a module."""
