"""A technique's record: all that it takes to describe a query as the places were described."""

import dataclasses
import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.maps.probe import describes_alike, input_sample, on_cpu, prepares_alike, probe
from vpr_complement.maps.search.distances import L1Index
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.regions import RegionIndex
from vpr_complement.maps.search.vectors import VectorIndex
from vpr_complement.runtime.cache import digest_of
from vpr_complement.runtime.gpu import gpu_file
from vpr_complement.runtime.processors import Processors, is_on_gpu
from vpr_complement.runtime.session import Stage
from vpr_complement.techniques.registry import technique_class
from vpr_complement.techniques.technique import WHITENING, Technique

Record = dict[str, Any]

INDEXES: dict[str, type[Index]] = {'vectors': VectorIndex, 'regions': RegionIndex, 'l1': L1Index}

_log = logging.getLogger(__name__)


def technique_folder(root: Path, name: str) -> Path:
    """Say where a map keeps a technique's arrays."""
    return root / 'techniques' / name


def network_file(root: Path, name: str) -> Path:
    """Say where a map keeps a network."""
    return root / 'networks' / f'{name}.onnx'


def open_index(root: Path, name: str, record: Record, rows: int) -> Index:
    """Open a technique's descriptors."""
    return INDEXES[record['index']].open(technique_folder(root, name), rows)


def store(root: Path, name: str, technique: Technique) -> Record:
    """Write what a fitted technique has learnt, and give its record."""
    folder = technique_folder(root, name)
    folder.mkdir(parents=True, exist_ok=True)
    for key, array in technique.fitted.items():
        np.save(folder / f'fitted_{key}.npy', array, allow_pickle=False)
    models = [network_file(root, network.file_name) for network in technique.networks]
    # Every machine can run the CPU's form of a network, so that is the form to compare with.
    reference = on_cpu(technique, models) if is_on_gpu(technique.stages) else technique
    descriptor = reference.descriptor(probe())
    np.save(folder / 'probe.npy', descriptor)
    record: Record = {
        'kind': technique.kind,
        'settings': dataclasses.asdict(technique),
        'networks': [network.file_name for network in technique.networks],
        'weights': technique.weights(),
        'fitted': sorted(technique.fitted),
        'index': 'vectors' if WHITENING in technique.fitted else technique.index,
        'shape': list(descriptor.shape),
    }
    if models:
        record |= {'probe_input': input_sample(technique), 'gpu_fingerprint': _gpu_digest(models)}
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
        if _fingerprint(self.root, name, record) != record['fingerprint']:
            raise self._refusal(name, 'its weights or settings have changed')
        technique = technique_class(record['kind'])(**record['settings'])
        technique.stages = self.stages(record['networks'])
        for key in record['fitted']:
            technique.fitted[key] = np.load(folder / f'fitted_{key}.npy', allow_pickle=False)
        stored = np.load(folder / 'probe.npy', allow_pickle=False)
        self._check(name, record, technique, stored)
        technique.shape = stored.shape
        return technique

    def _check(self, name: str, record: Record, technique: Technique, stored: np.ndarray) -> None:
        """Compare the test image with what was stored, in the same form of the networks.

        An 8-bit network is calibrated on the map's images. On the test image, which is unlike
        them, it may differ from the GPU's form as much as changed code would. So a difference
        between the two forms proves nothing, and only one within a form refuses the map.
        """
        models = [network_file(self.root, network) for network in record['networks']]
        # The maps of version 0.2.0 and before have neither `probe_input` nor `gpu_fingerprint`.
        if 'probe_input' in record and not prepares_alike(technique, record['probe_input']):
            raise self._refusal(name, 'a test image is preprocessed differently here')
        on_gpu, gpu_digest = is_on_gpu(technique.stages), record.get('gpu_fingerprint')
        if on_gpu and gpu_digest and gpu_digest != _gpu_digest(models):
            raise self._refusal(name, 'its weights for a GPU have changed')
        if describes_alike(technique, stored):
            return
        gpu_form = _gpu_form_on_cpu(technique, models)
        other_form = on_cpu(technique, models) if on_gpu else gpu_form
        if other_form is None or not describes_alike(other_form, stored):
            raise self._refusal(name, 'a test image comes out differently here')
        if not on_gpu:
            return
        if gpu_digest is None:
            doubt = 'the map is too old for its GPU weights to be checked; rebuild it'
        elif gpu_form is None or not describes_alike(technique, gpu_form.descriptor(probe())):
            doubt = 'the GPU does not describe a test image as the CPU does'
        else:
            return
        _log.warning('%s runs on the CPU, because %s', name, doubt)
        technique.stages = self._processors.cpu_stages(models)

    def _refusal(self, name: str, cause: str) -> VprError:
        return VprError(
            f'{name} would describe queries otherwise than the places of {self.root}: '
            f'{cause}; rebuild the map'
        )


def _gpu_form_on_cpu(technique: Technique, models: list[Path]) -> Technique | None:
    """Give None if there is no separate form, or if this ONNX Runtime cannot run it on a CPU."""
    forms = _gpu_forms(models)
    try:
        return on_cpu(technique, forms) if forms != models else None
    except Exception:  # ONNX Runtime's errors share no base class.
        return None


def _gpu_forms(models: list[Path]) -> list[Path]:
    return [gpu_file(model) if gpu_file(model).exists() else model for model in models]


def _gpu_digest(models: list[Path]) -> str:
    return digest_of(*_gpu_forms(models))


def _fingerprint(root: Path, name: str, record: Record) -> str:
    return digest_of(
        *(network_file(root, network) for network in record['networks']),
        *(technique_folder(root, name) / f'fitted_{key}.npy' for key in record['fitted']),
        start=json.dumps([record['kind'], record['settings']], sort_keys=True).encode(),
    )
