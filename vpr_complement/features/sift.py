"""SIFT (Lowe 2004), as RootSIFT (Arandjelovic and Zisserman 2012). It needs no weights."""

import cv2
import numpy as np

from vpr_complement.features.extractor import MOST_FEATURES, Extractor

_CONTRAST = 0.004
"""A tenth of OpenCV's threshold, so that dim and plain views have keypoints too."""


class Sift(Extractor):
    """Upright SIFT. A robot's camera does not roll, and orientations only add ways to mismatch."""

    length, same = 128, 0.9

    def _detect(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sift = cv2.SIFT.create(2 * MOST_FEATURES, contrastThreshold=_CONTRAST)
        # OpenCV lists a keypoint once for each of its orientations.
        distinct = {each.pt: each for each in sift.detect(grey, None)}.values()
        keypoints = sorted(distinct, key=lambda each: (-each.response, each.pt))[:MOST_FEATURES]
        if not keypoints:
            return np.zeros((0, 2)), np.zeros((0, self.length))
        for each in keypoints:
            each.angle = 0
        described, histograms = sift.compute(grey, keypoints)
        # OpenCV doubles the image first, in a way that shifts each keypoint by a quarter pixel.
        return np.array([each.pt for each in described]) - 0.25, np.sqrt(histograms)
