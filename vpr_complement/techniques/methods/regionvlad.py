"""RegionVLAD (Khaliq et al. 2019): VLAD over a layer's most strongly activated regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.pickles import read_pickle
from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.backbones import RESNET50_TRUNK
from vpr_complement.techniques.methods.caffe import CAFFE_INPUT, CAFFE_SIDE, VPR_BENCH
from vpr_complement.techniques.methods.vlad import HardVlad, vocabulary
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.preprocessing import planes
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

_FILE, _VOCABULARY = 'alexnet_places365.caffemodel', 'Vocabulary_400_Protocol2.pkl'
_WEIGHTS = AuthorsFiles(
    'regionvlad',
    'CC BY',
    (
        PublishedFile(_FILE, f'http://places2.csail.mit.edu/models_places365/{_FILE}'),
        PublishedFile(_VOCABULARY, f'{VPR_BENCH}/RegionVLAD/Vocabulary/{_VOCABULARY}'),
    ),
)
_PLACES365_MEAN = np.array([104.051, 112.5145, 116.676], np.float32)[:, None, None]


def strongest_regions(features: np.ndarray, count: int) -> np.ndarray:
    """Give, for the regions with the highest mean, the sum of all channels over each one's box.

    A region is a set of touching activations of one channel whose whole parts are equal.
    """
    from scipy import ndimage

    levels, flat = features.astype(np.int64), np.zeros((3, 3, 3), bool)
    flat[1] = True
    ranked, cells = np.sort(levels[levels > 0])[::-1], 2 * count
    while True:  # Only the highest levels need labelling.
        least = ranked[cells] if cells < len(ranked) else 1
        channel, y, x = np.nonzero(levels >= least)
        _, plane = np.unique(levels[channel, y, x] * len(levels) + channel, return_inverse=True)
        marked = np.zeros((plane.max(initial=0) + 1, *levels.shape[1:]), bool)
        marked[plane, y, x] = True
        labels, found = ndimage.label(marked, flat)
        if found >= count or least == 1:
            break
        cells *= 4
    region = labels[plane, y, x] - 1
    means = np.bincount(region, features[channel, y, x]) / np.bincount(region)
    boxes = ndimage.find_objects(labels)
    inside = np.zeros((min(count, found), *levels.shape[1:]), np.float32)
    for mask, best in zip(inside, np.argsort(-means, kind='stable'), strict=False):
        mask[boxes[best][1:]] = 1
    pixels = features.reshape(len(features), -1)
    return np.asarray(inside.reshape(-1, pixels.shape[1]) @ pixels.T)


@dataclass
class RegionVlad(HardVlad):
    """The authors' network and vocabulary."""

    kind = 'regionvlad'
    summary = "VLAD over 400 regions of Places365 AlexNet's conv3"
    size = 256 * 384
    chain = (Network('regionvlad', _WEIGHTS, builder('caffe.places365'), CAFFE_INPUT),)

    regions: int = 400
    words: int = 256

    def prepare(self, view: View) -> np.ndarray:
        """Give RGB less the blue, green and red means, which is VPR-Bench's order."""
        return planes(view.resized(CAFFE_SIDE, CAFFE_SIDE))[:, ::-1] - _PLACES365_MEAN

    def check(self) -> None:
        """Read the authors' vocabulary too."""
        super().check()
        weights = self.networks[0].weights
        if not isinstance(weights, AuthorsFiles):
            return
        path = weights.load()[1]
        try:
            with path.open('rb') as file:
                clusters = read_pickle(file, records=True)[self.regions][self.words]['conv3']
            words = clusters['cluster_centers_'].content.reshape(self.words, 384)
        except Exception as error:  # A damaged pickle can fail in any way.
            raise VprError(
                f"{path} is not RegionVLAD's vocabulary ({error!r}); {weights.reject()}"
            ) from error
        self.fitted['vocabulary'] = words.astype(np.float32)

    def normalised(self, sums: np.ndarray) -> np.ndarray:
        """Give the signed roots of each word's summed residuals."""
        return unit((np.sign(sums) * np.sqrt(np.abs(sums))).ravel())

    def features(self, view: View) -> np.ndarray:
        """Give a row for each region."""
        return strongest_regions(self.infer(view), self.regions)


@dataclass
class ResNetRegions(RegionVlad):
    """RegionVLAD's head on weights that anyone can download."""

    kind = 'region_resnet'
    summary = "RegionVLAD's head on ResNet-50's third stage, with a vocabulary fitted on the map"
    size = 32 * 1024
    chain = (RESNET50_TRUNK,)

    words: int = 32

    prepare = Technique.prepare

    def fit(self, views: Sequence[View]) -> None:
        """Cluster the sample's regions."""
        regions = np.concatenate([each[::2] for each in in_parallel(self.features, views)])
        self.fitted['vocabulary'] = vocabulary(regions, self.words)

    def features(self, view: View) -> np.ndarray:
        """Scale the activations to about AlexNet's range first."""
        features = self.infer(view)
        return unit(strongest_regions(features * (255 / max(features.max(), 1e-6)), self.regions))
