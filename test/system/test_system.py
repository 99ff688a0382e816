"""The synthetic site beside the real AMCL, lifecycle manager and EKF. Run with -s for figures."""

import cmath
import math
import os
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.maps.map import Map
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.floor_plan import EAST_TWIN, WEST_TWIN
from vpr_complement.sources.synthetic.light import DAY, DUSK, FOG, GLARE, LAMPS
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING

PREFIXES = [Path(each) for each in os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)]
PROGRAMS = (
    'nav2_amcl/amcl',
    'nav2_map_server/map_server',
    'nav2_lifecycle_manager/lifecycle_manager',
    'robot_localization/ekf_node',
)
INSTALLED = all(any((at / 'lib' / name).exists() for at in PREFIXES) for name in PROGRAMS)
if not (INSTALLED and shutil.which('ros2')):
    pytest.skip('needs ros2 launch, Nav2 and robot_localization', allow_module_level=True)

from simulator import RATE, launched  # noqa: E402 (It needs tf2_msgs.)

pytestmark = pytest.mark.graph

LIGHTS = DAY, GLARE, FOG, DUSK, LAMPS
DEADLINE = 'vpr_deadline:=8.0'
"""Enough for a busy machine. A frame that comes before the nodes are up is waited for as long."""
LAP = (
    *(15 + 24j, *WEST_TWIN[2::-1], *EAST_TWIN, 39 + 24j, 39 + 12j, 12 + 12j, 12 + 0j),
    *(21 + 0j, 21 + 6j, 39 + 6j, 39 + 24j),
)
"""A round of the site that passes through both twins, partly against the mapped direction."""


def beside_amcl(place_map, folder, truth):
    words = [Path(__file__).with_name('beside_amcl.launch.py'), f'vpr_map:={place_map}']
    words += [f'map:={place_map.with_name("site.yaml")}', DEADLINE]
    return launched(words, folder / 'launch.log', truth, laser=True)


def is_right(robot):
    metres, degrees = robot.error
    return metres <= 0.3 and degrees <= 10


def boot(robot, *followers):
    """Stand still until TF has the robot, which nobody asks for. Give up after five seconds."""
    robot.boot('navigator', *followers)
    for _ in range(5 * RATE):
        robot.stand()
        if robot.answer['fix'] and robot.answer['fix']['accepted']:
            # From here on it is a matter of the programs' starting up, which takes real time.
            robot.until(lambda: robot.correction, robot.stand)
            return


def mapped_stretch(random):
    """Draw 3 m of a mapped corridor outside the twins, up to 0.5 m beside the mapped line."""
    legs = [leg for name in MAPPING for leg in pairwise(DRIVES[name].waypoints)]
    legs = [leg for leg in legs if not {*leg} <= {*WEST_TWIN} and not {*leg} <= {*EAST_TWIN}]
    lengths = np.array([abs(end - start) - 5 for start, end in legs])
    start, end = legs[index := random.choice(len(legs), p=lengths / lengths.sum())]
    ahead = cmath.rect(1, cmath.phase(end - start))
    first = start + ahead * (1 + random.uniform(0, lengths[index]))
    light = LIGHTS[random.integers(len(LIGHTS))]
    return Drive((first, first + 3 * ahead), offset=random.uniform(-0.5, 0.5), lights=[light])


def mapped_spot(random):
    """Draw a pose at the start of such a stretch, turned by up to 20 degrees, and its light."""
    sample = mapped_stretch(random).samples()[0]
    yaw = wrap(sample.truth.yaw + math.radians(random.uniform(-20, 20)))
    return sample.truth._replace(yaw=yaw), sample.light


def test_amcl_has_its_pose_at_boot_with_no_driving_and_no_call(site_map, size, tmp_path):
    random, right = np.random.default_rng(1), []
    for _ in range(math.ceil(20 * size)):
        truth, light = mapped_spot(random)
        with beside_amcl(site_map(), tmp_path, truth) as robot:
            robot.light = light
            boot(robot)
            right.append(is_right(robot))
            print(f'boot {robot}')
    print(f'right in {sum(right)} of {len(right)} boots')
    assert right.count(False) <= 1  # A shorter run is the start of the run of 20.


def test_a_robot_that_faces_an_unmapped_way_at_boot_gets_no_wrong_pose(site_map, size, tmp_path):
    """It is carried from spot to spot for as long as AMCL has no pose."""
    random, spots = np.random.default_rng(3), 0
    with beside_amcl(site_map(), tmp_path, Pose(16, 0, 0, math.pi)) as robot:
        robot.boot('navigator')
        while spots < 20 * size and not robot.initial_poses:
            robot.truth, robot.light = mapped_spot(random)
            robot.turn_round_by_hand(1)
            for _ in range(2 * RATE):
                robot.stand()
            spots += 1
        if robot.initial_poses:
            robot.until(lambda: robot.correction, robot.stand)
        print(f'{robot.initial_poses} initial poses at {spots} spots; {robot}')
        assert is_right(robot) or not robot.initial_poses


