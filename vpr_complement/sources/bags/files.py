"""Which files make up a bag. A recorder that was cut off leaves no metadata.yaml to list them."""

import re
from pathlib import Path, PurePath

import yaml

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import natural_order
from vpr_complement.sources.folders.folder import find_pose_file, list_images

BAG_SUFFIXES = ('.mcap', '.db3', '.bag')
COMPRESSED = '.zstd'
METADATA = 'metadata.yaml'

_UNFINISHED = '.active'
# `rosbag record --split` writes NAME_0.bag or NAME_DATE_0.bag, where each part has its own date.
_ROS1_PART = re.compile(r'(_?\d{4}(-\d\d){5})?_\d+\.bag(\.active)?$')


def kind_of(file: Path) -> str:
    """Give a file's suffix, even if the file is compressed or unfinished."""
    return PurePath(file.name.removesuffix(COMPRESSED).removesuffix(_UNFINISHED)).suffix


def bag_files(path: Path) -> list[Path]:
    """List a bag's files in the order of recording; none if the path is no bag."""
    if path.name == METADATA and path.is_file():
        path = path.parent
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
    return sorted(found - copies, key=natural_order) or _ros1_parts(path)


def _ros1_parts(folder: Path) -> list[Path]:
    """List the parts of a split ROS 1 bag, without the backups that `rosbag reindex` leaves."""
    bags = [
        file
        for file in folder.iterdir()
        if kind_of(file) == '.bag' and not file.name.startswith('.') and '.orig.' not in file.name
    ]
    # Images that were extracted beside their bag are still a folder of images.
    if not bags or find_pose_file(folder) or len(list_images(folder)) > len(bags):
        return []
    split = all(_ROS1_PART.search(file.name) for file in bags)
    if not split and any(child.is_dir() for child in folder.iterdir()):
        return []  # A data set such as EuRoC has its images in a folder beside its bag.
    if len({_ROS1_PART.sub('', file.name) for file in bags}) > 1:
        names = choices(file.name for file in bags)
        raise VprError(f'{folder} holds the ROS 1 bags of several recordings; give one of {names}')
    return sorted(bags, key=natural_order)


def _listed(folder: Path) -> list[Path]:
    try:
        metadata = yaml.safe_load((folder / METADATA).read_bytes())
        names = metadata['rosbag2_bagfile_information']['relative_file_paths']
        return [folder / PurePath(name).name for name in names]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        return []
