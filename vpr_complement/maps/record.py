"""Storing a technique in a map, and loading it again with proof that it describes as it did."""

import dataclasses
import json
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.hashing import digest_of
from vpr_complement.maps.layout import fitted_file, network_file, probe_file, technique_folder
from vpr_complement.maps.manifest import Records, TechniqueRecord
from vpr_complement.maps.probe import describes_alike, input_sample, prepares_alike, probe
from vpr_complement.runtime.processors import Models, Processors, is_on_gpu
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.traits import NetworkTraits, file_for_gpu
from vpr_complement.techniques.registry import technique_class
from vpr_complement.techniques.technique import WHITENING, Technique

_log = logging.getLogger(__name__)


def store(root: Path, name: str, technique: Technique) -> TechniqueRecord:
    """Write what a technique has learnt, and give its record. Its networks must be in place."""
    technique_folder(root, name).mkdir(parents=True, exist_ok=True)
    networks = [network.file_name for network in technique.networks]
    models = [network_file(root, network) for network in networks]
    # Every machine can run the CPU's form of a network, so that is the form to compare with.
    reference = _on_cpu(technique, models) if is_on_gpu(technique.stages) else technique
    image = probe()
    descriptor, fitted = (
        reference.descriptor(image),
        technique.fitted | reference.evidence_of(image),
    )
    for key, array in fitted.items():
        np.save(fitted_file(root, name, key), array, allow_pickle=False)
    np.save(probe_file(root, name), descriptor)
    record = TechniqueRecord(
        kind=technique.kind,
        settings=dataclasses.asdict(technique),
        networks=networks,
        weights=technique.weights(),
        fitted=sorted(fitted),
        index='vectors' if WHITENING in technique.fitted else technique.index,
        shape=list(descriptor.shape),
        gpu_fingerprint=_gpu_fingerprint(models) if models else None,
        probe_input=input_sample(technique) if models else None,
        traits={model.stem: NetworkTraits.from_files(model) for model in models},
    )
    return dataclasses.replace(record, fingerprint=_fingerprint(root, name, record))


class Loader:
    """Loads a map's techniques. A network that several of them share is loaded once."""

    def __init__(self, root: Path, threads: int = 1, *, bulk: bool = False) -> None:
        self._root, self._processors = root, Processors(threads, bulk=bulk)

    def techniques(self, records: Records) -> dict[str, Technique]:
        """Load several techniques."""
        return {name: self.technique(name, record) for name, record in records.items()}

    def technique(self, name: str, record: TechniqueRecord) -> Technique:
        """Load a technique, and refuse it unless it describes as it did for the places."""
        if _fingerprint(self._root, name, record) != record.fingerprint:
            raise self._refusal(name, 'its weights or settings have changed')
        models = {network_file(self._root, n): record.traits.get(n) for n in record.networks}
        technique = technique_class(record.kind)(**record.settings)
        technique = technique.running_on(self._processors.stages(models))
        for key in record.fitted:
            technique.fitted[key] = np.load(fitted_file(self._root, name, key), allow_pickle=False)
        if reason := self._check(name, record, technique, models):
            _log.warning('%s runs on the CPU, because %s', name, reason)
            technique = technique.running_on(self._processors.cpu_stages(models))
        technique.shape = tuple(record.shape)
        return technique

    def _check(
        self, name: str, record: TechniqueRecord, technique: Technique, models: Models
    ) -> str | None:
        """Refuse a technique that has changed. Give a reason if only its GPU cannot be trusted.

        An 8-bit network is calibrated on the map's images. On the test image, which is unlike
        them, it may differ from the GPU's form as much as changed code would. So the map is
        refused only if neither form gives the stored descriptor of the test image.
        """
        if record.probe_input and not prepares_alike(technique, record.probe_input):
            raise self._refusal(name, 'a test image is preprocessed differently here')
        on_gpu = is_on_gpu(technique.stages)
        if on_gpu and record.gpu_fingerprint and record.gpu_fingerprint != _gpu_fingerprint(models):
            raise self._refusal(name, 'its weights for a GPU have changed')
        stored = np.load(probe_file(self._root, name), allow_pickle=False)
        if describes_alike(technique, stored):
            return None
        gpu_form = _gpu_form_on_cpu(technique, list(models))
        other_form = _on_cpu(technique, models) if on_gpu else gpu_form
        if other_form is None or not describes_alike(other_form, stored):
            raise self._refusal(name, 'a test image comes out differently here')
        if on_gpu and record.gpu_fingerprint is None:
            return 'the map is too old for its GPU weights to be checked; rebuild it'
        if on_gpu and not (gpu_form and describes_alike(technique, gpu_form.descriptor(probe()))):
            return 'the GPU does not describe a test image as the CPU does'
        return None

    def _refusal(self, name: str, cause: str) -> VprError:
        return VprError(
            f'{name} would describe queries otherwise than the places of {self._root}: '
            f'{cause}; rebuild the map'
        )


def _on_cpu(technique: Technique, files: Iterable[Path]) -> Technique:
    return technique.running_on(map(Session, files))


def _gpu_form_on_cpu(technique: Technique, models: list[Path]) -> Technique | None:
    """Run the GPU's networks on the CPU. Give None if there are none, or they do not load there."""
    files = list(map(file_for_gpu, models))
    try:
        return _on_cpu(technique, files) if files != models else None
    except Exception:  # ONNX Runtime's errors share no base class.
        return None


def _gpu_fingerprint(models: Iterable[Path]) -> str:
    return digest_of(*map(file_for_gpu, models))


def _fingerprint(root: Path, name: str, record: TechniqueRecord) -> str:
    return digest_of(
        *(network_file(root, network) for network in record.networks),
        *(fitted_file(root, name, key) for key in record.fitted),
        start=json.dumps([record.kind, record.settings], sort_keys=True).encode(),
    )
