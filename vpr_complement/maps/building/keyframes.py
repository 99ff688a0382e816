"""Choosing which of a recording's frames become places."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.parallel import Mapper, Progress, in_parallel, silently
from vpr_complement.core.records import NOWHERE, Frame, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.places import MAX_PLACES, Places
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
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

    def frames(self, places: Iterable[int]) -> Iterator[Frame]:
        """Read the frames of these places, which must be in order."""
        frames = self.source.frames()
        for place in places:
            stamp = int(self.places.rows['stamp'][place])
            frame = next((frame for frame in frames if frame.stamp == stamp), None)
            if frame is None:
                raise VprError(f'{self.source.path} changed while it was being read')
            yield frame


def select_keyframes(
    source: Source,
    wanted: KeyframePolicy | Container[Stamp],
    *,
    located: bool = True,
    allow_faults: bool = False,
    keep: Callable[[Stamp, bytes], None] = lambda stamp, jpeg: None,
    progress: Progress = silently,
    mapper: Mapper = in_parallel,
) -> Keyframes:
    """Take the readable frames that a policy picks, or those with these stamps.

    `keep` gets each one's thumbnail. With `located` false, they are places without a pose.
    A recording is refused if most frames have no pose, or if most of the chosen ones are unreadable
    or blank, unless `allow_faults` is set.
    """
    without_pose = 0

    def candidates() -> Iterator[tuple[Frame, Pose]]:
        nonlocal without_pose
        last, without_pose = None, 0
        for frame in progress(source.frames(), 'Choosing places', len(source)):
            pose = source.truth.at(frame.stamp) if located else NOWHERE
            if pose is None:
                without_pose += 1
                continue
            if isinstance(wanted, KeyframePolicy):
                is_wanted = not located or wanted.takes(pose, last)
            else:
                is_wanted = frame.stamp in wanted
            if is_wanted:
                last = pose
                yield frame, pose

    if len(source) > MAX_PLACES and next(islice(candidates(), MAX_PLACES, None), None):
        raise VprError(f'a map holds at most {MAX_PLACES} places; raise --spacing')
    stamps: list[Stamp] = []
    poses: list[Pose] = []
    digest, faults, chosen = hashlib.sha256(), Counter[str](), 0
    for stamp, pose, name, fault, jpeg, pixels in mapper(_inspect, candidates()):
        chosen += 1
        faults.update([fault] if fault else [])
        if not jpeg and not located:  # Leaving it out would renumber the places after it.
            raise VprError(f'{source.path}: {name} is {fault}')
        if jpeg:
            keep(stamp, jpeg)
            stamps.append(stamp)
            poses.append(pose)
            digest.update(f'{stamp} {pose.x:.3f} {pose.y:.3f}'.encode() + pixels)
    gaps = +Counter({NO_POSE: without_pose})
    if not (poses and allow_faults):
        remedy = 'To map the rest, give --allow-faults' * bool(poses)
        refuse_most(faults, chosen, source.path, remedy)
        clocks = 'Check that images and poses are stamped by one clock, and see --max-gap'
        if isinstance(wanted, KeyframePolicy):
            refuse_most(gaps, len(source), source.path, f'{clocks}. {remedy}'.strip('. '))
    identity = int.from_bytes(digest.digest()[:4], 'big')
    return Keyframes(source, Places.from_poses(poses, stamps), identity, faults + gaps)


def _inspect(item: tuple[Frame, Pose]) -> tuple[Stamp, Pose, str, str, bytes, bytes]:
    """Decode a frame, and give its stamp, pose, name, fault, thumbnail and some pixels to hash.

    The fault is empty for a sound frame. The last two are empty for an unreadable one.
    """
    frame, pose = item
    try:
        image = decode(frame.picture)
    except UnreadableImageError as error:
        return frame.stamp, pose, frame.name, unreadable(error), b'', b''
    fault = BLANK if is_blank(image) else ''
    return frame.stamp, pose, frame.name, fault, thumbnail(image), image[::16, ::16].tobytes()
