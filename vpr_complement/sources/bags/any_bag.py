"""A bag opened for a look, even if it has no camera or leaves a choice open."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import UnreadableImageError, choices
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.sources.bags.bag import IMAGE_TYPES, Bag
from vpr_complement.sources.bags.tf import TF_TYPES
from vpr_complement.sources.inspection import rate
from vpr_complement.sources.pixels import Raw, decode
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.pose_messages import frame_of

_DERIVED = re.compile('depth|disparity|confidence|mask|segment', re.IGNORECASE)
"""The names of images that a camera computes, rather than sees."""
_TRIED = 3
"""A topic is taken to be unreadable if this many of its first messages are."""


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
        if not (camera := self._choose(asked, self._of_types(IMAGE_TYPES), 'image')):
            problem = 'there is no Image or CompressedImage topic with any message'
            self.faults.append('; '.join(filter(None, [problem, self._unread_cameras()])))
        return camera

    def _one_of(self, found: list[str], role: str) -> str:
        flaws = self._camera_flaws if role == 'image' else self._truth_flaws
        best = self.guesses[f'{role}_topic'] = min(sorted(found), key=flaws)
        self.faults.append(
            f'there are several {role} topics; give --{role}-topic: {choices(found)}'
        )
        return best

    def _other_base(self, bases: list[str]) -> str:
        super()._other_base(bases)
        if len(bases) != 1:
            return ''
        self.faults.append(self.truth_hint)
        self.guesses['base_frame'] = bases[0]
        return bases[0]

    def _camera_flaws(self, topic: str) -> tuple[bool, ...]:
        """Say what speaks against a topic as the camera, with the gravest first."""
        for _, _, message in itertools.islice(self.reader.messages([topic]), _TRIED):
            with suppress(UnreadableImageError):
                decode(message or Raw())
                encoding = getattr(message, 'encoding', '') or message.format
                return False, bool(_DERIVED.search(topic)), encoding.startswith('16UC1')
        return True, True, True

    def _truth_flaws(self, topic: str) -> tuple[bool, ...]:
        if self.topics[topic][0] in TF_TYPES:
            return (False,)
        _, _, message = next(self.reader.messages([topic]))
        return (not message or bool(odometry_in(frame_of(message))),)
