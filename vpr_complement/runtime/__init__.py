"""Running networks: their weights, their export to ONNX, and sessions on a CPU or a GPU."""
