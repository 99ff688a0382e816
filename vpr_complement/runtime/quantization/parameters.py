"""The constants of quantization."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QuantizationParameters:
    """How a network is turned into 8 bits, and when the result is good enough."""

    min_correlation: float = 0.985
    """Of distances with fp32's. At 0.96, plain 8-bit ResNet-50 loses recall on Nordland."""
    fp32_shares: tuple[float, ...] = (0, 1 / 6)
    """Shares of the layers to try leaving in fp32. The first layers cause most of the error."""
    images: int = 16
    """How many images calibrate a network. As many others check it."""
    min_images: int = 8
    """With fewer images in all, a correlation means little, so the network stays in fp32."""
    max_gain: float = 30
    """The most that a channel is amplified: one that is quiet on the map may be loud in a query."""
    activations_share: float = 0.75
    """How far a gain follows the activations. The rest follows the weights, which it coarsens."""
    max_weights: int = 40_000
    """Only convolutions with at most this many weights are rewritten, as small ones lose most."""
    max_inputs: int = 600
    """The most inputs that each of their outputs may have: rounding inverts such a matrix."""
    patches_per_side: int = 24
    """A layer's inputs are sampled on a grid of about this side, which bounds the work."""
    damping: float = 1e-3
    """The share of the inputs' mean second moment that is added so that they can be inverted."""


QUANTIZATION = QuantizationParameters()
