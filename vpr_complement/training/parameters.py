"""The constants of training. Those that users may set are in `trainer.TrainingSettings`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingParameters:
    """How frames are paired, how a network is fine-tuned on them, and how it is whitened."""

    validation_share: float = 0.15
    """The share of the first recording, at its end, that is held out of training."""
    max_validation_places: int = 1000
    """Every epoch describes these places again, so their number is bounded."""
    negative_radii: float = 5
    """In radii. Frames nearer than this may overlap, so they are not used as negatives."""
    candidates: int = 8
    """How many of a frame's nearest neighbours are searched for one that faces the same way."""
    min_pairs: int = 8
    """Fewer pairs than this mean that the recordings hardly share a route."""
    margin: float = 0.85
    """The distance between unit descriptors beyond which a negative adds no loss."""
    negatives: int = 5
    """How many of each image's hardest negatives count in the loss, as in Radenovic et al."""
    batch_pairs: int = 24
    """Pairs in a batch. Each is a source of negatives for the others."""
    group_pairs: int = 3
    """A batch is made of groups of this many pairs: one, and those that it most resembles."""
    epoch_pairs: int = 2000
    """The most pairs in an epoch, all of which are described again to mine negatives."""
    shrinkages: tuple[float, ...] = (100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
    """Shares of the mean variance to try adding to every direction's. Ties go to the first."""
    whitening_pairs: int = 8000
    """The most pairs that whitening is learnt from, which bounds its time."""
    whitening_values: int = 2**27
    """The most values that those pairs' descriptors may have in all: 512 MiB in fp32."""
    max_unreduced: int = 2048
    """A descriptor of more values is reduced before whitening, to keep the matrix small."""
    reduced_size: int = 1024
    """How many principal directions it is then projected onto."""


TRAINING = TrainingParameters()
