"""Which techniques to believe: calibration, fusing, selection and scheduling."""
