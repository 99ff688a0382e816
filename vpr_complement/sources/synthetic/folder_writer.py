"""A synthetic drive as a folder of images."""

import csv
from pathlib import Path

import numpy as np
import yaml

from vpr_complement.core.stamps import SECOND
from vpr_complement.sources.synthetic.camera import FRONT, Camera, optical_quaternion
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.site import Site

_TRUTH_COLUMNS = 'x', 'y', 'z', 'yaw', 'qx', 'qy', 'qz', 'qw'


def write_folder(
    folder: Path, site: Site, drive: Drive, camera: Camera = FRONT, *, truth: bool = True
) -> None:
    """Write one camera's images, poses.csv and camera.yaml into a new folder.

    A folder's base is its camera, so both the truth and the odometry are the camera's.
    """
    samples = drive.samples()
    folder.mkdir(parents=True)
    (folder / 'camera.yaml').write_text(_camera_info(camera), encoding='utf-8')
    with (folder / 'poses.csv').open('w', newline='', encoding='utf-8') as file:
        table = csv.writer(file)
        known = _TRUTH_COLUMNS if truth else ()
        table.writerow(['image', 'stamp', *known, 'odom_x', 'odom_y', 'odom_yaw'])
        for index, sample in enumerate(samples):
            name = f'{index:05}.jpg'
            (folder / name).write_bytes(site.photograph(sample, camera, drive.seed))
            pose, odometry = camera.pose(sample.truth), camera.pose(sample.odometry)
            numbers = [*pose, *optical_quaternion(pose.yaw)] if truth else []
            numbers += odometry.x, odometry.y, odometry.yaw
            stamp = f'{sample.stamp // SECOND}.{sample.stamp % SECOND:09}'
            table.writerow([name, stamp, *(f'{number:.6f}' for number in numbers)])


def _camera_info(camera: Camera) -> str:
    """Give the calibration as ROS's camera_calibration writes it."""
    matrices = {
        'camera_matrix': camera.matrix,
        'distortion_coefficients': np.zeros((1, 5)),
        'rectification_matrix': np.eye(3),
        'projection_matrix': camera.matrix @ np.eye(3, 4),
    }
    info: dict[str, object] = {
        'image_width': camera.width,
        'image_height': camera.height,
        'camera_name': camera.name,
        'distortion_model': 'plumb_bob',
    }
    for name, matrix in matrices.items():
        info[name] = {'rows': len(matrix), 'cols': matrix.shape[1], 'data': matrix.ravel().tolist()}
    return yaml.safe_dump(info, sort_keys=False, default_flow_style=None)
