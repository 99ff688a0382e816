"""Five plain techniques as the field's scripts run it: python -m bench.peer SET MAP OUT DEVICE.

Each method is run on its own, in batches, in eager fp32 PyTorch, and searched with faiss. It is let
off fitting a vocabulary, calibrating and fusing.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import faiss
import numpy as np

from bench.data import PLAIN_POOL
from bench.reference import describe_batch, vocabulary_of
from vpr_complement.core.files import natural_order
from vpr_complement.core.parallel import cores
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.registry import TECHNIQUES
from vpr_complement.techniques.view import View

_BATCH = {'cpu': 4, 'cuda': 32}
"""Four is VPR-methods-evaluation's default. On a CPU, larger batches are slower."""


def describe(folder: Path, technique: str, words: np.ndarray, device: str) -> np.ndarray:
    """Describe a folder's images."""
    files = sorted((f for f in folder.iterdir() if f.suffix != '.csv'), key=natural_order)

    def view(file: Path) -> View:
        return View(cv2.imread(str(file), cv2.IMREAD_ANYCOLOR))

    def batch(start: int) -> np.ndarray:
        chosen = files[start : start + _BATCH[device]]
        return np.concatenate([network_input(view(file)) for file in chosen])

    with ThreadPoolExecutor(cores()) as loaders:
        if not (method := TECHNIQUES[technique]()).networks:
            return np.array(list(loaders.map(lambda file: method.describe(view(file)), files)))
        starts = range(0, len(files), _BATCH[device])
        batches = map(batch, starts) if device == 'cpu' else loaders.map(batch, starts)
        return np.concatenate([describe_batch(technique, b, words, device) for b in batches])


def main(data: str, place_map: str, out: str, device: str) -> None:
    """Save each technique's best place for each query."""
    best, words = {}, vocabulary_of(Path(place_map))
    for technique in PLAIN_POOL:
        places, queries = (
            describe(Path(data, part), technique, words, device) for part in ('ref', 'query')
        )
        index = faiss.IndexFlatIP(places.shape[1])
        index.add(places)
        best[technique] = index.search(queries, 20)[1][:, 0]
    np.savez(out, **best)


if __name__ == '__main__':
    main(*sys.argv[1:])
