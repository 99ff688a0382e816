"""A technique's record: all that it takes to describe a query as the places were described."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.maps.distances import L1Index
from vpr_complement.maps.index import Index
from vpr_complement.maps.regions import RegionIndex
from vpr_complement.maps.vectors import VectorIndex
from vpr_complement.techniques.cache import digest_of
from vpr_complement.techniques.processors import Processors
from vpr_complement.techniques.registry import technique_class
from vpr_complement.techniques.session import Stage
from vpr_complement.techniques.technique import WHITENING, Technique, unit
from vpr_complement.techniques.view import View

Record = dict[str, Any]

INDEXES: dict[str, type[Index]] = {'vectors': VectorIndex, 'regions': RegionIndex, 'l1': L1Index}

_MIN_PROBE_COSINE = 0.95  # Processors round differently, which moves some of VLAD's assignments.


def technique_folder(root: Path, name: str) -> Path:
    """Say where a map keeps a technique's arrays."""
    return root / 'techniques' / name


def network_file(root: Path, name: str) -> Path:
    """Say where a map keeps a network."""
    return root / 'networks' / f'{name}.onnx'


def open_index(root: Path, name: str, record: Record, rows: int) -> Index:
    """Open a technique's descriptors."""
    return INDEXES[record['index']].open(technique_folder(root, name), rows)


def probe() -> View:
    """Give a fixed test image. Its descriptor shows whether the code still describes alike."""
    y, x, channel = np.mgrid[:12, :16, :3]
    levels = (x * x * 37 + y * y * 101 + x * y * 59 + channel * (x + 2 * y) * 23) % 251
    return View(cv2.resize(levels.astype('u1'), (320, 240), interpolation=cv2.INTER_CUBIC))


def store(root: Path, name: str, technique: Technique) -> Record:
    """Write what a fitted technique has learnt, and give its record."""
    folder = technique_folder(root, name)
    folder.mkdir(parents=True, exist_ok=True)
    for key, array in technique.fitted.items():
        np.save(folder / f'fitted_{key}.npy', array, allow_pickle=False)
    descriptor = technique.descriptor(probe())
    np.save(folder / 'probe.npy', descriptor)
    record = {
        'kind': technique.kind,
        'settings': dataclasses.asdict(technique),
        'networks': [network.file_name for network in technique.networks],
        'weights': technique.weights(),
        'fitted': sorted(technique.fitted),
        'index': 'vectors' if WHITENING in technique.fitted else technique.index,
        'shape': list(descriptor.shape),
    }
    return record | {'fingerprint': _fingerprint(root, name, record)}


class Loader:
    """Brings a map's techniques back, loading each network once."""

    def __init__(self, root: Path, threads: int = 1, *, bulk: bool = False) -> None:
        self.root, self._processors = root, Processors(threads, bulk=bulk)

    def stages(self, networks: Iterable[str]) -> list[Stage]:
        """Give what runs these networks of the map, each on the output of the one before."""
        return self._processors.stages([network_file(self.root, name) for name in networks])

    def technique(self, name: str, record: Record) -> Technique:
        """Rebuild a technique, and refuse it unless it describes as it did for the places."""
        folder = technique_folder(self.root, name)
        refusal = f'{name} would describe queries otherwise than the places of {self.root}'
        if _fingerprint(self.root, name, record) != record['fingerprint']:
            raise VprError(f'{refusal}: its weights or settings have changed; rebuild the map')
        technique = technique_class(record['kind'])(**record['settings'])
        technique.stages = self.stages(record['networks'])
        for key in record['fitted']:
            technique.fitted[key] = np.load(folder / f'fitted_{key}.npy', allow_pickle=False)
        then = np.load(folder / 'probe.npy', allow_pickle=False)
        now = technique.descriptor(probe())
        alike = now.shape == then.shape and (
            unit(now.ravel()) @ unit(then.ravel()) >= _MIN_PROBE_COSINE or (now == then).all()
        )
        if not alike:
            raise VprError(f'{refusal}: a test image comes out differently here; rebuild the map')
        technique.shape = then.shape
        return technique


def _fingerprint(root: Path, name: str, record: Record) -> str:
    return digest_of(
        *(network_file(root, network) for network in record['networks']),
        *(technique_folder(root, name) / f'fitted_{key}.npy' for key in record['fitted']),
        start=json.dumps([record['kind'], record['settings']], sort_keys=True).encode(),
    )
