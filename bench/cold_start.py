"""Building a map and localizing single frames, timed beside a script that works as hloc does."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import numpy as np

from bench.colmap_peer import RETRIEVED, ColmapPeer
from bench.data import DATA, plain_map
from bench.reference import describe_batch, vocabulary_of
from bench.verification import FEATURES, TECHNIQUES, Run, within
from vpr_complement.core.records import Frame
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.pipeline import Examiner
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.view import View


class Peer:
    """Retrieval by `dino_vlad` in eager PyTorch and faiss, then COLMAP. It keeps every frame."""

    def __init__(self, source: Source) -> None:
        self._words = vocabulary_of(plain_map('corridor').path)  # It is let off fitting these.
        self._describe(next(iter(source.frames())))  # And off loading the network.
        start = time.perf_counter()
        places = np.concatenate([self._describe(frame) for frame in source.frames()])
        self._index = faiss.IndexFlatIP(places.shape[1])
        self._index.add(places)
        self._model = ColmapPeer(source, source.stamps().tolist())
        self.seconds = time.perf_counter() - start
        """How long its map took to build."""

    def locate(self, frame: Frame) -> np.ndarray | None:
        """Give the pose of the frame's optical frame."""
        return self._model.locate(frame, self._index.search(self._describe(frame), RETRIEVED)[1][0])

    def _describe(self, frame: Frame) -> np.ndarray:
        batch = network_input(View(decode(frame.picture)))
        return describe_batch('dino_vlad', batch, self._words, 'cpu')


def measure(name: str) -> list[object]:
    """Give a set's row. Each side may use every core, but only for one frame at a time."""
    source = open_source(DATA / name / 'query')
    frames, peer = list(source.frames()), Peer(open_source(DATA / name / 'ref'))
    start = time.perf_counter()
    theirs = [peer.locate(frame) for frame in frames]
    slow = 1e3 * (time.perf_counter() - start) / len(frames)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as helper:
        start = time.perf_counter()
        built = build_map(DATA / name / 'ref', Path(scratch) / 'map', TECHNIQUES, features=FEATURES)
        building = time.perf_counter() - start
        camera = camera_of(built, '', source.calibration, source.optical_mounting)
        examiner = Examiner(built, Matcher(built), Verifier(built), camera)
        start = time.perf_counter()
        run = Run(built, source, [examiner.examine(frame, None, helper) for frame in frames])
        ours = run.errors([run.fixes([number])[0] for number in range(len(frames))])
        fast = 1e3 * (time.perf_counter() - start) / len(frames)
    errors = np.array([run.error_of(*each) for each in zip(frames, theirs, strict=True)])
    return [
        name,
        f'{peer.seconds:.0f} / {building:.0f} = {peer.seconds / building:.1f}x',
        f'{slow:.0f} / {fast:.0f} = {slow / fast:.1f}x',
        f'{within(errors).sum()} / {within(ours).sum()}',
    ]
