"""Opening a map's recordings, and knowing them again wherever they now lie."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError, choices
from vpr_complement.core.records import IDENTITY, Frame
from vpr_complement.core.settings import make_settings
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.planar import compose
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.map import Map
from vpr_complement.maps.recording import RecordingRecord
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import Compressed, decode, thumbnail
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.techniques.view import luma

_HASHED_IMAGES = 16
_SAME_POSITION = 0.01
"""Metres by which two readings of one truth may differ."""
_SAME_IMAGE = 1.0
"""Mean grey levels by which two thumbnails of one image may differ."""


def each_camera(options: SourceOptions) -> list[SourceOptions]:
    """Give the options for each of the cameras that --image-topic lists."""
    topics = dict.fromkeys(filter(None, map(str.strip, options.image_topic.split(','))))
    return [dataclasses.replace(options, image_topic=topic) for topic in topics or ['']]


def other_camera(source: Source, camera: str, origin: Geodetic | None) -> Source | None:
    """Open another camera of the same recording, if it has that one."""
    with suppress(VprError):
        options = dataclasses.replace(source.options, image_topic=camera)
        return open_source(source.path, options, origin)
    return None


class Recording:
    """One camera of a recording, which a map may or may not hold."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def digest(self) -> str:
        """A hash of every stamp, and of some images spread over the recording."""
        digest, step = hashlib.sha256(), 1 + len(self.source) // _HASHED_IMAGES
        for number, frame in enumerate(self.source.frames()):
            digest.update(f'{frame.stamp} '.encode())
            if number % step == 0:
                with suppress(UnreadableImageError):
                    digest.update(decode(frame.picture)[::4, ::4].tobytes())
        return digest.hexdigest()[:16]

    def record(self) -> RecordingRecord:
        """Give what a map keeps about it."""
        source = self.source
        options = dataclasses.asdict(source.options) | {'image_topic': source.camera}
        for key in ('truth', 'camera_models'):
            options[key] = options[key] and str(Path(options[key]).expanduser().resolve())
        defaults = dataclasses.asdict(SourceOptions())
        return RecordingRecord(
            camera=source.camera,
            frames=len(source),
            path=str(source.path.resolve()),
            options={key: value for key, value in options.items() if value != defaults[key]},
            digest=self.digest,
            calibration=source.calibration,
            mounting=source.mounting,
            optical_mounting=source.optical_mounting,
        )

    def rows_in(self, place_map: Map) -> np.ndarray | None:
        """List the map's rows of descriptors that show its images; None if it is not in the map."""
        found = []
        for number, record in enumerate(place_map.recordings):
            rows = np.flatnonzero(place_map.images['recording'] == number)
            may_be_old = record.digest is None and record.frames in (None, len(self.source))
            if record.digest == self.digest:
                found.append(rows)
            elif may_be_old and (places := self._places_by_thumbnail(place_map, number)):
                found.append(rows[np.isin(place_map.appearances[rows], places)])
        return np.concatenate(found) if found else None

    def has_moved(self, place_map: Map) -> bool:
        """Say whether its truth is no longer that which it was mapped with."""
        return any(
            not self._was_at(place_map, place)
            for number, record in enumerate(place_map.recordings)
            if record.digest == self.digest
            for place in np.flatnonzero(place_map.places.recordings == number).tolist()
        )

    def _was_at(self, place_map: Map, place: int) -> bool:
        places = place_map.places
        if not places.located:
            return True
        base = self.source.truth.at(int(places.stamps[place]))
        mounting = place_map.recordings[places.recordings[place]].mounting or IDENTITY
        gap = math.dist(compose(base, mounting)[:3], places.positions[place]) if base else math.inf
        return gap <= _SAME_POSITION

    def _places_by_thumbnail(self, place_map: Map, number: int) -> list[int]:
        """Find its places in a map of format 1 or 2, which has no digests.

        They are those with its stamps and poses, provided that all of them also have its images.
        """
        by_stamp: dict[int, list[int]] = {}
        for place in np.flatnonzero(place_map.places.recordings == number).tolist():
            by_stamp.setdefault(int(place_map.places.stamps[place]), []).append(place)
        found = []
        for frame in self.source.frames():
            for place in by_stamp.get(frame.stamp, ()):
                if self._was_at(place_map, place):
                    if not _shows(place_map.thumbnail(place), frame):
                        return []
                    found.append(place)
        return found


def _shows(jpeg: bytes, frame: Frame) -> bool:
    try:
        both = jpeg, thumbnail(decode(frame.picture))
        stored, read = (luma(decode(Compressed(each))) for each in both)
    except UnreadableImageError:
        return False
    return stored.shape == read.shape and float(cv2.absdiff(stored, read).mean()) <= _SAME_IMAGE


def find_images(
    place_map: Map, given: Sequence[Recording], first: int = 0, *, with_truth: bool = False
) -> Images:
    """Find the image of each row of descriptors from `first` on.

    A recording that is not among those given is looked for where the map last saw it.
    """
    images = place_map.images
    sources: list[Source] = []
    which = np.full(len(images), -1)

    def take(recording: Recording) -> None:
        if (rows := recording.rows_in(place_map)) is not None:
            which[rows] = len(sources)
            if (
                len(rows) and not recording.source.optical_mounting
            ):  # The map may have borrowed one.
                record = place_map.recordings[images['recording'][rows[0]]]
                recording.source.mount(record.optical_mounting)
            sources.append(recording.source)

    def lacking() -> list[RecordingRecord]:
        numbers = np.unique(images['recording'][first:][which[first:] < 0])
        return [place_map.recordings[number] for number in numbers]

    for recording in given:
        take(recording)
    for record in lacking():
        if record.path:
            with suppress(VprError, OSError):
                options = make_settings(SourceOptions, record.options)
                source = open_source(
                    Path(record.path), options, place_map.origin, read_truth=with_truth
                )
                take(Recording(source))
    if missing := lacking():
        names = choices({each.path or 'those that version 0.2.0 mapped' for each in missing})
        raise VprError(
            'a new technique or kind of features needs the images of all recordings of the map, '
            f'and these are missing or have changed: {names}; give them as SOURCE, from wherever '
            'they now are'
        )
    if len(np.unique(images[first:])) < len(images) - first:
        logging.getLogger(__name__).warning(
            'vpr: version 0.2.0 did not note which images it renewed this map with, so the new '
            "technique sees only each place's first image; vpr renew gives it the later ones"
        )
    return Images(sources, which[first:], images['stamp'][first:])
