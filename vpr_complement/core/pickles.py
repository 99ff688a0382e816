"""Other people's pickles, read without running or building anything that they name."""

import pickle
from typing import Any, BinaryIO

import numpy as np

NUMBERS = 'biuf'
"""NumPy's kinds of type that hold numbers."""


class _Dtype:
    """Stands in for numpy.dtype, so that NumPy never sees a pickle's state."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.order = code, '='

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def numbers(self, data: bytes | str) -> np.ndarray:
        dtype = np.dtype(str(self.order) + str(self.code))
        if dtype.kind not in NUMBERS:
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


class _Record(dict[Any, Any]):
    """Stands in for any other object: its items and its attributes, as one dictionary."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.update(state if isinstance(state, dict) else {})


class _Reader(pickle.Unpickler):
    records = False

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {'ndarray': _Array, '_reconstruct': _Array, 'dtype': _Dtype, 'scalar': _scalar}
        if module.partition('.')[0] == 'numpy' and name in stand_ins:
            return stand_ins[name]
        if (module, name) == ('_codecs', 'encode'):
            return _latin1
        if self.records:
            return _Record
        raise ValueError(f'it holds a {module}.{name}, and only arrays and lists are read')


def read_pickle(file: BinaryIO, *, records: bool = False) -> Any:
    """Read lists, dictionaries, numbers and arrays, whose values are their `content`.

    With `records`, any other object becomes a dictionary; without, it is refused.
    """
    reader = _Reader(file, encoding='latin-1')
    reader.records = records
    return reader.load()
