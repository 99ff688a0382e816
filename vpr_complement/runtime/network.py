"""The networks that techniques run: what they are made of, and what they take."""

from dataclasses import dataclass

from vpr_complement.runtime.weights import Weights

SIDE = 224


@dataclass(frozen=True)
class Network:
    """One stage of a model. Techniques whose chains start alike share those stages' work."""

    name: str
    weights: Weights
    builder: str | None = None
    """As `module:function`, what makes a PyTorch module of the weights, unless they are one."""
    input_shape: tuple[int, ...] = (1, 3, SIDE, SIDE)
    quantise: bool = True
    """Whether 8 bits are worth trying."""
    half: bool = False
    """Whether it is known to suit fp16 and batches, so that a GPU may use those."""
    stride: int = 0
    """If it is set, the input may have any height and width that are multiples of this."""
    outputs: int = 1
    """How many of the module's outputs are wanted."""

    @property
    def file_name(self) -> str:
        """The name of its file in a map, which includes a hash unless its weights are pinned."""
        return self.name if self.weights.pinned else f'{self.name}_{self.weights.key[:12]}'
