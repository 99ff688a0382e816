"""NumPy files from other people. Object arrays are pickles, and are read without running any."""

import pickle
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vpr_complement.core.errors import VprError

_NUMBERS = 'biuf'


class _Dtype:
    """Stands in for numpy.dtype, so that NumPy never sees a pickle's state."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.order = code, '='

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def numbers(self, data: bytes | str) -> np.ndarray:
        dtype = np.dtype(str(self.order) + str(self.code))
        if dtype.kind not in _NUMBERS:
            raise ValueError(f'an array of {dtype.name} holds no numbers')
        return np.frombuffer(_latin1(data), dtype)


class _Array:
    """Stands in for numpy.ndarray. `content` is numbers, or nested lists for an object array."""

    def __init__(self, *_: object) -> None:
        self.content: Any = []

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        if not isinstance(data, list):
            self.content = dtype.numbers(data).reshape(shape, order='F' if fortran else 'C')
            return
        items = np.empty(len(data), object)
        for index, item in enumerate(data):
            items[index] = item.content if isinstance(item, _Array) else item
        self.content = items.reshape(shape).tolist()


def _latin1(data: bytes | str, *_: object) -> bytes:
    return data.encode('latin-1') if isinstance(data, str) else data


def _scalar(dtype: _Dtype, data: bytes | str) -> Any:
    return dtype.numbers(data).item()


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {'ndarray': _Array, '_reconstruct': _Array, 'dtype': _Dtype, 'scalar': _scalar}
        if module.partition('.')[0] == 'numpy' and name in stand_ins:
            return stand_ins[name]
        if (module, name) == ('_codecs', 'encode'):
            return _latin1
        raise ValueError(f'it holds a {module}.{name}, and only arrays and lists are read')


def _holds_objects(file: BinaryIO) -> bool:
    old = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    return bool(read(file)[2].hasobject)


def read_array(path: Path) -> Any:
    """Give a .npy file's numbers, mapped, or its objects as nested lists."""
    with path.open('rb') as file:
        try:
            if _holds_objects(file):
                return _Reader(file, encoding='latin-1').load().content
            array = np.asarray(np.load(path, mmap_mode='r', allow_pickle=False))
        except Exception as error:  # A damaged pickle can fail in any way.
            raise VprError(f'{path} is not a readable .npy file: {error}') from error
    if array.dtype.kind not in _NUMBERS:
        raise VprError(f'{path} holds {array.dtype.name}, not numbers')
    return array
