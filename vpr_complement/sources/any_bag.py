"""A bag opened for a look, even if it has no camera or leaves a choice open."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.sources.bag import IMAGE_TYPES, Bag
from vpr_complement.sources.inspection import rate
from vpr_complement.sources.pose_messages import frame_of, odometry_in
from vpr_complement.sources.source import SourceOptions


class AnyBag(Bag):
    """Takes the likeliest topic where `Bag` would refuse, and notes that among its faults."""

    def __init__(
        self, path: Path, files: Sequence[Path], options: SourceOptions, origin: Geodetic | None
    ) -> None:
        self.guesses: dict[str, Any] = {}
        """The options that would make the same choices."""
        super().__init__(path, files, options, origin)

    def listing(self) -> list[dict[str, Any]]:
        """Give each topic's type, number of messages, and rate by the times of recording."""
        spans: dict[str, tuple[int, int]] = {}
        counts: Counter[str] = Counter()
        for name, time in self.reader.times():
            first, last = spans.get(name, (time, time))
            spans[name] = min(first, time), max(last, time)
            counts[name] += 1
        return [
            {
                'name': name,
                'type': kind,
                'messages': counts[name],
                'hz': rate(counts[name], *spans.get(name, (0, 0))),
            }
            for name, (kind, _) in sorted(self.topics.items())
        ]

    def _announce(self) -> None:
        """Leave the faults to whoever is looking."""

    def _camera(self, asked: str) -> str:
        if not (camera := self._choose(asked, IMAGE_TYPES, 'image')):
            self.faults.append('there is no Image or CompressedImage topic with any message')
        return camera

    def _one_of(self, found: list[str], role: str) -> str:
        def unfit(name: str) -> bool:
            if role == 'image':
                return 'depth' in name.lower()
            _, _, message = next(self.reader.messages([name]))
            return not message or bool(odometry_in(frame_of(message)))

        best = self.guesses[f'{role}_topic'] = min(sorted(found), key=unfit)
        self.faults.append(
            f'there are several {role} topics; give --{role}-topic: {choices(found)}'
        )
        return best
