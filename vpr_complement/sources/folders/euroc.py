"""A sequence of EuRoC MAV, or of TUM-VI, which is published in the same layout."""

from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.geometry.axes import Axes, Mounting
from vpr_complement.geometry.camera import Calibration, calibration_errors, read_yaml
from vpr_complement.sources.folders.sequence import DatasetSequence


class Euroc(DatasetSequence):
    """Its root is mav0, and its images are named by their stamps in nanoseconds."""

    images_glob = 'cam[0-9]/data'
    name_pattern = r'[01]\d{18}|\d{1,18}'
    truth_files = ('state_groundtruth_estimate0/data.csv', 'mocap0/data.csv')
    """EuRoC's and TUM-VI's. Both track the IMU, which the cameras are mounted on."""
    truth_hint = f'put {" or ".join(truth_files)} in mav0, or give --truth FILE'

    def _read(self, root: Path, images: list[Path]) -> None:
        stamps = np.array([int(image.stem) for image in images])
        self.set_images(images[0].parent, [image.name for image in images], stamps)
        self.calibration = _read_calibration(root, self.camera)
        mounting = self.calibration and self.calibration.mounting
        if truth := self._find_truth(root, Axes(mounting) if mounting else None):
            self.take_truth(truth)


def _read_calibration(root: Path, camera: str) -> Calibration | None:
    if (file := root / camera / 'sensor.yaml').is_file():
        with calibration_errors(file, "a pinhole camera's sensor.yaml"):
            sensor = read_yaml(file)
            camera_in_body = np.array(sensor['T_BS']['data'], float).reshape(4, 4)
            return _parse(sensor, sensor['distortion_coefficients'], camera_in_body)
    if (file := root.parent / 'dso/camchain.yaml').is_file():
        with calibration_errors(file, "Kalibr's calibration of a pinhole camera and an IMU"):
            sensor = read_yaml(file)[camera]
            camera_in_body = np.linalg.inv(np.array(sensor['T_cam_imu'], float).reshape(4, 4))
            return _parse(sensor, sensor['distortion_coeffs'], camera_in_body)
    return None


def _parse(sensor: Any, distortion: list[float], camera_in_body: np.ndarray) -> Calibration:
    return Calibration.parse(
        sensor['intrinsics'],
        sensor['distortion_model'],
        distortion,
        sensor['resolution'],
        Mounting.from_matrix(camera_in_body),
    )
