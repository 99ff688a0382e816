"""Triangulating the features of a stretch of one recording, at its given poses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from vpr_complement.features.matching import epipolar_inliers, match, unit
from vpr_complement.geometry.bundle_adjustment import Bundle, Cameras, Observations
from vpr_complement.maps.landmarks.misfit import turn_ratio


@dataclass(frozen=True)
class ReconstructionModel:
    """How frames are matched, and which of their points are kept. Errors are in pixels."""

    gaps: tuple[int, ...] = (1, 2, 4)
    """Each frame is matched to those that come this many frames later."""
    ratio: float = 0.9
    """Lowe's ratio. The geometry removes what it lets through."""
    epipolar: float = 1.5
    """The largest distance of a match from its epipolar line."""
    least_matches: int = 20
    """Two frames with fewer matches than this have nothing in common."""
    first_deviations: tuple[float, float] = (0.005, math.radians(0.1))
    """The given poses are first taken to be this far out, in metres and radians. Hundreds of
    matches overrule that, and a looser start lets a few wrong ones change the scale."""
    least_deviations: tuple[float, float] = (0.002, math.radians(0.03))
    """They are then taken to be as far out as the images show, but no less than this."""
    schedule: tuple[float, ...] = (16, 8, 4, 2, 2, 1, 1, 1)
    """The error that counts half, in each step of the adjustment."""
    tie_points: int = 120
    """Each frame's pose is refined by this many of its points: those that most frames see."""
    widths: tuple[float, ...] = (2, 4, 8, 16, 1000)
    """Frames. The given poses' errors may be alike over this many."""
    outlier: float = 2.5
    """An observation that is left with a larger error is wrong."""
    least_views: int = 3
    """Any point along an epipolar line fits two views, as a repeating floor does. A third tells."""
    depth_error: float = 0.3
    """A point is kept if a pixel of noise changes its depth by less than this share."""


RECONSTRUCTION = ReconstructionModel()


class Sighting(NamedTuple):
    """The features of one frame."""

    pose: np.ndarray
    """The x, y, z, qx, qy, qz and qw of the optical frame, as they were given."""
    rays: np.ndarray
    descriptors: np.ndarray


class Reconstruction(NamedTuple):
    """Cameras and points that agree with each other, and how they lie in the map's frame."""

    points: list[np.ndarray]
    """For each frame, the row of the point that each of its features shows, or -1."""
    positions: np.ndarray
    depth_errors: np.ndarray
    """The share by which a pixel of noise changes each point's depth."""
    cameras: Cameras
    anchored: Cameras
    """Each camera, moved to where the given poses around it put it."""
    deviations: np.ndarray
    """How far out an anchored camera may be along an axis, in metres and radians."""
    fit: float
    """The share of the matched features that the refined poses explain."""
    turn_ratio: float
    """How far the images turned, over how far the given poses did; NaN if they hardly turned."""


def reconstruct(frames: Sequence[Sighting], focal: float) -> Reconstruction | None:
    """Refine the frames' poses and triangulate their features. None if too few of them match."""
    model, starts = RECONSTRUCTION, np.cumsum([0, *(len(each.rays) for each in frames)])
    features, points = _tracks(frames, starts, focal)
    if len(features) < model.least_matches:
        return None
    cameras = np.searchsorted(starts, features, 'right') - 1
    observations = Observations(points, cameras, np.concatenate([f.rays for f in frames])[features])
    given = Cameras.from_poses(np.array([each.pose for each in frames]))
    is_tied = np.bincount(cameras, minlength=len(frames)) > 0
    refined = _refine(given, _tie_points(observations), focal, is_tied)

    bundle = Bundle(refined, observations, focal)
    for outlier in (math.inf, *model.schedule[1::2]):
        bundle.step(outlier, None)
    bundle.used = bundle.errors() <= model.outlier
    bundle.step(model.schedule[-1], None)
    positions, depth_errors = bundle.positions()
    views = np.bincount(points, bundle.used)
    is_sound = (views >= model.least_views) & (depth_errors <= model.depth_error)
    shows = np.full(starts[-1], -1)
    shows[features] = np.where(bundle.used & is_sound[points], points, -1)

    offsets, deviations = _drift(given.steps_from(refined), is_tied)
    return Reconstruction(
        np.split(shows, starts[1:-1]),
        positions,
        depth_errors,
        refined,
        refined.moved(offsets),
        deviations,
        float((bundle.used & ~bundle.behind()[points]).mean()),
        turn_ratio(given, observations),
    )


