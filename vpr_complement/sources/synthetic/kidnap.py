"""A drive in which the robot is carried off."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from vpr_complement.core.stamps import SECOND
from vpr_complement.sources.synthetic.drive import Drive, Sample
from vpr_complement.sources.synthetic.light import blend


@dataclass(frozen=True)
class KidnappedDrive(Drive):
    """At its last waypoint, the robot is put down elsewhere, unnoticed by its odometry."""

    onward: Sequence[complex] = ()
    """The waypoints from where it is put down."""

    def samples(self) -> list[Sample]:
        """Give the state at every frame. The lights change over both parts together."""
        before = super().samples()
        after = replace(
            Drive(**{each.name: getattr(self, each.name) for each in fields(Drive)}),
            waypoints=self.onward,
            stops=(),
            odometry_start=before[-1].odometry,
            start=before[-1].stamp + round(SECOND / self.rate),
        ).samples()
        last = len(before) + len(after) - 1
        return [
            each._replace(light=blend(self.lights, index / last))
            for index, each in enumerate(before + after)
        ]
