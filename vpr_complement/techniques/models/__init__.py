"""The networks in PyTorch. Only exporting and training import this."""
