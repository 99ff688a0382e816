"""The tensors of a .caffemodel, read with protobuf alone."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = descriptor_pb2.FieldDescriptorProto
_BYTES, _NUMBER = _FIELD.TYPE_BYTES, _FIELD.TYPE_INT64
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    'Shape': {'dim': (1, _NUMBER)},
    'Blob': {
        **{name: (n, _NUMBER) for n, name in enumerate(['num', 'channels', 'height', 'width'], 1)},
        'data': (5, _BYTES),  # Packed floats.
        'shape': (7, 'Shape'),
    },
    'OldLayer': {'name': (4, _BYTES), 'blobs': (6, 'Blob')},
    'Layer': {'name': (1, _BYTES), 'blobs': (7, 'Blob')},
    'Net': {'layers': (2, 'OldLayer'), 'layer': (100, 'Layer')},
}
"""The few fields of caffe.proto that hold weights, by number. All are read as repeated."""


@cache
def _net_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name='weights.proto')
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            typed = {'type_name': kind} if isinstance(kind, str) else {'type': kind}
            described.field.add(name=name, number=number, label=_FIELD.LABEL_REPEATED, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName('Net'))


def read_caffemodel(path: Path) -> dict[str, np.ndarray]:
    """Give each layer's tensors as LAYER.weight and LAYER.bias."""
    net, tensors = _net_class().FromString(path.read_bytes()), {}
    for layer in (*net.layers, *net.layer):
        for role, blob in zip(('weight', 'bias'), layer.blobs, strict=False):
            old_shape = [*blob.num, *blob.channels, *blob.height, *blob.width]
            values = np.frombuffer(b''.join(blob.data), '<f4')
            shape = list(blob.shape[0].dim) if blob.shape else old_shape
            tensors[f'{layer.name[0].decode()}.{role}'] = values.reshape(shape)
    return tensors
