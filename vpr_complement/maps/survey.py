"""Choosing which of a recording's frames become places."""

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.parallel import Mapper, Progress, in_parallel, silently
from vpr_complement.core.places import MAX_PLACES, Places
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import NOWHERE, Pose, Stamp
from vpr_complement.maps.sampling import Sampling
from vpr_complement.sources.pixels import decode, thumbnail
from vpr_complement.sources.source import Source


@dataclass(frozen=True)
class Survey:
    """Some of a source's frames, with their poses."""

    source: Source
    places: Places
    identity: int = 0
    """Depends on nothing but their stamps, positions and pictures."""

    def frames(self, places: Iterable[int]) -> Iterator[Frame]:
        """Read the frames of these places, which must be in order."""
        frames = self.source.frames()
        for place in places:
            stamp = int(self.places.rows['stamp'][place])
            frame = next((frame for frame in frames if frame.stamp == stamp), None)
            if frame is None:
                raise VprError(f'{self.source.path} changed while it was being read')
            yield frame


def survey(
    source: Source,
    takes: Sampling | Container[Stamp],
    *,
    located: bool = True,
    keep: Callable[[bytes], object] = len,
    progress: Progress = silently,
    mapper: Mapper = in_parallel,
) -> Survey:
    """Take the readable frames that a sampling picks, or those of these stamps.

    `keep` gets each one's thumbnail. With `located` false, they are places without a pose.
    """

    def wanted() -> Iterator[tuple[Frame, Pose]]:
        last = None
        for frame in progress(source.frames(), 'Choosing places', len(source)):
            pose = source.truth.at(frame.stamp) if located else NOWHERE
            if pose is None:
                continue
            sampled = isinstance(takes, Sampling) and (not located or takes.takes(pose, last))
            if sampled or (isinstance(takes, Container) and frame.stamp in takes):
                last = pose
                yield frame, pose

    if len(source) > MAX_PLACES and next(islice(wanted(), MAX_PLACES, None), None):
        raise VprError(f'a map holds at most {MAX_PLACES} places; raise --spacing')
    stamps: list[Stamp] = []
    poses: list[Pose] = []
    digest, unreadable = hashlib.sha256(), ''
    for stamp, pose, seen in mapper(_look, wanted()):
        if isinstance(seen, str):
            unreadable = f'{source.path}: {seen}'
            if located:
                continue
            raise VprError(unreadable)
        keep(seen[0])
        stamps.append(stamp)
        poses.append(pose)
        digest.update(f'{stamp} {pose.x:.3f} {pose.y:.3f}'.encode() + seen[1])
    if unreadable and not poses:
        raise VprError(f'no image with a pose is readable; {unreadable}')
    if not poses and isinstance(takes, Sampling):
        raise VprError(
            f'{source.path} has no readable image with a pose: '
            'check that the images and the poses are stamped by one clock'
        )
    identity = int.from_bytes(digest.digest()[:4], 'big')
    return Survey(source, Places.from_poses(poses, stamps), identity)


def _look(item: tuple[Frame, Pose]) -> tuple[Stamp, Pose, tuple[bytes, bytes] | str]:
    """Give a frame's thumbnail and a few of its pixels, or why it cannot be read."""
    frame, pose = item
    try:
        image = decode(frame.picture)
    except UnreadableImageError as error:
        return frame.stamp, pose, f'{frame.name}: {error}'
    return frame.stamp, pose, (thumbnail(image), image[::16, ::16].tobytes())
