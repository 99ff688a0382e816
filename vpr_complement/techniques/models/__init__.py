"""The networks in PyTorch. They are imported only to build a map, since a robot has no PyTorch."""


def builder(name: str) -> str:
    """Turn `file.function` in this package into the full name that a `Network` takes."""
    return f'{__name__}.{name.replace(".", ":")}'
