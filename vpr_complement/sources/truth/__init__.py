"""Ground truth, from text files, arrays and messages."""
