"""Where a map keeps each technique's files. Readers and writers all take their paths from here."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from vpr_complement.maps.manifest import Records, TechniqueRecord
from vpr_complement.maps.search.distances import L1Index
from vpr_complement.maps.search.index import CHECKSUMS, Index
from vpr_complement.maps.search.regions import RegionIndex
from vpr_complement.maps.search.vectors import VectorIndex
from vpr_complement.runtime.traits import gpu_file

INDEXES: dict[str, type[Index]] = {'vectors': VectorIndex, 'regions': RegionIndex, 'l1': L1Index}


def technique_folder(root: Path, name: str) -> Path:
    """Say where a technique's arrays are."""
    return root / 'techniques' / name


def network_file(root: Path, network: str) -> Path:
    """Say where the CPU's form of a network is."""
    return root / 'networks' / f'{network}.onnx'


def fitted_file(root: Path, name: str, key: str) -> Path:
    """Say where one of the arrays that a technique learnt is."""
    return technique_folder(root, name) / f'fitted_{key}.npy'


def probe_file(root: Path, name: str) -> Path:
    """Say where a technique's descriptor of the test image is."""
    return technique_folder(root, name) / 'probe.npy'


def model_files(root: Path, name: str, record: TechniqueRecord) -> Iterator[Path]:
    """List the files that a technique may need to describe an image."""
    yield probe_file(root, name)
    yield from (fitted_file(root, name, key) for key in record.fitted)
    for network in record.networks:
        yield from (network_file(root, network), gpu_file(network_file(root, network)))


def technique_files(root: Path, name: str, record: TechniqueRecord) -> Iterator[Path]:
    """List every file that a technique may have, those of its index included."""
    folder, index = technique_folder(root, name), INDEXES[record.index]
    yield from (folder / f'{array}.npy' for array in index.PER_ROW + index.SHARED + index.OPTIONAL)
    yield from (folder / CHECKSUMS, *model_files(root, name, record))


def copy_files(names: Iterable[Path], source: Path, target: Path) -> None:
    """Copy those of these files that one map has into another."""
    for name in names:
        if (source / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)


def open_indexes(root: Path, records: Records, rows: int) -> dict[str, Index]:
    """Open these techniques' stored descriptors, of which each must have this many."""
    return {
        name: INDEXES[record.index].open(technique_folder(root, name), rows)
        for name, record in records.items()
    }
