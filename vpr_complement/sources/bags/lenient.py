"""A bag opened for inspection, even if it has no camera or several topics to choose from."""

import dataclasses
import itertools
import re
from contextlib import suppress
from typing import Any

from vpr_complement.core.errors import UnreadableImageError, choices
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.sources.bags.bag import Bag
from vpr_complement.sources.bags.tf import TF_TYPES
from vpr_complement.sources.pixels import Raw, decode
from vpr_complement.sources.truth.pose_messages import frame_of

_DERIVED = re.compile('depth|disparity|confidence|mask|segment', re.IGNORECASE)
"""The names of images that a camera computes, rather than sees."""
_TRIED = 3
"""A topic is taken to be unreadable if this many of its first messages are."""


class LenientBag(Bag):
    """Takes the likeliest topic where `Bag` would refuse, and notes that among its faults.

    Its `options` end up as those that would make the same choices.
    """

    def _no_camera(self) -> None:
        problem = 'there is no Image or CompressedImage topic with any message'
        self.faults.append('; '.join(filter(None, [problem, self._unread_cameras()])))

    def _choose_among(self, found: list[str], role: str) -> str:
        flaws = self._camera_flaws if role == 'image' else self._truth_flaws
        best = min(sorted(found), key=flaws)
        self._guess(f'{role}_topic', best)
        self.faults.append(
            f'there are several {role} topics; give --{role}-topic: {choices(found)}'
        )
        return best

    def _fallback_base(self, bases: list[str]) -> str:
        super()._fallback_base(bases)
        if len(bases) != 1:
            return ''
        self.faults.append(self.truth_hint)
        self._guess('base_frame', bases[0])
        return bases[0]

    def _guess(self, option: str, value: Any) -> None:
        self.options = dataclasses.replace(self.options, **{option: value})

    def _camera_flaws(self, topic: str) -> tuple[bool, ...]:
        """Say what speaks against a topic as the camera, with the gravest first."""
        for _, _, message in itertools.islice(self.reader.messages([topic]), _TRIED):
            with suppress(UnreadableImageError):
                decode(message or Raw())
                encoding = getattr(message, 'encoding', '') or message.format
                return False, bool(_DERIVED.search(topic)), encoding.startswith('16UC1')
        return True, True, True

    def _truth_flaws(self, topic: str) -> tuple[bool, ...]:
        """Say whether a topic is corrupt or mere odometry, which speaks against it as truth."""
        if self.topics[topic][0] in TF_TYPES:
            return (False,)
        _, _, message = next(self.reader.messages([topic]))
        return (not message or bool(odometry_in(frame_of(message))),)
