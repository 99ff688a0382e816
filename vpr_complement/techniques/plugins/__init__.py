"""Users' own techniques."""
