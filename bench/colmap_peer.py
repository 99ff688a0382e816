"""A peer that works as hloc does: retrieval, COLMAP's SIFT, triangulation at given poses, and PnP.

It needs pycolmap. It reads folders whose camera is a pinhole, and answers every frame.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import Frame
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source
from vpr_complement.techniques.view import luma

RETRIEVED = 10
_NEIGHBOURS, _TURN = 10, np.radians(30)
"""Each image is triangulated with this many of the nearest that face within this angle of it."""
_RATIO, _PNP_PIXELS = 0.8, 12


class ColmapPeer:
    """A model of some of a recording's frames."""

    def __init__(self, source: Source, stamps: Sequence[int]) -> None:
        pycolmap.logging.minloglevel = 2
        lens, wanted = source.calibration, set(stamps)
        # COLMAP puts pixel centres at halves.
        intrinsics = [lens.fx, lens.fy, lens.cx + 0.5, lens.cy + 0.5]
        width, height = lens.size
        self._camera = pycolmap.Camera(
            model='PINHOLE', width=width, height=height, params=intrinsics, camera_id=1
        )
        self._features = list(in_parallel(_sift, (f for f in source.frames() if f.stamp in wanted)))
        poses = np.array([source.optical_pose(each) for each in stamps])
        with tempfile.TemporaryDirectory() as scratch:
            model = self._triangulate(poses, Path(scratch))
        self._points = []
        for number in range(len(stamps)):
            seen = model.images[number + 1].points2D
            nowhere = np.full(3, np.nan)
            found = [model.points3D[p.point3D_id].xyz if p.has_point3D() else nowhere for p in seen]
            self._points.append(np.reshape(found, (-1, 3)))

    def locate(self, frame: Frame, retrieved: Sequence[int]) -> np.ndarray | None:
        """Give the pose of the frame's optical frame, as x, y, z, qx, qy, qz and qw."""
        pixels, descriptors = _sift(frame)
        pairs = []
        for each in retrieved[:RETRIEVED]:
            ours, theirs = _match(descriptors, self._features[each][1]).T
            pairs.append(np.column_stack([pixels[ours], self._points[each][theirs]]))
        pairs = np.concatenate(pairs)
        pairs = np.unique(pairs[np.isfinite(pairs[:, 2])], axis=0)
        options = {'ransac': {'max_error': _PNP_PIXELS, 'random_seed': 0}}
        found = pycolmap.estimate_and_refine_absolute_pose(
            pairs[:, :2], pairs[:, 2:], self._camera, options
        )
        if not found:
            return None
        pose = found['cam_from_world'].inverse()
        return np.r_[pose.translation, pose.rotation.quat]

    def _triangulate(self, poses: np.ndarray, scratch: Path) -> pycolmap.Reconstruction:
        model, file = pycolmap.Reconstruction(), scratch / 'database.db'
        model.add_camera_with_trivial_rig(self._camera)
        pairs = _pairs(poses)
        with pycolmap.Database.open(file) as database:
            database.write_camera(self._camera, use_camera_id=True)
            database.write_rig(model.rig(1), use_rig_id=True)
            for number, (pose, (pixels, _)) in enumerate(
                zip(poses, self._features, strict=True), 1
            ):
                image = pycolmap.Image(name=str(number), camera_id=1, image_id=number)
                in_world = pycolmap.Rigid3d(pycolmap.Rotation3d(pose[3:]), pose[:3])
                model.add_image_with_trivial_frame(image, in_world.inverse())
                database.write_image(image, use_image_id=True)
                database.write_frame(model.frame(number), use_frame_id=True)
                database.write_keypoints(number, pixels.astype(np.float32))
            for a, b in pairs:
                found = _match(self._features[a][1], self._features[b][1])
                database.write_matches(a + 1, b + 1, found.astype(np.uint32))
        (scratch / 'pairs.txt').write_text(''.join(f'{a + 1} {b + 1}\n' for a, b in pairs))
        pycolmap.verify_matches(file, scratch / 'pairs.txt')
        return pycolmap.triangulate_points(model, file, scratch, scratch)


def _sift(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    options = pycolmap.FeatureExtractionOptions()
    options.sift.first_octave, options.sift.peak_threshold = 0, 0.01
    keypoints, descriptors = pycolmap.Sift(options).extract(luma(decode(frame.picture)))
    return keypoints[:, :2], descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)


def _match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give the mutual nearest neighbours that pass the ratio test."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), int)
    distances = 2 - 2 * first @ second.T
    nearest, rows = distances.argmin(axis=1), np.arange(len(first))
    best, runner_up = np.partition(distances, 1, axis=1)[:, :2].T
    kept = (distances.argmin(axis=0)[nearest] == rows) & (best <= _RATIO**2 * runner_up)
    return np.column_stack([rows, nearest])[kept]


def _pairs(poses: np.ndarray) -> list[tuple[int, int]]:
    axes = Rotation.from_quat(poses[:, 3:]).as_matrix()[:, :, 2]
    distances = np.linalg.norm(poses[:, None, :3] - poses[:, :3], axis=2)
    distances[axes @ axes.T < np.cos(_TURN)] = np.inf
    nearest = np.argsort(distances, axis=1)[:, 1 : _NEIGHBOURS + 1]
    listed = ((a, b) for a, row in enumerate(nearest.tolist()) for b in row)
    return sorted({(min(a, b), max(a, b)) for a, b in listed if np.isfinite(distances[a, b])})
