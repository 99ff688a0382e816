"""From an image and its candidate places to what geometry says of them."""

import math
from collections.abc import Sequence

import numpy as np

from vpr_complement.core.records import Fix, Pose, Verification
from vpr_complement.features.extractor import Features
from vpr_complement.features.matching import unit
from vpr_complement.features.registry import load
from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.lens import fitted_to, rays
from vpr_complement.localization.verification import acceptance, two_view
from vpr_complement.localization.verification.camera import Camera
from vpr_complement.localization.verification.landmarks import Landmarks
from vpr_complement.localization.verification.pnp import Solution, covariances
from vpr_complement.localization.verification.shortlist import shortlist
from vpr_complement.maps.landmarks.repeats import Scenes
from vpr_complement.maps.landmarks.store import FeatureStore, centred
from vpr_complement.maps.map import Map, reading

_MATCHED = 10
"""How many of the candidates' views a frame is matched with in full."""


class Verifier:
    """A map's local features, ready for queries. It keeps no state, so threads may share it."""

    def __init__(self, place_map: Map, *, thorough: bool = False) -> None:
        """The map must have local features. `thorough` checks them all, however large they are."""
        assert place_map.manifest.features
        self._owners = owners = place_map.appearances
        with reading(place_map.path):
            self._store = store = FeatureStore(place_map.path, len(owners))
            store.verify(thoroughly=thorough)
            self.extract = load(place_map.manifest.features, store.folder)
            """Gives an image's features. It needs no candidates, so it can run beside retrieval."""
            self._landmarks = Landmarks(store) if store.has_landmarks.any() else None
        self._scenes = Scenes(place_map)
        self._rows = np.argsort(owners, kind='stable')
        self._starts = owners[self._rows].searchsorted(np.arange(len(place_map.places) + 1))

    def verify(
        self, features: Features, camera: Camera | None, candidates: Sequence[int]
    ) -> Verification:
        """Check a frame against places, the likeliest first.

        A calibration that cannot be scaled to the image is refused.
        """
        if not (len(features.pixels) and len(candidates)):
            return Verification()
        store, starts, vectors = self._store, self._starts, unit(features.descriptors)
        rows = np.concatenate([self._rows[starts[each] : starts[each + 1]] for each in candidates])
        chosen = shortlist(store, vectors, rows.tolist(), _MATCHED)
        solvable = [row for row in chosen if camera and store.has_landmarks[row]]
        if camera and solvable:
            found = self._solve(features, vectors, camera, solvable)
            if found.fixes or found.miscalibrated:
                return found
        plain, points = (
            [row for row in chosen if row not in solvable],
            centred(features.pixels, features.size),
        )
        if not (shared := two_view.overlaps(store, points, vectors, plain, self.extract.same)):
            return Verification(solvable=bool(solvable))
        return Verification(
            overlaps=tuple((int(self._owners[each.row]), len(each.keypoints)) for each in shared),
            # Landmarks that gave no pose may be the very look-alikes that would speak against it.
            strength=0.0 if solvable else two_view.strength(shared, self._scenes.differ),
            same_spot=shared[0].same_spot,
            turn=shared[0].turn,
            inliers=_shares(features, shared[0].keypoints),
            solvable=bool(solvable),
        )

    def _solve(
        self, features: Features, vectors: np.ndarray, camera: Camera, rows: list[int]
    ) -> Verification:
        assert self._landmarks
        lens = fitted_to(camera.calibration, features.size)
        seen, focal = rays(lens, features.pixels), lens.fx / features.pixel
        usable = np.flatnonzero(np.isfinite(seen[:, 0]))
        seen, pixels = seen[usable], features.pixels[usable] / max(features.size)
        solutions = acceptance.different(self._landmarks.solve(seen, vectors[usable], focal, rows))
        fixes: list[Fix] = []
        inliers = usable[:0]
        for each in solutions:
            centres = self._store.views['pose'][each.inliers.views, :3]
            baseline = float(np.median(np.linalg.norm(centres - each.camera.centres, axis=1)))
            relative, of_map = covariances(each, focal, baseline)
            if not acceptance.is_precise(each, relative, pixels):
                continue
            others = [other for other in solutions if other is not each]
            verdict = acceptance.judge(each, others, seen, self._store, self.extract.same)
            if verdict is not acceptance.Verdict.REJECTED:
                if not fixes and acceptance.is_miscalibrated(each, focal):
                    return Verification(solvable=True, miscalibrated=True)
                unique = verdict is acceptance.Verdict.UNIQUE
                inliers = inliers if fixes else usable[each.keypoints]
                fixes.append(self._fix(each, relative + of_map, camera.mounting, unique))
        return Verification(tuple(fixes), inliers=_shares(features, inliers), solvable=True)

    def _fix(
        self, solution: Solution, covariance: np.ndarray, mounting: Mounting, unique: bool
    ) -> Fix:
        """Turn the camera's pose and its covariance into the base's."""
        on_base = mounting.matrix()
        rotation = solution.camera.rotations[0] @ on_base[:3, :3].T
        lever, ahead = -rotation @ on_base[:3, 3], rotation[:, 0]
        jacobian = np.zeros((3, 6))
        jacobian[:2, :2], jacobian[:2, 3:] = np.eye(2), np.cross(lever, np.eye(3)[:2])
        level = max(ahead[0] ** 2 + ahead[1] ** 2, 1e-9)
        jacobian[2, 3:] = np.cross(ahead, [-ahead[1], ahead[0], 0]) / level
        planar = jacobian @ covariance @ jacobian.T
        x, y, z = (solution.camera.centres[0] + lever).tolist()
        return Fix(
            int(self._owners[solution.view]),
            float(unique),
            unique,
            Pose(x, y, z, math.atan2(ahead[1], ahead[0])),
            tuple(((planar + planar.T) / 2).ravel().tolist()),
            verified=True,
            tilt=(math.atan2(*rotation[2, 1:]), math.atan2(-ahead[2], math.sqrt(level))),
        )


def _shares(features: Features, keypoints: np.ndarray) -> tuple[tuple[float, float], ...]:
    shares = ((features.pixels[keypoints] + 0.5) / features.size).round(3)
    return tuple(map(tuple, shares.tolist()))
