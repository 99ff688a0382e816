"""A look at a frame, in a fraction of a millisecond, to tell whether the view has changed."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.records import ViewChange


@dataclass(frozen=True)
class GlimpseModel:
    """A change is one minus the correlation of two glimpses' fine detail."""

    size: tuple[int, int] = (64, 48)
    noise: float = 2.0
    """Grey levels. Detail with less contrast than this hardly counts."""
    moving: float = 0.55
    """The most change that optical flow may leave between frames. Driving leaves about 0.3, and
    unrelated views of one building 0.65 or more."""
    shift: tuple[int, int] = (16, 4)
    """The most pixels across and down by which a turn may shift the view between frames."""
    standing: float = 0.15
    """The most change of a view that stands still."""
    buffers: int = 8
    """How many glimpses are remembered. A driver's ring of buffers is seldom longer."""


GLIMPSE = GlimpseModel()
_PIXELS = np.dstack(np.meshgrid(*map(np.arange, GLIMPSE.size))).astype(np.float32)


def glimpse(picture: Any) -> np.ndarray | None:
    """Give a tiny grey image, without decoding a raw one. None if it is unreadable.

    A row's bytes are simply averaged, which serves for any packing of colours.
    """
    data, (width, height) = np.frombuffer(picture.data, np.uint8), GLIMPSE.size
    rows = None
    if hasattr(picture, 'format'):
        rows = cv2.imdecode(data, cv2.IMREAD_REDUCED_GRAYSCALE_4) if data.size else None
    elif 0 < picture.height * picture.step <= data.size:
        rows = data[: picture.height * picture.step].reshape(picture.height, picture.step)
    if rows is None:
        return None
    # An odd stride keeps both kinds of row of a Bayer mosaic.
    stride = max(1, len(rows) // (4 * height)) | 1
    return cv2.resize(rows[::stride], (width, height), interpolation=cv2.INTER_AREA)


class ViewMonitor:
    """Compares each frame with those before it."""

    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=GLIMPSE.buffers)
        self._at_rest: np.ndarray | None = None
        """The detail of the view that a standing robot should go on seeing."""
        self._changed_to: np.ndarray | None = None
        """That of the last view that was not still."""

    def see(self, picture: Any, *, standing: bool) -> ViewChange:
        """Take the next frame. `standing` says that the wheels did not move before it."""
        if (now := glimpse(picture)) is None:
            self._recent.clear()
            self._changed_to = None
            return ViewChange.JUMP
        before = self._recent[-1] if self._recent else None
        is_repeat = any(np.array_equal(now, each) for each in self._recent)
        self._recent.append(now)
        if before is None:
            return ViewChange.JUMP
        detail = _detail(now)
        is_still = _is_same(self._changed_to, detail)
        self._changed_to = self._changed_to if is_still else detail
        if standing:
            self._at_rest = _detail(before) if self._at_rest is None else self._at_rest
            if is_jump := not _is_same(self._at_rest, detail):
                self._at_rest = detail
        else:
            self._at_rest = None
            is_jump = not is_still and _left_by_flow(before, now) > GLIMPSE.moving
            if is_jump:  # A sharp turn shifts the view further than the flow can follow.
                is_jump = _left_by_flow(before, now, _shift(before, now)) > GLIMPSE.moving
        if is_repeat and not (standing and is_jump):
            return ViewChange.REPEAT
        return ViewChange.JUMP if is_jump else ViewChange.STILL if is_still else ViewChange.SMOOTH


def _is_same(before: np.ndarray | None, now: np.ndarray) -> bool:
    return before is not None and _change(before, now) <= GLIMPSE.standing


def _left_by_flow(before: np.ndarray, now: np.ndarray, shift: tuple[int, int] = (0, 0)) -> float:
    """Give the change that remains after a shift and optical flow, where the views overlap."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    finder.setGradientDescentIterations(8)
    (x, y), width = shift, GLIMPSE.size[0]
    flow = finder.calc(before, np.roll(now, (-y, -x), (0, 1)), None)  # type: ignore[call-overload]
    moved = _PIXELS + flow + np.array(shift, np.float32)
    warped = cv2.remap(_detail(now), moved, None, cv2.INTER_LINEAR)
    shared = np.s_[:, max(0, -x) : width - max(0, x)]
    return _change(_detail(before)[shared], warped[shared])


def _shift(before: np.ndarray, now: np.ndarray) -> tuple[int, int]:
    """Find how many pixels across and down the middle of the view has moved."""
    across, down = GLIMPSE.shift
    middle = _detail(before)[down:-down, across:-across]
    x, y = cv2.minMaxLoc(cv2.matchTemplate(_detail(now), middle, cv2.TM_CCORR))[3]
    return x - across, y - down


def _detail(small: np.ndarray) -> np.ndarray:
    """Take out the shading and even out the contrast, since all corridors share those."""
    values = small.astype(np.float32)
    values -= cv2.blur(values, (5, 5))
    return values / np.sqrt(cv2.blur(values * values, (9, 9)) + GLIMPSE.noise**2)


def _change(first: np.ndarray, second: np.ndarray) -> float:
    lengths = np.sqrt(np.vdot(first, first) * np.vdot(second, second))
    return float(1 - np.vdot(first, second) / max(lengths, 1e-6))
