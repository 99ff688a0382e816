"""Changing the map that a robot's link leads to."""

import os
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import SCRATCH
from vpr_complement.evaluation.overlap_check import check_overlap
from vpr_complement.evaluation.truth_check import CAUSES
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.link import previous
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher


def swap(link: Path, target: Path | None) -> Map:
    """Point the link at a map, once that has proved able to stand in for the one in use.

    With no target, go back to the map before.
    """
    if target is None and not previous(link).exists():
        raise VprError(f'{link} has no map before this one')
    target = target or previous(link)
    new = Map(target.resolve())
    for path in (link, previous(link)):
        if path.exists() and not path.is_symlink():
            raise VprError(f'{path} is no link; choose a new name for one, and launch with it')
    Matcher(new).verify()
    if new.manifest.features:
        Verifier(new, thorough=True)
    if new.ancestors and not new.manifest.truth_checked:
        _check_renewal(new)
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


def _check_renewal(place_map: Map) -> None:
    """Compare a renewed map's later images with its first ones, as `vpr renew` does beforehand."""
    owners = place_map.appearances.astype(int)
    # The rows from the first recording come first, in rising order of place.
    first = int(np.argmax(np.diff(owners, append=-1) <= 0)) + 1
    check, _ = check_overlap(place_map, first, ((0, row) for row in range(first, len(owners))))
    if check.wrong:
        raise VprError(f'{place_map.path} was renewed on wrong truth: {CAUSES}')
