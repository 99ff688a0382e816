"""The files that belong to one technique of a map."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

_ARRAYS = 'probe descriptors mean terms signs ninth_bits sketches step words best likeness'


def technique_files(root: Path, name: str, record: dict[str, Any]) -> Iterator[Path]:
    """List every file that a technique with this record may have."""
    arrays = *_ARRAYS.split(), *(f'fitted_{key}' for key in record['fitted'])
    yield from (root / 'techniques' / name / f'{array}.npy' for array in arrays)
    yield root / 'techniques' / name / 'checksums.json'
    for network in record['networks']:
        yield from (root / 'networks' / f'{network}{end}' for end in ('.onnx', '.gpu.onnx'))
