"""The content of a map's map.json. docs/formats.md describes it for other programs."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from vpr_complement.core.files import write_json
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.recording import RecordingRecord
from vpr_complement.runtime.traits import NetworkTraits

VERSION = 4

_Record = TypeVar('_Record')


@dataclass(frozen=True)
class TechniqueRecord:
    """All that it takes to describe a query as the places were described.

    The maps of version 0.2.0 and before lack `probe_input`, `gpu_fingerprint` and `traits`.
    """

    kind: str
    """The technique's class, by its name in the registry."""
    settings: dict[str, Any]
    """The values of that class's fields."""
    networks: list[str]
    """The names of its files in `networks/`, in the order in which they run."""
    weights: list[str]
    """Where its weights came from, for reports."""
    fitted: list[str]
    """The names of the arrays that it learnt."""
    index: str
    """How its descriptors are stored and compared: a key of `layout.INDEXES`."""
    shape: list[int]
    """The shape of a descriptor."""
    fingerprint: str = ''
    """A hash of the kind, the settings, the learnt arrays and the CPU's networks."""
    gpu_fingerprint: str | None = None
    """A hash of the GPU's networks."""
    probe_input: list[float] | None = None
    """Some of the values that the first network receives for the test image."""
    traits: dict[str, NetworkTraits] = field(default_factory=dict)
    """What is known of each network, by its name."""
    descriptor_bytes: int | None = None
    """The stored size of a descriptor; None until the places have been described."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> 'TechniqueRecord':
        """Read a record."""
        traits = {
            name: _build(NetworkTraits, each) for name, each in content.get('traits', {}).items()
        }
        return _build(cls, content | {'traits': traits})


Records = dict[str, TechniqueRecord]
"""By the name of the technique."""


@dataclass(frozen=True)
class MapManifest:
    """How a map was made, and the techniques that it holds."""

    version: int
    map_id: int
    """A hash of the places' stamps, positions and pixels."""
    frame_id: str | None
    """The coordinate frame of the poses, if the recording named one."""
    origin: Geodetic | None
    """Where on Earth the poses are measured from, if they came as latitudes."""
    camera: str
    """That of the first recording."""
    is_route: bool
    """Whether the places were taken one after another by a moving camera."""
    frames: int
    """How many frames the recordings had, not counting those that renewed the map."""
    sampling: KeyframePolicy
    exact: bool
    techniques: Records
    faults: dict[str, int] = field(default_factory=dict)
    """How many frames were of no use, by cause."""
    ancestors: list[int] = field(default_factory=list)
    """The ids of the maps that this one was renewed or grown from, oldest first."""
    truth_checked: bool = False
    """Whether the truth of every renewal was checked against its images."""
    match_statistics: dict[str, dict[str, float]] = field(default_factory=dict)
    """By technique: the fields of its `MatchStatistics`. The maps of version 0.2.0 have none."""
    recordings: list[RecordingRecord] = field(default_factory=list)
    """One for each recording and camera. A place's `recording` is an index into this list."""
    features: str | None = None
    """The kind of local features that `features/` holds, if the map has any."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> 'MapManifest':
        """Read a manifest."""
        parsed = {
            'map_id': int(content['map_id']),
            'origin': Geodetic(*content['origin']) if content['origin'] else None,
            'sampling': KeyframePolicy.from_json(content['sampling']),
            'techniques': records_from_json(content['techniques']),
            'recordings': _recordings_from_json(content),
        }
        return _build(cls, content | parsed)

    def write(self, path: Path) -> None:
        """Write the manifest as JSON."""
        recordings = [each.as_json() for each in self.recordings]
        write_json(path, dataclasses.asdict(self) | {'recordings': recordings})


def records_from_json(content: dict[str, Any]) -> Records:
    """Read the records of several techniques."""
    return {name: TechniqueRecord.from_json(each) for name, each in content.items()}


def _recordings_from_json(content: dict[str, Any]) -> list[RecordingRecord]:
    """Read the recordings. Formats 1 and 2 list none, so all of theirs count as one."""
    if 'recordings' in content:
        return [_build(RecordingRecord, RecordingRecord.parsed(r)) for r in content['recordings']]
    frames = None if content.get('ancestors') else content['frames']
    return [RecordingRecord(content['camera'], frames)]


def _build(kind: type[_Record], content: dict[str, Any]) -> _Record:
    """Make a dataclass from the keys that it knows. A later release may have added others."""
    known = {each.name for each in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in content.items() if key in known})
