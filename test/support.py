"""What several test modules use."""

import contextlib
import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from vpr_complement.cli.main import main
from vpr_complement.core.records import Hypothesis, Pose
from vpr_complement.geometry.places import Places

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get('VPR_DATA', ROOT.parent / 'shared' / 'data'))


def needs(present, what):
    """Skip for want of something, except in CI, which must have it."""
    if not present:
        (pytest.fail if os.environ.get('CI') else pytest.skip)(f'needs {what}')


def _run(words):
    out, err = io.StringIO(), io.StringIO()
    handler = signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    signal.signal(signal.SIGTERM, handler)
    return status, out.getvalue(), err.getvalue()


def vpr(*words):
    """Run a command that must succeed, and give what it printed."""
    status, out, err = _run(words)
    assert status == 0, err
    return out


def refusal(*words):
    """Run a command that must fail with one line, and give that line."""
    status, _, err = _run(words)
    assert status == 2
    assert len(err.splitlines()) == 1, err
    return err


def start_vpr(*words, **options):
    command = [sys.executable, '-m', 'vpr_complement', *map(str, words)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def until(condition, step=lambda: time.sleep(0.02), patience=60):
    """Wait for something that must happen. The patience only keeps a failure from hanging."""
    give_up = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < give_up, 'it never happened'
        step()
    return result


def summary(run):
    return json.loads((Path(run) / 'summary.json').read_text())


def figures(run):
    """Give a summary without what differs from one run of the same frames to the next."""
    return {
        key: value for key, value in summary(run).items() if key not in ('source', 'latency_ms')
    }


def files(path):
    return {
        str(file.relative_to(path)): file.read_bytes() for file in path.rglob('*') if file.is_file()
    }


def read_csv(path):
    with path.open(newline='', encoding='utf-8') as file:
        return list(csv.DictReader(file))


def line(count, spacing=1.0):
    """Give places along a straight road."""
    return Places.from_poses([Pose(spacing * x, 0.0, 0.0, 0.0) for x in range(count)])


def listing(*places):
    """Give a hypothesis that is sure of its first place."""
    scores = np.array([8.0, *np.linspace(2.5, 2, len(places))][: len(places)], np.float32)
    return Hypothesis(np.array(places, np.uint32), scores, scores)


def noisy_scores(random, places, right, strength):
    """Give a row of normal scores with the right place, if any, raised."""
    scores = random.standard_normal(places).astype(np.float32)
    if right is not None:
        scores[right] += strength
    return scores
