"""A finished map, opened for reading. docs/formats.md describes its files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import atomically, read_json
from vpr_complement.core.output import OutputKind
from vpr_complement.core.records import Pose
from vpr_complement.geometry.places import Places
from vpr_complement.maps.landmarks.store import feature_files
from vpr_complement.maps.layout import technique_files
from vpr_complement.maps.manifest import VERSION, MapManifest
from vpr_complement.maps.recording import assumed_mounting

MANIFEST = 'map.json'
_PLACE_FILES = (
    'places.npy',
    'appearances.npy',
    'images.npy',
    'thumbnails.bin',
    'thumbnail_offsets.npy',
)
IMAGE = np.dtype([('recording', '<i8'), ('stamp', '<i8')])


def images_of(places: np.ndarray) -> np.ndarray:
    """Give the recording and the stamp of these rows of places."""
    return places[['recording', 'stamp']].astype(IMAGE)


def _map_contents(folder: Path) -> Iterator[Path]:
    manifest = MapManifest.from_json(read_json(folder / MANIFEST))
    yield from (folder / name for name in (MANIFEST, *_PLACE_FILES))
    for name, record in manifest.techniques.items():
        yield from technique_files(folder, name, record)
    if manifest.features:
        yield from feature_files(folder)


MAP = OutputKind('map', MANIFEST, _map_contents)


@contextmanager
def reading(path: Path, what: str = 'map') -> Iterator[None]:
    """Turn any failure to make sense of a stored file into one error that names its folder."""
    try:
        yield
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise VprError(f'the {what} {path} is damaged: {type(error).__name__}: {error}') from error


@contextmanager
def writing_thumbnails(root: Path) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that takes each place's JPEG in turn."""
    sizes = [0]
    with atomically(root / 'thumbnails.bin') as scratch, scratch.open('wb') as file:
        yield lambda jpeg: sizes.append(file.write(jpeg))
    with atomically(root / 'thumbnail_offsets.npy') as scratch:
        np.save(scratch, np.cumsum(sizes).astype('<u8'))


def _read_manifest(path: Path) -> MapManifest:
    if not (path / MANIFEST).is_file():
        if MAP.unfinished(path).is_dir():
            raise VprError(f'the map {path} is unfinished; run the same vpr map again to resume')
        raise VprError(f'there is no map at {path}; build one with: vpr map SOURCE --out {path}')
    content = read_json(path / MANIFEST)
    if content['version'] > VERSION:
        raise VprError(f'the map {path} is from a newer release of vpr_complement; upgrade')
    return MapManifest.from_json(content)


class Map:
    """Places, and the record of each technique that has described them."""

    def __init__(self, path: Path, draft: MapManifest | None = None) -> None:
        """Open a map. One that is still being written has no manifest but its `draft`."""
        self.path = path
        with reading(path):
            self.manifest = manifest = draft or _read_manifest(path)
            self.places = Places(np.load(path / 'places.npy', allow_pickle=False))
            self._offsets = np.load(path / 'thumbnail_offsets.npy', allow_pickle=False)
            self.appearances = np.arange(len(self.places))
            """The place of each row of descriptors. A renewed map has several rows for a place."""
            if manifest.ancestors:
                self.appearances = np.load(path / 'appearances.npy', allow_pickle=False)
        self.map_id, self.ancestors = manifest.map_id, manifest.ancestors
        self.frame_id, self.origin = manifest.frame_id or 'map', manifest.origin
        self.is_route, self.sampling = manifest.is_route, manifest.sampling
        self.records, self.recordings = manifest.techniques, manifest.recordings

    @cached_property
    def images(self) -> np.ndarray:
        """The recording and the stamp of the image that each row of descriptors was made from.

        Version 0.2.0 did not note them when it renewed a map. There, the place's own stand in.
        """
        if self.ancestors and (self.path / 'images.npy').exists():
            with reading(self.path):
                return np.load(self.path / 'images.npy', allow_pickle=False)
        return images_of(self.places.rows)[self.appearances]

    def choose(self, names: Iterable[str] | None = None) -> list[str]:
        """Check that the map holds these techniques, and sort them. None means all of them."""
        chosen = sorted(set(names or self.records))
        for name in chosen:
            if name not in self.records:
                raise VprError(
                    f'the map {self.path} has no technique {name!r}; '
                    f'choices: {choices(self.records)}'
                )
        return chosen

    @property
    def lineage(self) -> list[int]:
        """The ids of its ancestors, and then its own."""
        return [*self.ancestors, self.map_id]

    def by_backbone(self, names: Iterable[str]) -> list[list[str]]:
        """Group the techniques that share their first network, and so should share a process."""
        groups: dict[tuple[str, ...] | str, list[str]] = {}
        for name in names:
            groups.setdefault(tuple(self.records[name].networks[:1]) or name, []).append(name)
        return list(groups.values())

    def mounting_for(self, mounting: Pose | None, camera: str) -> Pose:
        """Give the mounting to assume for a camera, from its own if known, or from the map's."""
        return assumed_mounting(self.recordings, mounting, camera)

    def thumbnail(self, place: int) -> bytes:
        """Give a place's picture as a small JPEG."""
        start, end = self._offsets[place : place + 2].tolist()
        with (self.path / 'thumbnails.bin').open('rb') as file:
            file.seek(start)
            return file.read(end - start)
