"""A trained technique on disk: a map's files for one technique, in fp32 and without places."""

import shutil
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json, write_json
from vpr_complement.maps.map import reading
from vpr_complement.maps.record import Loader, network_file, store
from vpr_complement.runtime.export import exported
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.weights import OnnxFile
from vpr_complement.techniques.technique import Technique

TRAINED = 'technique.json'
_VERSION = 1
_NAME = 'trained'
_RECIPE = ('input_shape', 'quantise', 'half')


def write_trained(out: Path, technique: Technique, training: dict[str, Any]) -> None:
    """Keep a technique, with an account of its training. The manifest comes last."""
    for network in technique.networks:
        path = network_file(out, network.file_name)
        path.parent.mkdir(exist_ok=True)
        shutil.copyfile(exported(network), path)
    recipes = [{key: getattr(each, key) for key in _RECIPE} for each in technique.networks]
    technique.stages = [Session(network_file(out, each.file_name)) for each in technique.networks]
    record = store(out, _NAME, technique)
    write_json(
        out / TRAINED, {'version': _VERSION, **record, 'recipes': recipes, 'training': training}
    )


def read_trained(folder: Path) -> Technique:
    """Bring it back, to go into a map."""
    if not (folder / TRAINED).is_file():
        raise VprError(f'{folder} holds no finished technique; run vpr train to make or resume one')
    with reading(folder, 'technique'):
        record = read_json(folder / TRAINED)
        if record['version'] > _VERSION:
            raise VprError(f'{folder} is from a newer release of vpr_complement; upgrade')
        technique = Loader(folder).technique(_NAME, record)
        technique.trained_on = [*record['weights'], f'trained@{record["fingerprint"][:16]}']
        # Its networks are its own, since whitening may make a map store them in fp32.
        own, technique.is_code = f'{_NAME}_{record["fingerprint"][:8]}', False
        technique.networks = [
            Network(
                own, OnnxFile(network_file(folder, name)), **{key: recipe[key] for key in _RECIPE}
            )
            for name, recipe in zip(record['networks'], record['recipes'], strict=True)
        ]
    return technique
