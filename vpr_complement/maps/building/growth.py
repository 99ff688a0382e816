"""Taking recordings into a map's places. Building, adding a recording and renewing all do this."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.parallel import Mapper, Progress
from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.places import MAX_PLACES, PLACE, Places
from vpr_complement.geometry.planar import compose
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.maps.building.recordings import Recording, other_camera
from vpr_complement.maps.manifest import VERSION, MapManifest
from vpr_complement.maps.map import IMAGE, Map, images_of, writing_thumbnails
from vpr_complement.maps.recording import same_camera
from vpr_complement.sources.source import Source


class Growth:
    """The places of an old map, if there is one, and those that recordings add to them."""

    def __init__(self, old: Map | None, mapper: Mapper, progress: Progress) -> None:
        self._old, self._mapper, self._progress = old, mapper, progress
        self.rows = old.places.rows.copy() if old else np.zeros(0, PLACE)
        self.appearances: np.ndarray = old.appearances if old else np.zeros(0, int)
        self.images: np.ndarray = old.images if old else np.zeros(0, IMAGE)
        self.recordings = list(old.recordings) if old else []
        self.faults: Counter[str] = Counter()
        self._identities = [old.map_id] if old else []
        self._keep_thumbnail: Callable[[bytes], None]

    def align(self, source: Source) -> None:
        """Make a recording's poses and the places' mean the same, if only one has a mounting.

        Without a mounting, a pose is the base's. A camera is taken to be mounted as the camera of
        the same name is in another recording.
        """
        for record in reversed(self.recordings):
            if source.camera and not source.mounting and same_camera(record.camera, source.camera):
                source.mount(record.optical_mounting)
        for number, record in enumerate(self.recordings):
            if record.camera and not record.mounting and _is_off_the_base(source.mounting):
                is_same = same_camera(record.camera, source.camera)
                twin = source if is_same else other_camera(source, record.camera, None)
                if not (twin and twin.mounting):
                    raise _unknown_mounting(record.camera, record.name or 'the map', source.camera)
                for place in np.flatnonzero(self.rows['recording'] == number):
                    base = Pose(*self.rows['pose'][place])
                    self.rows['pose'][place] = compose(base, twin.mounting)
                self.recordings[number] = dataclasses.replace(
                    record, mounting=twin.mounting, optical_mounting=twin.optical_mounting
                )

    def require_known_direction(self, source: Source, *, matches_map: bool = False) -> None:
        """Refuse a further camera with no mounting, since it might look any way.

        It may be the map's camera under another name, if its images match the map's.
        """
        if source.camera and not source.mounting:
            for record in self.recordings:
                is_other = record.camera and not same_camera(record.camera, source.camera)
                if _is_off_the_base(record.mounting) or (is_other and not matches_map):
                    raise _unknown_mounting(source.camera, source.path, record.camera)

    @contextmanager
    def thumbnails(self, root: Path) -> Iterator[None]:
        """Write the old map's thumbnails, and those of the places that are taken in the block."""
        with writing_thumbnails(root) as self._keep_thumbnail:
            if self._old:
                for place in range(len(self._old.places)):
                    self._keep_thumbnail(self._old.thumbnail(place))
            yield

    def take(
        self,
        recording: Recording,
        policy: KeyframePolicy,
        *,
        only: Container[Stamp] | None = None,
        shown: Mapping[Stamp, int] | None = None,
        located: bool = True,
        allow_faults: bool = False,
    ) -> None:
        """Make places of the frames that the policy picks, perhaps from among `only` some.

        `shown` gives frames that show a place of the map, and become further appearances of it.
        """
        mapped = shown or {}
        found = select_keyframes(
            recording.source,
            policy,
            only=only,
            always=mapped,
            located=located,
            allow_faults=allow_faults,
            keep=lambda stamp, jpeg: None if stamp in mapped else self._keep_thumbnail(jpeg),
            progress=self._progress,
            mapper=self._mapper,
        )
        rows = found.places.rows
        rows['recording'] = len(self.recordings)
        owners = np.array([mapped.get(stamp, -1) for stamp in rows['stamp'].tolist()], int)
        new = owners < 0
        owners[new] = len(self.rows) + np.arange(new.sum())
        self.rows = np.concatenate([self.rows, rows[new]])
        if len(self.rows) > MAX_PLACES:
            raise VprError(f'a map holds at most {MAX_PLACES} places; raise --spacing')
        self.appearances = np.concatenate([self.appearances, owners])
        self.images = np.concatenate([self.images, images_of(rows)])
        self.recordings.append(recording.record())
        self.faults += found.faults
        self._identities.append(found.identity)

    def drop(self, kept: np.ndarray) -> None:
        """Keep only those of the old map's appearances that the mask marks."""
        stays = np.concatenate([kept, np.ones(len(self.images) - len(kept), bool)])
        self.appearances, self.images = self.appearances[stays], self.images[stays]
        self._identities.append(_hash(kept.tobytes()))

    @property
    def places(self) -> Places:
        """The places so far."""
        return Places(self.rows)

    def write(self, root: Path, before: MapManifest) -> MapManifest:
        """Write the places, and give a manifest that is brought up to date with them."""
        arrays = {'places': self.rows}
        if self._old:
            arrays |= {'appearances': self.appearances.astype('<u4'), 'images': self.images}
        for name, array in arrays.items():
            with atomically(root / f'{name}.npy') as scratch:  # It may be a link to the old map's.
                np.save(scratch, array)
        first, *others = self._identities
        return dataclasses.replace(
            before,
            version=VERSION,
            map_id=_hash(repr(self._identities).encode()) if others else first,
            recordings=self.recordings,
            faults=dict(self.faults),
            ancestors=self._old.lineage if self._old else [],
            truth_checked=before.truth_checked or not before.ancestors,
        )


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:4], 'big')


def _is_off_the_base(mounting: Pose | None) -> bool:
    return mounting not in (None, IDENTITY)


def _unknown_mounting(camera: str, where: object, other: str) -> VprError:
    return VprError(
        f'{where} does not say where {camera} is mounted, so its places cannot share a map with '
        f"those of {other}; record each camera's transform on /tf_static, or map them separately"
    )
