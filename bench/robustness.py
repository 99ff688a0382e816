"""A long standstill, and a change of conditions that ruins the selected techniques."""

import numpy as np

from bench.data import CACHE, RADII, images, plain_map, print_table, scored
from bench.protocol import answers, arrange, calibrated, each_run, hits, selector_for
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import Match, Similarities
from vpr_complement.maps.matcher import Matcher

RUNS = 10
_PARKED_AT, _REPEATS, _FOLLOWING = 20, 200, 400
_SENSOR_NOISE = 3.0
_CHANGE_AT, _WATCHED = 200, 200


def parked_matches(name: str) -> list[list[dict[str, Match]]]:
    """Give, for each run, the matches of its noisy repeats."""
    data, file = scored(name), CACHE / f'{name}_parked.npz'
    if not file.exists():
        pictures, matcher, matched = images(name, 'query'), Matcher(plain_map(name)), []
        for seed in range(RUNS):
            random, picture = (
                np.random.default_rng(seed),
                pictures[arrange(data, seed)[1][_PARKED_AT - 1]],
            )
            noisy = (
                picture + random.normal(0, _SENSOR_NOISE, picture.shape) for _ in range(_REPEATS)
            )
            matched += in_parallel(
                matcher.match, (each.clip(0, 255).astype('u1') for each in noisy)
            )
        np.savez(file, **{t: np.array([m[t].similarities for m in matched]) for t in data.matrices})
    stored = dict(np.load(file))
    frames = [
        {t: Match(Similarities(*rows[n])) for t, rows in stored.items()}
        for n in range(RUNS * _REPEATS)
    ]
    return [frames[start : start + _REPEATS] for start in range(0, len(frames), _REPEATS)]


def standstill(name: str) -> list[object]:
    """Compare the frames after 200 noisy repeats of one with the same frames after none."""
    recalls = []
    for seed, parked in enumerate(parked_matches(name)):
        data = scored(name)
        order = arrange(data, seed)[1][: _PARKED_AT + _FOLLOWING]
        moving, truths = list(map(data.matches, order)), [data.truths[q] for q in order]
        row = []
        for repeats in ([], parked):
            frames = calibrated(moving[:_PARKED_AT] + repeats + moving[_PARKED_AT:])
            told = (
                truths[:_PARKED_AT] + [truths[_PARKED_AT - 1]] * len(repeats) + truths[_PARKED_AT:]
            )
            for truth in (told, None):
                after = answers(selector_for(data), frames, truth)[_PARKED_AT + len(repeats) :]
                row.append(hits([answer.place for answer in after], truths[_PARKED_AT:]).mean())
        recalls.append(row)
    plain, plain_alone, stood, stood_alone = np.mean(recalls, axis=0).tolist()
    return [name, plain, stood, plain_alone, stood_alone]


def frames_to_move(name: str, seed: int, with_truth: bool) -> tuple[int, int]:
    """Ruin the selected techniques. Count frames until one is dropped, and until all are."""
    data, order = arrange(scored(name), seed)
    order, random = np.resize(order, _CHANGE_AT + _WATCHED), np.random.default_rng(seed)
    matches, truths = list(map(data.matches, order)), [data.truths[q] for q in order]
    told = truths if with_truth else None
    ruined = answers(selector_for(data), calibrated(matches[:_CHANGE_AT]), told)[
        -1
    ].selection.techniques
    for frame in matches[_CHANGE_AT:]:
        for technique in ruined:
            shuffle = random.permutation(len(data.places))
            frame[technique] = Match(
                Similarities(*(each[shuffle] for each in frame[technique].similarities))
            )
    after = answers(selector_for(data), calibrated(matches), told)[_CHANGE_AT:]
    kept = [len(set(ruined) & set(answer.selection.techniques)) for answer in after] + [0]
    return next(n for n, count in enumerate(kept) if count < len(ruined)), kept.index(0)


def main() -> None:
    """Print the tables."""
    rows = []
    for name in ('published/sped', 'published/corridor', 'corridor', 'gardens_small', 'sped_small'):
        scored(name)
        waits = [
            each_run(frames_to_move, [(name, seed, told) for seed in range(RUNS)])
            for told in (True, False)
        ]
        columns = np.hstack(waits).T
        rows.append([name, *(f'{each.mean():.0f} ({each.max()})' for each in columns)])
    print_table(['Mean (worst)', 'Moves', 'Both gone', 'Without truth: moves', 'Both gone'], rows)
    header = [
        'Set',
        'Selector',
        'After a standstill',
        'Without truth',
        'After a standstill, without truth',
    ]
    print_table(header, each_run(standstill, [(name,) for name in RADII if parked_matches(name)]))