def _tie_points(observations: Observations) -> Observations:
    """Keep enough points to tie the cameras together. The rest would only cost time."""
    points, cameras, rays = observations
    order = np.lexsort((-np.bincount(points)[points], cameras))
    ranks = np.arange(len(order)) - np.searchsorted(cameras[order], cameras[order])
    kept = np.isin(points, points[order[ranks < RECONSTRUCTION.tie_points]])
    return Observations(np.unique(points[kept], return_inverse=True)[1], cameras[kept], rays[kept])


def _refine(
    given: Cameras, observations: Observations, focal: float, is_tied: np.ndarray
) -> Cameras:
    """Adjust the bundle, trusting the given poses as far as the images bear them out."""
    model, bundle = RECONSTRUCTION, Bundle(given, observations, focal)
    bundle.step(math.inf, None)
    bundle.step(model.schedule[0], None)
    deviations = np.array(model.first_deviations)
    for number, outlier in enumerate(model.schedule):
        bundle.step(outlier, deviations)
        if number >= 2:
            deviations = np.maximum(_typical(bundle.corrections()[is_tied]), model.least_deviations)
    return bundle.cameras


def _drift(differences: np.ndarray, is_tied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the slow part of the steps from refined to given poses, and its deviations.

    Jitter is an error of single poses, and is dropped. But a map's frame is bent here and there,
    and our poses must bend with it. The smoothing is that which best predicts each step from the
    others.
    """
    apart = np.subtract.outer(*[np.arange(len(is_tied))] * 2)[:, is_tied]
    differences, scales = differences[is_tied], np.repeat(_typical(differences[is_tied]) + 1e-9, 3)

    def kernel(width: float, *, leave_out: bool = False) -> np.ndarray:
        weights = (np.exp(-((apart / width) ** 2) / 2) + 1e-12) * ((apart != 0) | (not leave_out))
        return weights / weights.sum(axis=1, keepdims=True)

    def surprise(width: float) -> float:
        predicted = kernel(width, leave_out=True)[is_tied] @ differences
        return float((((differences - predicted) / scales) ** 2).sum())

    weights = kernel(min(RECONSTRUCTION.widths, key=surprise))
    drift = weights @ differences
    jitter = _typical(differences - drift[is_tied]) * np.sqrt((weights**2).sum(axis=1).mean())
    return drift, np.hypot(_typical(drift[is_tied]), jitter)


def _typical(steps: np.ndarray) -> np.ndarray:
    """Give the deviation of steps along an axis, in metres and radians, but for outliers."""
    lengths = np.linalg.norm(steps.reshape(-1, 2, 3), axis=2)
    return np.quantile(lengths, 0.75, axis=0) / 2.03  # That quantile of a 3D normal's length.


def _tracks(
    frames: Sequence[Sighting], starts: np.ndarray, focal: float
) -> tuple[np.ndarray, np.ndarray]:
    """Chain matches into points. Give the features, numbered across frames, and their points."""
    model, vectors = RECONSTRUCTION, [unit(each.descriptors) for each in frames]
    links = [np.zeros((2, 0), int)]
    for gap in model.gaps:
        for a, b in zip(range(len(frames)), range(gap, len(frames)), strict=False):
            first, second, _ = match(vectors[a], vectors[b], model.ratio)
            kept = epipolar_inliers(
                frames[a].rays[first], frames[b].rays[second], model.epipolar / focal
            )
            if kept.sum() >= model.least_matches:
                links.append(np.array([starts[a] + first[kept], starts[b] + second[kept]]))
    ends, count = np.concatenate(links, axis=1), starts[-1]
    graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    chains = connected_components(graph, directed=False)[1]
    # A chain that passes through a frame twice has a wrong link, so that frame is left out of it.
    keys = chains.astype(int) * len(frames) + np.repeat(np.arange(len(frames)), np.diff(starts))
    _, features, repeats = np.unique(keys, return_index=True, return_counts=True)
    features = features[repeats == 1]
    owners = chains[features]
    features = features[np.bincount(owners)[owners] >= model.least_views]
    return features, np.unique(chains[features], return_inverse=True)[1]
