"""From a stretch of frames to what the map stores of each of its places."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.parallel import Portable
from vpr_complement.core.records import Frame
from vpr_complement.features.extractor import Features, quantised
from vpr_complement.features.matching import unit
from vpr_complement.features.registry import load
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.lens import fitted_to, rays
from vpr_complement.maps.landmarks.reconstruction import Reconstruction, Sighting, reconstruct
from vpr_complement.maps.landmarks.store import VIEW, Block, centred, keypoint_type
from vpr_complement.sources.pixels import decode

_LEAST_LANDMARKS = 20
"""A place with fewer could hardly give a pose, so it keeps plain keypoints instead."""
_PLAIN_KEYPOINTS = 512
"""How many keypoints a place without landmarks keeps."""


class FeatureFinder(Portable):
    """Gives a frame's features, of the kind that is installed in a folder."""

    def __init__(self, kind: str, folder: Path) -> None:
        super().__init__(kind, folder.resolve())
        self._extractor = load(kind, folder)
        self.length = self._extractor.length

    def __call__(self, frame: Frame) -> Features:
        """Find the features. An unreadable frame has none."""
        try:
            return self._extractor(decode(frame.picture))
        except UnreadableImageError:
            return self._extractor(np.zeros((1, 1), np.uint8))


class Job(NamedTuple):
    """The frames of a stretch."""

    features: list[Features]
    poses: list[np.ndarray | None]
    """The given pose of each one's optical frame, if it has one."""
    places: list[int]
    """Which of them are places."""
    lens: Calibration | None


def views_of(job: Job) -> Block:
    """Give each place's landmarks or, where it has too few, its strongest keypoints."""
    views = np.zeros(len(job.places), VIEW)
    views['pose'] = views['errors'] = views['fit'] = views['turn_ratio'] = math.nan
    keypoints = [_keypoints(job.features[each], slice(_PLAIN_KEYPOINTS)) for each in job.places]
    sightings, usable, focal = _sightings(job)
    if sightings and (found := reconstruct(sightings, focal)):
        views['errors'], views['fit'] = found.deviations, found.fit
        views['turn_ratio'] = found.turn_ratio
        descriptors, poses = _mean_descriptors(found, sightings), found.anchored.poses()
        turns = found.anchored.rotations @ found.cameras.rotations.transpose(0, 2, 1)
        for n, (frame, rows) in enumerate(usable.items()):
            has_point = found.points[n] >= 0
            if frame in job.places and len(shown := found.points[n][has_point]) >= _LEAST_LANDMARKS:
                landmarks, view = (
                    _keypoints(job.features[frame], rows[has_point]),
                    job.places.index(frame),
                )
                landmarks['position'] = (found.positions[shown] - found.cameras.centres[n]) @ turns[
                    n
                ].T
                landmarks['depth_error'] = found.depth_errors[shown]
                landmarks['descriptor'] = descriptors[shown]
                keypoints[view], views['pose'][view] = landmarks, poses[n]
    views['count'] = list(map(len, keypoints))
    views['size'] = [job.features[each].size for each in job.places]
    return Block(views, np.concatenate(keypoints))


def _keypoints(features: Features, which: np.ndarray | slice) -> np.ndarray:
    descriptors = features.descriptors[which]
    rows = np.zeros(len(descriptors), keypoint_type(descriptors.shape[1]))
    rows['pixel'], rows['descriptor'] = centred(features.pixels[which], features.size), descriptors
    rows['position'] = rows['depth_error'] = math.nan
    return rows


def _sightings(job: Job) -> tuple[list[Sighting], dict[int, np.ndarray], float]:
    """Give the posed frames, the features of each that have a ray, and the focal length."""
    sightings, usable, focal = [], {}, 0.0
    for frame, (features, pose) in enumerate(zip(job.features, job.poses, strict=True)):
        if job.lens and pose is not None and len(features.pixels):
            lens = fitted_to(job.lens, features.size)
            seen, focal = rays(lens, features.pixels), lens.fx / features.pixel
            usable[frame] = rows = np.flatnonzero(np.isfinite(seen[:, 0]))
            sightings.append(Sighting(pose, seen[rows], features.descriptors[rows]))
    return sightings, usable, focal


def _mean_descriptors(found: Reconstruction, sightings: list[Sighting]) -> np.ndarray:
    """Average each point's descriptors, which takes out noise and some of the viewpoint."""
    sums = np.zeros((len(found.positions), sightings[0].descriptors.shape[1]))
    for points, each in zip(found.points, sightings, strict=True):
        seen = points >= 0
        rows = points[seen]
        sums[rows] += unit(each.descriptors[seen])
    return quantised(sums)
