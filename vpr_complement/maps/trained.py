"""A trained technique on disk: a map's files for one technique, in fp32 and without places."""

import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json, write_json
from vpr_complement.core.output import OutputKind
from vpr_complement.maps.layout import model_files, network_file
from vpr_complement.maps.manifest import TechniqueRecord
from vpr_complement.maps.map import reading
from vpr_complement.maps.record import Loader, store
from vpr_complement.runtime.export import exported
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import OnnxFile
from vpr_complement.techniques.heads import Head
from vpr_complement.techniques.technique import Technique

TRAINED = 'technique.json'
_VERSION = 1
_NAME = 'trained'
_RECIPE = ('input_shape', 'quantise', 'half')
"""The fields of a `Network` that a map needs in order to compile it."""


def _contents(folder: Path) -> Iterator[Path]:
    content = read_json(folder / TRAINED)
    if 'training' in content:
        yield from (
            folder / TRAINED,
            *model_files(folder, _NAME, TechniqueRecord.from_json(content)),
        )


TRAINED_TECHNIQUE = OutputKind('technique', TRAINED, _contents)


def write_trained(out: Path, technique: Technique, training: dict[str, Any]) -> None:
    """Write a technique into a folder, with an account of its training."""
    for network in technique.networks:
        path = network_file(out, network.file_name)
        path.parent.mkdir(exist_ok=True)
        shutil.copyfile(exported(network), path)
    recipes = [{key: getattr(each, key) for key in _RECIPE} for each in technique.networks]
    record = dataclasses.asdict(store(out, _NAME, technique.in_fp32()))
    write_json(
        out / TRAINED, {'version': _VERSION, **record, 'recipes': recipes, 'training': training}
    )


def read_trained(folder: Path) -> Technique:
    """Load a trained technique, ready to be built into a map."""
    if not (folder / TRAINED).is_file():
        raise VprError(f'{folder} holds no finished technique; run vpr train to make or resume one')
    with reading(folder, 'technique'):
        content = read_json(folder / TRAINED)
        if content['version'] > _VERSION:
            raise VprError(f'{folder} is from a newer release of vpr_complement; upgrade')
        record = TechniqueRecord.from_json(content)
        technique = Loader(folder).technique(_NAME, record)
        technique.trained_on = [*record.weights, f'trained@{record.fingerprint[:16]}']
        technique.is_code = False
        if isinstance(technique, Head):  # Its backbone is untouched, and so is shared as usual.
            return technique
        # It shares no network with other techniques, since whitening may force its own into fp32.
        unshared = f'{_NAME}_{record.fingerprint[:8]}'
        technique.networks = [
            Network(unshared, OnnxFile(network_file(folder, name)), **recipe)
            for name, recipe in zip(record.networks, content['recipes'], strict=True)
        ]
    return technique
