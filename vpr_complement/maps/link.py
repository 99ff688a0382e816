"""A symbolic link to the map in use. Nodes that were given the link follow it when it changes."""

import os
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import SCRATCH
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.matcher import Matcher


def previous(link: Path) -> Path:
    """Say where the link to the map before is."""
    return link.with_name(f'{link.name}.previous')


def related_ids(place_map: Map, link: Path) -> list[int]:
    """List the maps whose selection files suit this one: its forebears, and the one it replaced."""
    before = [Map(previous(link))] if (previous(link) / MANIFEST).is_file() else []
    return [each for one in (place_map, *before) for each in one.lineage]


def swap(link: Path, target: Path) -> Map:
    """Point the link at a map, once that has proved able to stand in for the one in use."""
    new = Map(target.resolve())
    for path in (link, previous(link)):
        if path.exists() and not path.is_symlink():
            raise VprError(f'{path} is no link; choose a new name for one, and launch with it')
    Matcher(new)
    if link.exists():
        old = Map(link.resolve())
        if old.lineage[0] != new.lineage[0]:
            raise VprError(f'{target} and {old.path} were not renewed from the same map')
        if lacking := set(old.records) - set(new.records):
            raise VprError(f'{target} lacks {choices(lacking)}, which running nodes may use')
        if old.path != new.path:
            _point(previous(link), old.path)
    _point(link, new.path)
    return new


def _point(link: Path, target: Path) -> None:
    scratch = link.with_name(f'{SCRATCH}.{link.name}')
    scratch.unlink(missing_ok=True)
    scratch.symlink_to(os.path.relpath(target, link.parent.resolve()))
    scratch.replace(link)
