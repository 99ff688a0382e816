"""A sequence of the TUM RGB-D benchmark."""

from decimal import Decimal
from pathlib import Path

import numpy as np

from vpr_complement.core.files import read_text
from vpr_complement.geometry.axes import Axes, Mounting
from vpr_complement.geometry.camera import Calibration
from vpr_complement.sources.folders.sequence import DatasetSequence
from vpr_complement.sources.truth.table import to_stamp

_CAMERAS = {
    'freiburg1': ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    'freiburg2': ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    'freiburg3': ((535.4, 539.2, 320.1, 247.6), ()),
}
"""The intrinsics and distortion that the benchmark publishes, since no download holds them."""


class TumRgbd(DatasetSequence):
    """Its images are named by their stamps in seconds, and its truth tracks the optical frame."""

    images_glob = 'rgb'
    name_pattern = r'[01]?\d{1,9}\.\d+'
    truth_files = ('groundtruth.txt',)
    truth_hint = 'put groundtruth.txt beside rgb, or give --truth FILE'

    def _read(self, root: Path, images: list[Path]) -> None:
        stamps = np.array([to_stamp(Decimal(image.stem)) for image in images])
        self.set_images(images[0].parent, [image.name for image in images], stamps)
        # A comment in rgb.txt names the sequence, even if its folder has been renamed.
        listing = root / 'rgb.txt'
        title = root.name + (read_text(listing) if listing.is_file() else '')
        for name, (intrinsics, distortion) in _CAMERAS.items():
            if name in title:
                self.calibration = Calibration.parse(
                    intrinsics, 'plumb_bob', distortion, (640, 480)
                )
        self.read_camera_yaml(root)
        if truth := self._find_truth(root, Axes(Mounting())):
            self.take_truth(truth)
