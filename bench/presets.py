"""The presets on every image set: what they find, what they cost, and what 8 bits lose."""

import math
import time

import numpy as np

from bench.data import PLAIN_POOL, images, print_table
from bench.drives import SETS, localize, matched, stored_map, verifiers
from vpr_complement.core.parallel import in_parallel
from vpr_complement.evaluation.poses import is_right
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.record import Loader
from vpr_complement.techniques.registry import PRESETS
from vpr_complement.techniques.view import View

_SETS = [name for name, radius in SETS.items() if radius]
_WITH_FEATURES = 'gardens_night', 'london'
"""The other sets' images are too small for a default map to hold local features."""
_POOLS = PRESETS | {','.join(PLAIN_POOL): PLAIN_POOL}
_HEADS, _DARK = 'default', 0.1
_MOST_IMAGES = 600
"""8 bits are compared with fp32 on this many places and queries of each set."""


def _mapped_with(preset: str) -> str:
    """Name the preset whose map has this one's techniques."""
    return _HEADS if set(_POOLS[preset]) <= set(PRESETS[_HEADS]) else preset


def recalls(preset: str, name: str) -> list[list[object]]:
    """Drive a set as `vpr evaluate` does. London also gets a row for each half of its queries."""
    drive = matched(name, name, _mapped_with(preset))
    verify = verifiers(name, _mapped_with(preset)) if name in _WITH_FEATURES else ()
    result = localize(drive, PRESETS[preset], teach=True, verify=verify)
    singles = [localize(drive, [each], teach=True).selected for each in PRESETS[preset]]
    parts = {name: np.ones(len(drive.stamps), bool)}
    if name == 'london':
        east = np.array([truth.pose.x for truth in drive.data.truths])
        parts |= {'london, west': east < np.median(east), 'london, east': east >= np.median(east)}
    return [
        [
            *(preset, part, max(each[mask].mean() for each in singles)),
            *(flags[mask].mean() for flags in (result.selected, result.tracked, result.posed)),
            f'{(result.posed & ~result.right)[mask].sum()} of {result.posed[mask].sum()}',
        ]
        for part, mask in parts.items()
    ]


def truth_floor(name: str = 'london', inliers: int = 100) -> None:
    """Judge the set's own poses, on pairs of images that were surely taken from one spot."""
    drive, wrong = matched(name, name), []
    data = drive.data
    for number, verify in enumerate(verifiers(name, 'default')):
        found = verify(np.argsort(-data.matrices['dino_last'][1, number])[:3].tolist())
        if found.same_spot and found.overlaps[0][1] >= inliers:
            pose = data.places.pose(found.overlaps[0][0])
            turned = pose._replace(yaw=pose.yaw + found.turn)
            wrong.append(not is_right(turned, data.truths[number].pose, data.radius))
    print(f'Of {len(wrong)} pairs with {inliers} inliers or more, {sum(wrong)} count as wrong.\n')


def cost(pool: str, name: str = 'corridor') -> list[object]:
    """Give the bytes a place, and one core's milliseconds to describe a frame and search."""
    place_map, frames = stored_map(name, _mapped_with(pool)), images(name, 'query')
    matcher, start = Matcher(place_map, _POOLS[pool]), time.thread_time()
    for frame in frames:
        matcher.match(frame)
    milliseconds = 1000 * (time.thread_time() - start) / len(frames)
    size = sum(place_map.records[each].descriptor_bytes for each in matcher.names)
    return [pool, f'{size:,}', f'{milliseconds:.0f}']


def hits_by_precision(name: str) -> np.ndarray:
    """Mark the hits by light, precision, technique and query. Both precisions share their heads."""
    place_map, truths = (
        stored_map(name, _HEADS),
        matched(name, name, _HEADS).data.truths[:_MOST_IMAGES],
    )
    loaded = Loader(place_map.path).techniques(place_map.records)
    quick = [each for each in loaded.values() if each.networks]
    # Techniques with one backbone then share its session, and so its work on a frame.
    sessions = {each.chain: each.in_fp32().stages for each in quick}
    techniques = quick + [each.running_on(sessions[each.chain]) for each in quick]

    def describe(image: np.ndarray) -> list[np.ndarray]:
        view = View(image)
        return [each.descriptor(view) for each in techniques]

    def described(pictures: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(np.array, zip(*in_parallel(describe, pictures), strict=True)))

    places, hits = described(images(name, 'ref')[:_MOST_IMAGES]), []
    for gain in (1, _DARK):
        lit = [np.rint(gain * each).astype('u1') for each in images(name, 'query')[:_MOST_IMAGES]]
        for stored, queries in zip(places, described(lit), strict=True):
            best = (queries @ stored.T).argmax(axis=1)
            hits.append([place in truth.places for place, truth in zip(best, truths, strict=True)])
    return np.reshape(hits, (2, 2, len(quick), -1))


def eight_bits(names: tuple[str, ...] = ('corridor', 'gardens_night', 'sped_small')) -> None:
    """Compare raw Recall@1 in 8 bits and in fp32, on several sets' queries pooled."""
    hits = np.concatenate([hits_by_precision(name) for name in names], axis=-1).astype(int)
    networks = [
        name for name, each in stored_map(names[0], _HEADS).records.items() if each.networks
    ]
    rows = []
    for light, (quick, exact) in zip(('as taken', 'a tenth'), hits, strict=True):
        for name, ours, theirs in zip(networks, quick, exact, strict=True):
            loss = 100 * (theirs - ours)
            margin = 1.96 * loss.std() / math.sqrt(len(loss))
            rows.append(
                [name, light, theirs.mean(), ours.mean(), f'{loss.mean():.1f} ± {margin:.1f}']
            )
    print_table(['Technique', 'Brightness', 'fp32', '8 bits', 'Points lost, 95% interval'], rows)


def main() -> None:
    """Print the tables."""
    header = ['Preset', 'Set', 'Best single', 'Selector', 'Tracked', 'With a pose', 'Wrong']
    print_table(header, [row for each in PRESETS for name in _SETS for row in recalls(each, name)])
    truth_floor()
    print_table(['Pool', 'Bytes a place', 'ms a frame'], list(map(cost, _POOLS)))
    eight_bits()
