"""Which files make up a bag. A recorder that was cut off leaves no metadata.yaml to list them."""

from pathlib import Path, PurePath

import yaml

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import natural_order

BAG_SUFFIXES = ('.mcap', '.db3', '.bag')
COMPRESSED = '.zstd'


def kind_of(file: Path) -> str:
    """Give a file's suffix, compressed or not."""
    return PurePath(file.name.removesuffix(COMPRESSED)).suffix


def bag_files(path: Path) -> list[Path]:
    """List a bag's files in the order of recording; none if the path is no bag."""
    if not path.is_dir():
        return [path] if kind_of(path) in BAG_SUFFIXES and path.exists() else []
    if listed := _listed(path):
        if missing := [file.name for file in listed if not file.exists()]:
            raise VprError(f'{path} lacks {missing[0]}; delete its metadata.yaml to read the rest')
        return listed
    found = {
        file
        for file in path.iterdir()
        if kind_of(file) in ('.mcap', '.db3') and not file.name.startswith('.')
    }
    # The recorder deletes a file only once its compressed copy is whole.
    copies = {file.with_name(file.name + COMPRESSED) for file in found}
    return sorted(found - copies, key=natural_order)


def _listed(folder: Path) -> list[Path]:
    try:
        metadata = yaml.safe_load((folder / 'metadata.yaml').read_bytes())
        names = metadata['rosbag2_bagfile_information']['relative_file_paths']
        return [folder / PurePath(name).name for name in names]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        return []
