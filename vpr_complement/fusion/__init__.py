"""From similarities to a fix: calibration, fusing, selection, tracking and confidence."""
