"""Work out what kind of recording a path holds."""

import logging
from collections.abc import Sequence
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.sources.bags.files import BAG_SUFFIXES, bag_files
from vpr_complement.sources.folders.euroc import Euroc
from vpr_complement.sources.folders.folder import Folder, find_pose_file, list_images
from vpr_complement.sources.folders.kitti import Kitti
from vpr_complement.sources.folders.tum_rgbd import TumRgbd
from vpr_complement.sources.robotcar.traversal import RobotCar, find_traversal
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.pose_file import lists_images


def open_source(
    path: Path,
    options: SourceOptions | None = None,
    origin: Geodetic | None = None,
    *,
    lenient: bool = False,
    read_truth: bool = True,
) -> Source:
    """Open a folder of images, a sequence of a public data set, or a bag.

    With `lenient`, a bag opens even if it has no camera or several, and its faults are not logged.
    Without `read_truth`, the truth stays empty, so nothing that is wrong with it can matter.
    """
    options = options or SourceOptions()
    if not path.exists():
        raise VprError(f'{path} does not exist')
    if files := bag_files(path):
        from vpr_complement.sources.bags.bag import Bag  # Slow to import.
        from vpr_complement.sources.bags.lenient import LenientBag

        bag = (LenientBag if lenient else Bag)(path, files, options, origin, read_truth)
        for fault in [] if lenient else bag.faults:
            logging.getLogger(__name__).warning('vpr: %s', fault)
        return bag
    if not path.is_dir():
        raise VprError(f'{path} is neither a folder of images nor a bag ({choices(BAG_SUFFIXES)})')
    if options.truth_topic or options.base_frame:
        raise VprError(f'{path} is a folder of images, which has no truth topics or TF')
    if not find_pose_file(path) and (traversal := find_traversal(path)):
        return RobotCar(*traversal, options, origin, read_truth)
    if options.camera_models:
        raise VprError(f'{path} is no RobotCar traversal, so it takes no --camera-models')
    # A table of the folder's images wins over a data set's layout.
    listed = find_pose_file(path) or (options.truth_file and lists_images(options.truth_file))
    if not listed:
        for layout in (Euroc, Kitti, TumRgbd):
            if found := layout.find(path):
                return layout(path, *found, options, origin, read_truth)
    if listed or list_images(path):
        if options.image_topic:
            raise VprError(f'{path} is a folder of images, which has no topics to choose from')
        return Folder(path, options, origin, read_truth)
    inner = [child for child in path.iterdir() if child.is_dir() and list_images(child)]
    hint = f'; folders in it that do: {choices(inner)}' if inner else ''
    raise VprError(f'{path} holds no images and no bag{hint}')


def open_sources(
    paths: Sequence[Path], options: SourceOptions, origin: Geodetic | None = None
) -> list[Source]:
    """Open recordings whose poses are to be compared, about this origin or the first one's."""
    if options.truth and len(paths) > 1:
        raise VprError('--truth is the truth of one recording, and several were given')
    first = open_source(paths[0], options, origin)
    return [first, *(open_beside(first, path, options) for path in paths[1:])]


def open_beside(first: Source, path: Path, options: SourceOptions) -> Source:
    """Open a recording, refusing one whose poses cannot be compared with another's."""
    source = open_source(path, options, first.local.origin)
    frames = {first.frame_id, source.frame_id} - {None}
    if len(frames) > 1 or (source.local.geodetic and not first.local.geodetic):
        raise VprError(f'the poses of {path} and of {first.path} are in different frames')
    if (
        (first.odometry_frame or source.odometry_frame)
        and not options.truth_frame
        and path != first.path
    ):
        raise VprError(
            f'the poses of {path} or of {first.path} are odometry, which starts anew each run; '
            'if they do share their origin, give --truth-frame map'
        )
    return source
