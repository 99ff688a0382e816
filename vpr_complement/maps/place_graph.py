"""The place graph: which places adjoin, and how the camera moved from one to the next."""

import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import wrap


@dataclass(frozen=True)
class GraphModel:
    """When two places that were recorded in turn count as linked."""

    turn: float = math.radians(15)
    """Radians. A turn by this much changes a camera's view about as much as a usual step does."""
    longest_link: float = 5.0
    """In lengths of the links around it. A longer step is a gap in the recording."""
    sharpest_link: float = math.radians(90)
    """Radians. Views that differ by more share nothing, so the recording has a gap there too."""
    shortest_step: float = 0.25
    """In usual steps. Places that lie closer were taken at a standstill."""


GRAPH = GraphModel()


class PlaceGraph:
    """Each place's planar pose, with the direction, the step and the speed of the drive there.

    Places that one recording passed in turn are linked, unless there is a gap between them. Links
    give the direction of travel, which need not be where the camera looks. The rest is geometry:
    places adjoin if their poses are close, whichever recordings they come from.

    A length counts turning as well as travel, so that a turn on the spot has a length too. A route
    without poses is laid out along a line, one metre a place.
    """

    def __init__(self, places: Places) -> None:
        from scipy.spatial import KDTree  # Slow to import, and most nodes have no graph.

        rows, poses = places.rows, places.rows['pose'].copy()
        recordings = places.recordings
        # Poses break ties between stamps, so that the order of the rows cannot matter.
        self.order = np.lexsort((*np.nan_to_num(poses).T[::-1], rows['stamp'], recordings))
        """The places as they were driven, recording by recording."""
        if not places.located:
            poses[:] = 0
            poses[self.order, 0] = np.arange(len(poses))
        self.heights = poses[:, 2]
        self.poses = poses[:, [0, 1, 3]]
        """Each place's x, y and yaw. Where the yaw is unknown, it is the direction of travel."""
        before, after = self.order[:-1], self.order[1:]
        travel = self.poses[after, :2] - self.poses[before, :2]
        unknown = np.isnan(self.poses[self.order, 2])
        self.poses[self.order[unknown], 2] = _courses(travel)[unknown]

        moves = difference(self.poses[after], self.poses[before])
        linked = recordings[before] == recordings[after]
        linked &= np.abs(moves[:, 2]) <= GRAPH.sharpest_link
        distances = np.hypot(*travel.T)[linked]
        if _zigzags(travel):
            linked[:] = False
            distances = KDTree(poses[:, :3]).query(poses[:, :3], 2)[0][:, 1]
        self.spacing = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        """The usual distance in metres from one place to the next."""
        self.metric = np.array([1.0, 1.0, self.spacing / GRAPH.turn])
        """The length in metres of a unit of x, of y and of yaw."""
        lengths = self.length(moves)
        linked &= lengths <= GRAPH.longest_link * np.maximum(_usual(lengths), self.spacing)

        seconds = (rows['stamp'][after] - rows['stamp'][before]) / SECOND
        links = np.column_stack([moves, lengths, seconds, np.ones(len(moves))])[linked]
        sums = np.zeros((len(poses), links.shape[1]))
        sums[before[linked]] += links
        sums[after[linked]] += links
        moves, (lengths, seconds, counts) = sums[:, :3], sums[:, 3:].T
        yaws = self.poses[:, 2]
        ahead = np.column_stack([np.cos(yaws), np.sin(yaws), np.zeros(len(yaws))])
        moves = np.where(moves.any(axis=1, keepdims=True), moves, ahead)
        self.tangents = moves / self.length(moves)[:, None]
        """The change of x, y and yaw for a unit length of the drive."""
        steps = np.where(counts > 0, lengths / np.maximum(counts, 1), self.spacing)
        self.steps = np.maximum(steps, GRAPH.shortest_step * self.spacing)
        """The length from each place to the next."""
        self.speeds = lengths / np.where(seconds > 0, seconds, np.nan)
        """The length that was driven in a second; NaN where the stamps do not say."""
        self._tree = KDTree(self._points(self.poses, self.heights)[self.order])

    def __len__(self) -> int:
        return len(self.poses)

    def length(self, moves: np.ndarray) -> np.ndarray:
        """Give the lengths of changes of x, y and yaw."""
        return np.asarray(np.sqrt((moves * moves) @ self.metric**2))

    def nearest(self, poses: np.ndarray, heights: np.ndarray, count: int = 1) -> np.ndarray:
        """Give the place that is nearest to each planar pose, or a row of several."""
        return np.asarray(self.order[self._tree.query(self._points(poses, heights), count)[1]])

    def stride(self, place: int) -> float:
        """Give the length of a step at a place, but no less than the usual one."""
        return max(float(self.steps[place]), self.spacing)

    def separation(
        self, pose: np.ndarray, height: float, places: np.ndarray, step: float
    ) -> np.ndarray:
        """Give how far places are from a planar pose, in steps of this many metres."""
        x, y, yaw = difference(self.poses[places], pose).T
        squares = (x * x + y * y + (self.heights[places] - height) ** 2) / step**2
        return np.asarray(np.sqrt(squares + (yaw / GRAPH.turn) ** 2))

    def _points(self, poses: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Put the yaw on a circle, so that straight distances are lengths."""
        x, y, yaw = poses.T
        return np.array([x, y, heights, *(self.metric[2] * np.array([np.cos(yaw), np.sin(yaw)]))]).T


def difference(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Subtract planar poses, with the yaw wrapped. Further columns are subtracted as they are."""
    apart = poses - others
    apart[..., 2] = wrap(apart[..., 2])
    return np.asarray(apart)


def _courses(travel: np.ndarray) -> np.ndarray:
    """Give the direction of travel at each place, from the shorter of the steps beside it."""
    leaving, arriving = np.vstack([travel, [0, 0]]), np.vstack([[0, 0], travel])
    onward, back = np.hypot(*leaving.T), np.hypot(*arriving.T)
    use_onward = (back == 0) | ((onward > 0) & (onward <= back))
    x, y = np.where(use_onward, leaving.T, arriving.T)
    return np.asarray(np.arctan2(y, x))


def _zigzags(travel: np.ndarray) -> bool:
    """Say whether most steps turn back, as they do between images that are in no order."""
    return bool(2 * ((travel[1:] * travel[:-1]).sum(axis=1) < 0).sum() > len(travel))


def _usual(lengths: np.ndarray) -> np.ndarray:
    """Give the third longest of the nine steps around each, so that two gaps hide neither."""
    around = np.arange(len(lengths))[:, None] + np.arange(9)
    return np.asarray(np.sort(np.pad(lengths, 4)[around], axis=1)[:, -3])
