"""Finding every pose from which a frame's keypoints fit the map's landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from vpr_complement.core.top_k import distinct
from vpr_complement.features.matching import match, unit
from vpr_complement.geometry.bundle_adjustment import Cameras
from vpr_complement.localization.verification.pnp import (
    Correspondences,
    Solution,
    mirrored,
    refine,
    sample_pose,
)
from vpr_complement.maps.landmarks.store import FeatureStore


@dataclass(frozen=True)
class SearchModel:
    """How hard poses are looked for."""

    ratio: float = 0.95
    """Lowe's ratio for a match that may support a pose."""
    clear_ratio: float = 0.85
    """That for a match that is seldom wrong. Views are tried in the order of how many they have."""
    attempts: int = 5
    """How many views a pose is sampled from."""
    explained: float = 0.6
    """A view is not tried if a known pose explains this share of its clear matches."""
    least_inliers: int = 9
    """Images of another site reach 8."""
    many_inliers: int = 100
    """With fewer than this, the best pose is sampled again from all of its views together."""
    neighbours: int = 4
    """A pose is refined with this many of the views that look at the same things."""


SEARCH = SearchModel()


class Landmarks:
    """A map's landmarks, ready to be matched."""

    def __init__(self, store: FeatureStore) -> None:
        self.store = store
        self._rows = np.flatnonzero(store.has_landmarks)
        self._cameras = Cameras.from_poses(store.views['pose'][self._rows])
        self._tree = KDTree(self._cameras.centres)

    def solve(
        self, rays: np.ndarray, vectors: np.ndarray, focal: float, rows: Sequence[int]
    ) -> list[Solution]:
        """Match a frame's rays and unit descriptors with these views. The best pose is first."""
        matched: dict[int, Correspondences] = {}
        solutions: list[Solution] = []

        def matches(row: int) -> Correspondences:
            if row not in matched:
                matched[row] = self._match(rays, vectors, row)
            return matched[row]

        def keep(solution: Solution) -> bool:
            if is_supported := len(solution.keypoints) >= SEARCH.least_inliers:
                solutions.append(solution)
                solutions.sort(key=lambda each: -len(each.keypoints))
            return is_supported

        def attempt(row: int) -> None:
            own = matches(row)
            clear = own.keypoints[own.ratios <= SEARCH.clear_ratio]
            for each in solutions:
                explained = np.isin(clear, each.inliers.keypoints[each.inliers.views == row])
                if explained.sum() >= SEARCH.explained * len(clear):
                    return
            sampled = sample_pose(own, focal)
            if sampled and sampled[1] >= SEARCH.least_inliers:
                for near in self._seeing(sampled[0], own):
                    matches(near)
                pooled = Correspondences.joined(list(matched.values()))
                if keep(solution := refine(sampled[0], pooled, focal)) and (
                    other := mirrored(solution)
                ):
                    keep(refine(other, pooled, focal))

        ranked = sorted(rows, key=lambda row: -(matches(row).ratios <= SEARCH.clear_ratio).sum())
        for row in ranked[: SEARCH.attempts]:
            attempt(row)
        if solutions and len(solutions[0].keypoints) < SEARCH.many_inliers:
            # One view's landmarks may fit a pose that is slightly wrong. Several views' seldom do.
            views = distinct(solutions[0].inliers.views).tolist()
            pooled = Correspondences.joined([matched[row] for row in views])
            if sampled := sample_pose(pooled, focal):
                keep(refine(sampled[0], Correspondences.joined(list(matched.values())), focal))
        if solutions:  # Retrieval may have missed a look-alike, which must have its chance.
            for row in self.store.rivals[solutions[0].view].tolist():
                if (
                    row >= 0
                    and self.store.has_landmarks[row]
                    and row not in ranked[: SEARCH.attempts]
                ):
                    attempt(row)
        return solutions

    def _match(self, rays: np.ndarray, vectors: np.ndarray, row: int) -> Correspondences:
        stored = self.store.keypoints(row)
        theirs = unit(stored['descriptor'])
        keypoints, landmarks, ratios = match(vectors, theirs, SEARCH.ratio)
        stored = stored[landmarks]
        return Correspondences(
            keypoints,
            rays[keypoints],
            stored['position'] + self.store.views['pose'][row, :3],
            stored['position'] * stored['depth_error'][:, None],
            ratios,
            self.store.repeats[self.store.span(row)][landmarks],
            np.full(len(keypoints), row),
            np.tile(self.store.views['errors'][row], (len(keypoints), 1)),
        )

    def _seeing(self, camera: Cameras, matches: Correspondences) -> list[int]:
        """List the views that are most like a camera's, given what lies in front of it."""
        depth = float(np.median(np.linalg.norm(matches.positions - camera.centres, axis=1)))
        near = np.atleast_1d(self._tree.query(camera.centres[0], min(64, len(self._rows)))[1])
        turns = self._cameras.rotations[near, :, 2] - camera.rotations[:, :, 2]
        shifts = self._cameras.centres[near] - camera.centres
        costs = (shifts**2).sum(axis=1) + ((shifts + depth * turns) ** 2).sum(axis=1)
        best = np.argsort(costs, kind='stable')[: SEARCH.neighbours]
        return self._rows[near[best]].tolist()
