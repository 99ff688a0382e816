"""A sequence of KITTI's odometry benchmark."""

from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.geometry.axes import Axes, Mounting
from vpr_complement.geometry.camera import Calibration, calibration_errors
from vpr_complement.sources.folders.folder import made_up_stamps
from vpr_complement.sources.folders.sequence import DatasetSequence
from vpr_complement.sources.truth.table import Table


class Kitti(DatasetSequence):
    """Image n goes with line n of times.txt and of the poses.

    The poses are those of camera 0, in the optical axes that it had at the first frame.
    """

    images_glob = 'image_[0-3]'
    name_pattern = r'\d{6}'
    truth_files = (
        '../../poses/{}.txt',
        '../../../../data_odometry_poses/dataset/poses/{}.txt',
        '../{}.txt',
        '{}.txt',
        'poses.txt',
    )
    """With the archives unpacked together or apart, or with the file moved by hand."""
    truth_hint = (
        'unpack data_odometry_poses.zip beside the sequences (it has 00 to 10 only), '
        'or give --truth FILE'
    )

    def _read(self, root: Path, images: list[Path]) -> None:
        if (file := root / 'calib.txt').is_file():
            self.calibration = _read_calibration(file, self.camera)
        axes = Axes((self.calibration and self.calibration.mounting) or Mounting(), y_down=True)
        truth = self._find_truth(root, axes)
        numbers = np.array([int(image.stem) for image in images])
        if (times := root / 'times.txt').is_file():
            # The first time is 0, which in ROS means that a message has no stamp.
            stamps = np.array([max(row.stamp('time'), 1) for row in Table(times, ['time'])])
            if len(stamps) <= numbers.max():
                raise VprError(f'{times} has {len(stamps)} times, and none for {images[-1].name}')
        else:  # KITTI's cameras run at 10 Hz, as made-up stamps do.
            stamps = made_up_stamps(max(int(numbers.max()) + 1, len(truth.poses) if truth else 0))
        self.set_images(images[0].parent, [image.name for image in images], stamps[numbers])
        if truth:
            self.take_truth(truth, stamps)


def _read_calibration(file: Path, camera: str) -> Calibration:
    """Split a rectified camera's projection K [I | t], where -t is its place in camera 0."""
    with calibration_errors(file, "KITTI's calib.txt"):
        lines = dict(line.partition(':')[::2] for line in read_text(file).splitlines())
        projection = np.array(lines[f'P{camera[-1]}'].split(), float).reshape(3, 4)
        (fx, _, cx), (_, fy, cy), _ = projection[:, :3].tolist()
        position = -np.linalg.solve(projection[:, :3], projection[:, 3])
        return Calibration(fx, fy, cx, cy, mounting=Mounting(tuple(position.tolist())))
