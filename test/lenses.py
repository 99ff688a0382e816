"""The lens models of sensor_msgs/CameraInfo, from their equations and without OpenCV."""

import numpy as np

LENSES = {
    'plumb_bob': (-0.28, 0.07, 0.001, -0.002, 0.0),
    'rational_polynomial': (0.6, -0.3, 0.001, 0.002, 0.02, 0.9, -0.2, 0.01),
    'equidistant': (-0.01, 0.04, -0.04, 0.007),
}


def distort(model, x, y):
    """Give where the ray (x, y, 1) lands, in focal lengths from the principal point."""
    k, r2 = np.pad(LENSES[model], (0, 4)), x * x + y * y
    if model == 'equidistant':
        angle = np.arctan(np.sqrt(r2))
        bent = angle * (1 + sum(k[n] * angle ** (2 * n + 2) for n in range(4)))
        scale = bent / np.maximum(np.sqrt(r2), 1e-12)
        return x * scale, y * scale
    scale = (1 + k[0] * r2 + k[1] * r2**2 + k[4] * r2**3) / (
        1 + k[5] * r2 + k[6] * r2**2 + k[7] * r2**3
    )
    return (
        x * scale + 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x),
        y * scale + k[2] * (r2 + 2 * y * y) + 2 * k[3] * x * y,
    )
