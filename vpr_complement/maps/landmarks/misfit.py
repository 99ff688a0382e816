"""Telling that a recording's calibration does not fit its images and poses."""

import math
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.geometry.bundle_adjustment import Cameras, Observations


@dataclass(frozen=True)
class MisfitModel:
    """A nominal focal length and hand-held poses stay well within these limits."""

    least_fit: float = 0.6
    """The share of matched features that the poses must explain."""
    most_correction: float = math.radians(3)
    """How far the images may turn the given poses, beyond their jitter."""
    turn_ratios: tuple[float, float] = (0.8, 1.22)
    """The images turn by the poses' turn, times the real focal length over the calibration's."""
    turns: tuple[float, float] = (math.radians(8), math.radians(35))
    """That ratio is measured between frames whose poses differ by a turn in this range."""
    least_shared: int = 25
    """They must share this many points."""


MISFIT = MisfitModel()


def turn_ratio(given: Cameras, observations: Observations) -> float:
    """Compare the turns that pairs of images show on their own with those of their given poses."""
    points, cameras, rays = observations
    rows = np.full((len(given.centres), points.max() + 1), -1)
    rows[cameras, points] = np.arange(len(points))
    ratios = []
    for first in range(0, len(rows), 2):
        turns = _angles(given.rotations[first].T @ given.rotations[first:])
        second = first + int(np.argmax(turns >= MISFIT.turns[0]))
        shared = rows[[first, second]][:, (rows[[first, second]] >= 0).all(axis=0)]
        turn = turns[second - first]
        if MISFIT.turns[0] <= turn <= MISFIT.turns[1] and shared.shape[1] >= MISFIT.least_shared:
            with suppress(cv2.error):  # Degenerate points give no matrix.
                # RANSAC stops at the first matrix that fits, which may turn by half as much.
                pair = rays[shared]
                essential = cv2.findEssentialMat(pair[0], pair[1], np.eye(3), cv2.LMEDS, 0.99)[0]
                ratios.append(
                    _angles(np.array(cv2.decomposeEssentialMat(essential)[:2])).min() / turn
                )
    return float(np.median(ratios)) if len(ratios) >= 3 else math.nan


def misfit(views: np.ndarray) -> str:
    """Say what does not fit in a recording's views, or nothing."""
    fit, ratio, correction = (
        np.median(each[np.isfinite(each)]) if np.isfinite(each).any() else math.nan
        for each in (views['fit'], views['turn_ratio'], views['errors'][:, 1])
    )
    if ratio < MISFIT.turn_ratios[0] or ratio > MISFIT.turn_ratios[1]:
        return f'its images turn {ratio:.2f} times as far as its poses, so check the focal length'
    if fit < MISFIT.least_fit:
        return f'its poses explain {fit:.0%} of the matches, so check the mounting, lens and clocks'
    if correction > MISFIT.most_correction:
        degrees = math.degrees(correction)
        return f'its images turn the poses by {degrees:.0f} degrees, so check the mounting'
    return ''


def _angles(rotations: np.ndarray) -> np.ndarray:
    return np.arccos(np.clip((np.trace(rotations, axis1=1, axis2=2) - 1) / 2, -1, 1))
