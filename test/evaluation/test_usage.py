"""What a run notes for its report: processor time, memory, and pictures from all over the site."""

import subprocess
import sys

import numpy as np
import psutil
import pytest
from support import line, listing

from vpr_complement.core.records import FrameRequest, Truth
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.evaluation.usage import UsageMeter

WORKER = 'for _ in range(2): input(); kept = b"x" * 50_000_000; sum(range(3_000_000)); print()'


def test_usage_is_what_psutil_finds():
    command = [sys.executable, '-u', '-c', f'{WORKER}\ninput()']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        meter, watched, seconds = UsageMeter(lambda: [worker.pid]), psutil.Process(worker.pid), []
        for _ in range(2):
            worker.stdin.write(b'\n')
            worker.stdin.flush()
            worker.stdout.readline()
            for _ in range(4):
                meter.count_frame()
            usage = meter.sample()
            seconds.append(sum(watched.cpu_times()[:2]))
        assert usage.milliseconds == pytest.approx(1e3 * (seconds[1] - seconds[0]) / 4, abs=6)
        assert usage.megabytes == pytest.approx(watched.memory_full_info().pss / 1e6, abs=5)
        worker.communicate(b'\n')
    meter.count_frame()
    assert meter.sample() is None


def test_frames_that_all_techniques_miss_are_pictured_everywhere_but_ever_more_rarely(tmp_path):
    places = line(24)
    with recording(tmp_path, Evaluator(RunInfo(1, '', 0.0, 180.0, False), places), places) as run:
        for n in range(24 * 40):
            truth = Truth(np.array([n % 24]), places.pose(n % 24))
            frame = FrameRecord(FrameRequest(n), {'a': listing((n + 9) % 24)}, truth)
            run.add(frame, lambda _: {'': b'jpeg'})
    assert sorted(RunLog(tmp_path).pictures()) == [*range(24), *range(31 * 24, 32 * 24)]
