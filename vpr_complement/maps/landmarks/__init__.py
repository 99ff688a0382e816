"""Each place's local features and, where its camera is calibrated, their positions."""
