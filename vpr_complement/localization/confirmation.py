"""What two-view geometry tells the tracker, where there are no landmarks."""

from dataclasses import dataclass

import numpy as np

from vpr_complement.core.records import Verification
from vpr_complement.fusion.repeats import Shortlist


@dataclass(frozen=True)
class ConfirmationModel:
    """Two views show that a scene is the same, but not from where, so they only help a track."""

    logit: float = 12.0
    """What a confirmed place adds to its logit. On streets it is right nine times in ten, so it
    must outweigh a technique that is sure of another place."""
    power: float = 3.0
    """Its neighbours get less, by this power of their share of its inliers."""
    gain: float = 5.5
    """Nats of support from a confirmed place. One alone gives no pose, as buses and signs recur."""
    peak: float = 0.85
    """Places beyond the radius may have at most this share of its inliers, to pin a pose down."""
    veto: float = 0.5
    """A place that is confirmed this strongly, and lies away from the track, withholds its pose."""


CONFIRMATION = ConfirmationModel()


def sharpened(shortlist: Shortlist, found: Verification) -> Shortlist:
    """Add geometry's evidence to a shortlist's logits."""
    if not found.strength:
        return shortlist
    shared, inliers = np.array(list(dict(found.overlaps[::-1]).items())).T
    logits = found.strength * CONFIRMATION.logit * (inliers / inliers.max()) ** CONFIRMATION.power
    places, columns = np.unique(np.concatenate([shortlist[0], shared]), return_inverse=True)
    return places, np.bincount(columns, np.concatenate([shortlist[1], logits]))
