"""A technique's record in a map: all that it takes to describe a query as the places were."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.techniques.network import Session
from vpr_complement.techniques.registry import technique_class
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

_MIN_PROBE_COSINE = 0.95  # Processors round differently, which moves some of VLAD's assignments.


def technique_folder(root: Path, name: str) -> Path:
    """Say where a map keeps a technique's arrays."""
    return root / 'techniques' / name


def network_file(root: Path, name: str) -> Path:
    """Say where a map keeps a network."""
    return root / 'networks' / f'{name}.onnx'


def probe() -> View:
    """Give a fixed test image. Its descriptor shows whether the code still describes alike."""
    y, x, channel = np.mgrid[:12, :16, :3]
    blocks = ((x * x * 37 + y * y * 101 + x * y * 59 + channel * (x + 2 * y) * 23) % 251).astype(
        'u1'
    )
    return View(cv2.resize(blocks, (320, 240), interpolation=cv2.INTER_CUBIC))


def store(root: Path, technique: Technique) -> dict[str, Any]:
    """Write what a fitted technique has learnt, and give its record."""
    folder = technique_folder(root, technique.name)
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in technique.fitted.items():
        np.save(folder / f'fitted_{name}.npy', array)
    descriptor = technique.describe(probe())
    np.save(folder / 'probe.npy', descriptor)
    record = {
        'kind': technique.name,
        'settings': dataclasses.asdict(technique),
        'networks': [network.name for network in technique.networks],
        'weights': sorted(
            {f'{n.weights.repository}@{n.weights.revision}' for n in technique.networks}
        ),
        'fitted': sorted(technique.fitted),
        'index': 'regions' if technique.regional else 'vectors',
        'shape': list(descriptor.shape),
    }
    return record | {'fingerprint': _fingerprint(root, technique.name, record)}


class Loader:
    """Brings a map's techniques back, loading each network once."""

    def __init__(self, root: Path, threads: int = 1) -> None:
        self._root, self._threads = root, threads
        self._sessions: dict[str, Session] = {}

    def session(self, network: str) -> Session:
        """Load one of the map's networks."""
        if network not in self._sessions:
            self._sessions[network] = Session(network_file(self._root, network), self._threads)
        return self._sessions[network]

    def technique(self, name: str, record: dict[str, Any]) -> Technique:
        """Rebuild a technique, and refuse it unless it describes as it did for the places."""
        folder = technique_folder(self._root, name)
        refusal = f'{name} would describe queries otherwise than the places of {self._root}'
        if _fingerprint(self._root, name, record) != record['fingerprint']:
            raise VprError(f'{refusal}: its weights or settings have changed; rebuild the map')
        technique = technique_class(record['kind'])(**record['settings'])
        technique.stages = [self.session(network) for network in record['networks']]
        for key in record['fitted']:
            technique.fitted[key] = np.load(folder / f'fitted_{key}.npy', allow_pickle=False)
        then = np.load(folder / 'probe.npy', allow_pickle=False).ravel()
        now = technique.describe(probe()).ravel()
        if now.shape != then.shape or not unit(now) @ unit(then) >= _MIN_PROBE_COSINE:
            raise VprError(f'{refusal}: a test image comes out differently here; rebuild the map')
        return technique


def _fingerprint(root: Path, name: str, record: dict[str, Any]) -> str:
    digest = hashlib.sha256(
        json.dumps([record['kind'], record['settings']], sort_keys=True).encode()
    )
    for network in record['networks']:
        digest.update(network_file(root, network).read_bytes())
    for key in record['fitted']:
        digest.update((technique_folder(root, name) / f'fitted_{key}.npy').read_bytes())
    return digest.hexdigest()
