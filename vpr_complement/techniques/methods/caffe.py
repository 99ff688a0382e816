"""What the techniques that were published for Caffe have in common."""

import cv2
import numpy as np

from vpr_complement.techniques.view import View

CAFFE_SIDE = 227
CAFFE_INPUT = (1, 3, CAFFE_SIDE, CAFFE_SIDE)
VPR_BENCH = (
    'https://raw.githubusercontent.com/MubarizZaffar/VPR-Bench/'
    '77ad30f3684476717188c67d7f3f66be19f832af/VPR_Techniques'
)
"""Where the mean images and the vocabulary that go with the authors' weights are published."""


def equalised(view: View) -> np.ndarray:
    """Give the image, grey or BGR as it came, with the histogram of its luma made flat."""

    def equalise() -> np.ndarray:
        if view.image.ndim == 2:
            return cv2.equalizeHist(view.image)
        luma, *chroma = cv2.split(cv2.cvtColor(view.image, cv2.COLOR_BGR2YUV))
        return cv2.cvtColor(cv2.merge([cv2.equalizeHist(luma), *chroma]), cv2.COLOR_YUV2BGR)

    return view.once('equalised', equalise)
