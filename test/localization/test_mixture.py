"""Merging and moving Gaussians, against samples that are drawn from them."""

import math

import numpy as np
from support import line

from vpr_complement.localization.mixture import Mixture
from vpr_complement.localization.motion import Motion, MotionModel
from vpr_complement.maps.place_graph import PlaceGraph


def random_mixture(random, count, spread):
    roots = random.normal(0, spread, (count, 4, 4))
    means, none = random.normal(0, 0.3, (count, 4)), np.zeros(count)
    covariances = roots @ roots.transpose(0, 2, 1)
    return Mixture(random.random(count), means, covariances, none.astype(int), none, none)


def test_merging_keeps_the_moments_across_the_wrap_of_the_yaw():
    random = np.random.default_rng(0)
    mixture = random_mixture(random, 5, 0.2)
    mixture.means[:, 2] += math.pi
    counts = (200_000 * mixture.weights).astype(int)
    samples = np.vstack(list(map(random.multivariate_normal, *mixture[1:3], counts)))
    mixture.means[1::2, 2] -= math.tau
    merged = mixture.merged(np.zeros(5, int), 3)
    assert np.allclose(merged.weights, mixture.weights.sum())
    assert np.allclose(merged.means, samples.mean(axis=0), atol=0.005)
    assert np.allclose(merged.covariances, np.cov(samples.T), atol=0.005)


def test_odometry_moves_a_gaussian_as_it_moves_its_samples():
    random = np.random.default_rng(1)
    mixture = random_mixture(random, 1, 0.03)
    exact = MotionModel(odometry_error=0, odometry_drift=0, odometry_turn_error=0)
    moved = Motion(PlaceGraph(line(9)), exact).drive(mixture, np.array([3.0, -1.0, 0.4]))
    x, y, yaw, _ = random.multivariate_normal(mixture.means[0], mixture.covariances[0], 200_000).T
    points = x + 1j * y + np.exp(1j * yaw) * (3 - 1j)
    samples = np.array([points.real, points.imag, yaw + 0.4])
    assert np.allclose(moved.means[0, :3], samples.mean(axis=1), atol=0.02)
    assert np.allclose(moved.covariances[0, :3, :3], np.cov(samples), atol=0.001)
