"""Giving a recording without truth the poses that the robot finds for it on the old map."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import Progress
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.bridging import Bridge, OwnPose
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.geometry.orientations import Orientations
from vpr_complement.geometry.poses import quaternion_of
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.longterm.trusted_frames import Trust
from vpr_complement.maps.landmarks.store import FeatureStore
from vpr_complement.maps.map import Map, reading
from vpr_complement.pipeline.offline import localize
from vpr_complement.sources.source import Source

OwnPoses = list[tuple[Stamp, OwnPose | None]]


def give_own_truth(
    place_map: Map, cameras: Sequence[Source], radius: float, progress: Progress
) -> Trust:
    """Localize a recording, and make its verified and bridged poses the truth of all its cameras.

    The cameras share a base, so the one that gives the largest share of poses serves for them all.
    """
    first = cameras[0]

    def refusal(cause: str) -> VprError:
        return VprError(
            f'{first.path} has no poses, and cannot be localized instead, since {cause}; '
            f'otherwise, {first.truth_hint}'
        )

    if not _has_landmarks(place_map):
        raise refusal(
            f'the map {place_map.path} has no landmarks: build it from a calibrated camera'
        )
    if not any(each.calibration for each in cameras):
        raise refusal('it has no calibration: record camera_info, or add camera.yaml to a folder')
    usable = []
    for each in cameras:
        if camera := camera_of(place_map, each.camera, each.calibration, each.optical_mounting):
            each.mount(camera.mounting)
            usable.append(each)
    if not usable:
        raise refusal("it does not say where its camera is: record the camera's transform")
    poses = max((_own_poses(place_map, each, radius, progress) for each in usable), key=_share)
    if not _share(poses):
        raise refusal(
            f'none of its frames could be verified on the map {place_map.path}: drive through a '
            'part that has not changed, in the direction in which it was mapped'
        )
    logging.getLogger(__name__).warning(
        "vpr: %s has no truth, so the robot's own poses serve; they cover %.1f%% of its frames",
        first.path,
        100 * _share(poses),
    )
    known = [(stamp, own) for stamp, own in poses if own]
    stamps = np.array([stamp for stamp, _ in known], np.int64)
    quaternions = np.array([quaternion_of(own.pose.yaw, *own.tilt) for _, own in known])
    truth = [(stamp, own.pose if own else None) for stamp, own in poses]
    for each in cameras:
        each.truth = Trajectory(truth, each.truth.max_gap)
        each.orientations = Orientations(stamps, quaternions)
    return Trust(np.sort(stamps), np.ones(len(stamps), bool), confirmed=True)


def _has_landmarks(place_map: Map) -> bool:
    if not place_map.manifest.features:
        return False
    with reading(place_map.path):
        return bool(FeatureStore(place_map.path, len(place_map.appearances)).has_landmarks.any())


def _own_poses(place_map: Map, source: Source, radius: float, progress: Progress) -> OwnPoses:
    options = dataclasses.asdict(source.options)
    bridge: Bridge[Stamp] = Bridge(radius)
    poses: OwnPoses = []
    with TemporaryDirectory(prefix='vpr_renew_') as folder:
        localize(place_map.path, source.path, folder, cascade=False, progress=progress, **options)
        for frame in RunLog(Path(folder)):
            poses += bridge.add(frame.request.stamp, frame.request.stamp, frame.answer)
    return poses + bridge.flush()


def _share(poses: OwnPoses) -> float:
    return sum(own is not None for _, own in poses) / max(len(poses), 1)
