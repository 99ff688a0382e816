"""Work out what kind of recording a path holds."""

from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.sources.folder import Folder, find_pose_file, list_images
from vpr_complement.sources.source import Source, SourceOptions

_BAG_SUFFIXES = ('.mcap', '.db3', '.bag')


def open_source(
    path: Path, options: SourceOptions | None = None, origin: Geodetic | None = None
) -> Source:
    """Open a folder of images, a bag's directory or a single bag file."""
    options = options or SourceOptions()
    if not path.exists():
        raise VprError(f'{path} does not exist')
    if files := _bag_files(path):
        from vpr_complement.sources.bag import Bag  # Slow to import.

        return Bag(path, files, options, origin)
    if not path.is_dir():
        raise VprError(f'{path} is neither a folder of images nor a bag ({choices(_BAG_SUFFIXES)})')
    if find_pose_file(path) or list_images(path):
        if options.image_topic or options.truth_topic or options.base_frame:
            raise VprError(
                f'{path} is a folder of images, which has no topics or TF to choose from'
            )
        return Folder(path, options, origin)
    inner = [child for child in path.iterdir() if child.is_dir() and list_images(child)]
    hint = f'; folders in it that do: {choices(inner)}' if inner else ''
    raise VprError(f'{path} holds no images and no bag{hint}')


def _bag_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix in _BAG_SUFFIXES else []
    if (path / 'metadata.yaml').exists():
        return [path]
    # A recorder that was killed leaves its files, but no metadata.yaml.
    return sorted(file for file in path.iterdir() if file.suffix in ('.mcap', '.db3'))
