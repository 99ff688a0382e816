"""Choosing which of a recording's frames become places."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.parallel import Mapper, Progress, in_parallel, silently
from vpr_complement.core.records import NOWHERE, Frame, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.places import MAX_PLACES, Places
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy, gist, view_change
from vpr_complement.sources.faults import BLANK, NO_POSE, is_blank, refuse_most, unreadable
from vpr_complement.sources.pixels import decode, thumbnail
from vpr_complement.sources.source import Source


@dataclass(frozen=True)
class Keyframes:
    """Some of a source's frames, with their poses."""

    source: Source
    places: Places
    identity: int = 0
    """A hash of their stamps, positions and pictures, which becomes the id of a map."""
    faults: Counter[str] = field(default_factory=Counter)
    """Frames that were left out, by cause, and blank ones, which are kept."""

    @property
    def images(self) -> Images:
        """Their frames, to read again."""
        return Images([self.source], np.zeros(len(self.places), int), self.places.stamps)


class _Candidate(NamedTuple):
    """What is kept of a decoded frame."""

    stamp: Stamp
    pose: Pose
    name: str
    fault: str
    """Empty for a sound frame. An unreadable one has none of the fields below."""
    jpeg: bytes = b''
    pixels: bytes = b''
    """Some of them, to hash."""
    gist: np.ndarray | None = None


def select_keyframes(
    source: Source,
    policy: KeyframePolicy,
    *,
    only: Container[Stamp] | None = None,
    always: Container[Stamp] = (),
    located: bool = True,
    allow_faults: bool = False,
    keep: Callable[[Stamp, bytes], None] = lambda stamp, jpeg: None,
    progress: Progress = silently,
    mapper: Mapper = in_parallel,
) -> Keyframes:
    """Take the readable frames that a policy picks, perhaps from `only` some, and those `always`.

    `keep` gets each one's thumbnail. With `located` false, they are places without a pose.
    A recording is refused if most frames have no pose, or if most of the chosen ones are unreadable
    or blank, unless `allow_faults` is set.
    """
    without_pose = 0

    def candidates(is_due: Callable[[Pose, Pose | None], bool]) -> Iterator[tuple[Frame, Pose]]:
        nonlocal without_pose
        last, without_pose = None, 0
        for frame in progress(source.frames(), 'Choosing places', len(source)):
            pose = source.camera_pose(frame.stamp) if located else NOWHERE
            if pose is None:
                without_pose += 1
            elif frame.stamp in always:
                yield frame, pose
            elif (only is None or frame.stamp in only) and (not located or is_due(pose, last)):
                last = pose
                yield frame, pose

    if len(source) > MAX_PLACES and next(islice(candidates(policy.takes), MAX_PLACES, None), None):
        raise VprError(f'a map holds at most {MAX_PLACES} places; raise --spacing')
    stamps: list[Stamp] = []
    poses: list[Pose] = []
    digest, faults, chosen = hashlib.sha256(), Counter[str](), 0
    previous: _Candidate | None = None
    for each in mapper(_inspect, candidates(policy.considers)):
        if located and each.stamp not in always:
            if previous and not policy.takes(each.pose, previous.pose, _change(previous, each)):
                continue
            previous = each
        chosen += 1
        faults.update([each.fault] if each.fault else [])
        if not each.jpeg and not located:  # Leaving it out would renumber the places after it.
            raise VprError(f'{source.path}: {each.name} is {each.fault}')
        if each.jpeg:
            keep(each.stamp, each.jpeg)
            stamps.append(each.stamp)
            poses.append(pose := each.pose)
            digest.update(f'{each.stamp} {pose.x:.3f} {pose.y:.3f}'.encode() + each.pixels)
    gaps = +Counter({NO_POSE: without_pose})
    if not (poses and allow_faults):
        remedy = 'To map the rest, give --allow-faults' * bool(poses)
        refuse_most(faults, chosen, source.path, remedy)
        clocks = 'Check that images and poses are stamped by one clock, and see --max-gap'
        if only is None:
            refuse_most(gaps, len(source), source.path, f'{clocks}. {remedy}'.strip('. '))
    places = Places.from_poses(poses, stamps)
    for place, stamp in enumerate(stamps if located else ()):
        if (optical := source.optical_pose(stamp)) is not None:
            places.rows['optical_pose'][place] = optical
    return Keyframes(source, places, int.from_bytes(digest.digest()[:4], 'big'), faults + gaps)


def _change(first: _Candidate, second: _Candidate) -> float:
    return (
        0.0 if first.gist is None or second.gist is None else view_change(first.gist, second.gist)
    )


def _inspect(item: tuple[Frame, Pose]) -> _Candidate:
    frame, pose = item
    try:
        image = decode(frame.picture)
    except UnreadableImageError as error:
        return _Candidate(frame.stamp, pose, frame.name, unreadable(error))
    fault, pixels = BLANK if is_blank(image) else '', image[::16, ::16].tobytes()
    return _Candidate(frame.stamp, pose, frame.name, fault, thumbnail(image), pixels, gist(image))