def kidnap(robot, kind, random):
    """Carry the robot off, and say whether TF has it again soon enough after it is put down."""
    if kind == 'driving':
        frames = robot.drive(mapped_stretch(random))
    else:
        frames = (robot.stand() for _ in range(5 * RATE))
        if kind == 'standing':
            robot.truth, robot.light = mapped_spot(random)
        else:  # It faces a way that is not mapped, and is turned back.
            robot.turn_round()
            for _ in range(RATE):
                robot.stand()
            robot.turn_round_by_hand({'turned': 1, 'turned slowly': 3 * RATE}[kind])
    stamp, driven = robot.stamp, robot.driven
    for _ in frames:
        if is_right(robot):
            break
    seconds, metres = (robot.stamp - stamp) / SECOND, robot.driven - driven
    print(f'{kind}: {seconds:.1f} s and {metres:.1f} m later, {robot}')
    return is_right(robot) and (metres <= 1 if kind == 'driving' else seconds <= 2)


def test_kidnaps_are_recovered_within_a_metre_or_two_seconds(site_map, size, tmp_path):
    random, recovered = np.random.default_rng(2), []
    kinds = ['standing', 'turned', 'driving', 'standing', 'driving']
    kinds += ['standing', 'turned slowly', 'driving', 'standing', 'driving']
    with beside_amcl(site_map(), tmp_path, Pose(20, 0, 0, 0)) as robot:
        boot(robot)
        for kind in (2 * kinds)[: math.ceil(20 * size)]:
            for _ in range(RATE):
                robot.stand()
            recovered.append(kidnap(robot, kind, random))
    print(f'recovered {sum(recovered)} of {len(recovered)} kidnaps')
    assert recovered.count(False) <= 1


@pytest.mark.parametrize('both_twins', [True, False])
def test_a_healthy_amcl_is_never_overruled(site_map, size, tmp_path, both_twins):
    """With one twin unmapped, the camera is sure, and wrong, all the way through it."""
    place_map, errors, mapped = site_map(both_twins), [], []
    places = Map(place_map).places
    drive = Drive((20 + 24j, *LAP * 6), speed=2.0, offset=0.3 - 0.6 * both_twins, lights=LIGHTS * 4)
    with beside_amcl(place_map, tmp_path, drive.samples()[0].truth) as robot:
        boot(robot)
        assert is_right(robot)
        first_poses = robot.initial_poses
        for _ in robot.drive(drive):
            assert robot.initial_poses == first_poses, f'{errors[-5:]}; now {robot}'
            errors.append(robot.error[0])
            mapped.append(len(places.near(FRONT.pose(robot.truth), 1, HEADING_TOLERANCE)) > 0)
            if len(errors) % 500 == 0:
                print(f'{len(errors) * drive.speed / RATE:.0f} m: {robot}')
            if len(errors) >= 1000 * size * RATE / drive.speed:
                break
    print(
        f'{len(errors) * drive.speed / RATE:.0f} m, {1 - np.mean(mapped):.0%} off the map or '
        f'against it; AMCL was out by {np.median(errors):.2f} m, and {max(errors):.2f} m at most'
    )
    assert np.mean(mapped) <= 2 / 3


@pytest.mark.parametrize('owner', ['ekf', 'navigator'])
def test_without_a_laser_tf_is_within_ten_centimetres(site_map, size, tmp_path, owner):
    words = {'ekf': ['ekf.launch.py'], 'navigator': ['robot.launch.py', 'publish_tf:=true']}[owner]
    words = ['vpr_complement', *words, f'map:={site_map()}', DEADLINE]
    drive, errors = replace(DRIVES['map_1'], offset=0.3, lights=LIGHTS, seed=7), []
    with launched(words, tmp_path / 'launch.log', drive.samples()[0].truth, laser=False) as robot:
        boot(robot, *['ekf_filter_node_map'] * (owner == 'ekf'))
        for _ in robot.drive(drive):
            errors.append(robot.error[0])
            if robot.driven > 150 * size:
                break
        driven, recovered = robot.driven, kidnap(robot, 'standing', np.random.default_rng(4))
    median, high = np.percentile(errors, [50, 95])
    print(f'{driven:.0f} m: median {median:.3f} m, 95th percentile {high:.3f} m')
    assert median <= 0.1
    assert recovered
