"""The system test needs Nav2 and robot_localization, and is left out where they are absent.

VPR_SYSTEM_SIZE is the share of the full test to run, VPR_SYSTEM_MAP_OPTIONS is given to vpr map,
and VPR_SYSTEM_MAPS is a folder in which the maps are kept from one run to the next.
"""

import os
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from support import vpr

from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.floor_plan import EAST_TWIN
from vpr_complement.sources.synthetic.laser import write_occupancy_grid
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site


@pytest.fixture(scope='session')
def size():
    return float(os.environ.get('VPR_SYSTEM_SIZE', '0.2'))


@pytest.fixture(scope='session')
def site_map(tmp_path_factory):
    """Give a function that maps the site, with both twin corridors or only the west one.

    The map's folder has Nav2's map of the whole site beside it, as site.yaml.
    """
    root = Path(os.environ.get('VPR_SYSTEM_MAPS') or tmp_path_factory.mktemp('site'))
    root.mkdir(exist_ok=True)
    write_occupancy_grid(root / 'site.yaml')
    options = shlex.split(os.environ.get('VPR_SYSTEM_MAP_OPTIONS', '--techniques hog,relief'))

    @cache
    def record(drive):
        bag = tmp_path_factory.mktemp('bags') / f'map_{drive.seed + 1}'
        write_bag(bag, Site(), drive, [FRONT])
        return bag

    def build(both_twins=True):
        out = root / ('whole' if both_twins else 'one_twin')
        *others, last = (DRIVES[name] for name in MAPPING)
        if not both_twins:
            last = replace(last, waypoints=last.waypoints[: 1 - len(EAST_TWIN)])
        if not out.exists():
            vpr('map', *map(record, [*others, last]), '--out', out, *options)
        return out

    return build
