"""NumPy files from other people. Object arrays are pickles, and are read without running any."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.pickles import NUMBERS, read_pickle


def _holds_objects(file: BinaryIO) -> bool:
    old = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    return bool(read(file)[2].hasobject)


def read_array(path: Path) -> Any:
    """Give a .npy file's numbers, mapped, or its objects as nested lists."""
    with path.open('rb') as file:
        try:
            if _holds_objects(file):
                return read_pickle(file).content
            array = np.asarray(np.load(path, mmap_mode='r', allow_pickle=False))
        except Exception as error:  # A damaged pickle can fail in any way.
            raise VprError(f'{path} is not a readable .npy file: {error}') from error
    if array.dtype.kind not in NUMBERS:
        raise VprError(f'{path} holds {array.dtype.name}, not numbers')
    return array
