"""What turns an image of one modality into a unit vector in its own space, with no torch."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeling.engine import Floats, normalise
from modeling.model import Transfer

# Side, stride and channels of conv1 to conv7.
CONVOLUTIONS = (
    (7, 2, 64),
    (1, 1, 64),
    (3, 2, 128),
    (1, 1, 256),
    (1, 1, 128),
    (3, 2, 256),
    (1, 1, 512),
)
BLOCKS = (1, 2, 3), (4, 5, 6)
"""Each has a residual link from its first convolution's input to its last one's output."""
POOL_SIDE, POOL_STRIDE, LINK_STRIDE = 3, 2, 2
MAX_DEVIATIONS = 10


class Scale(NamedTuple):
    """Of each band, over the training images."""

    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, means: Floats, variances: Floats) -> "Scale":
        """From a row for each image; NaN where a band is all gaps."""
        known = np.isfinite(means)
        counts = np.maximum(1, known.sum(axis=0))
        mean = means.sum(axis=0, where=known) / counts
        deviation = np.sqrt((variances + (means - mean) ** 2).sum(axis=0, where=known) / counts)
        return cls(*(x.astype(np.float32) for x in (mean, np.where(deviation > 0, deviation, 1))))

    def __call__(self, pixels: Floats) -> Floats:
        """A gap gets its band's mean."""
        standard = (pixels - self.mean[:, None, None]) / self.deviation[:, None, None]
        return np.asarray(np.nan_to_num(standard).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))


class Convolution(NamedTuple):
    """With its batch norm folded in."""

    weight: Floats
    bias: Floats

    def __call__(self, maps: Floats, stride: int) -> Floats:
        windows = _windows(maps, self.weight.shape[-1], stride)
        return np.asarray(
            np.tensordot(windows, self.weight, axes=((3, 4, 5), (1, 2, 3))) + self.bias
        )


class ConvNet(NamedTuple):
    """The network that is trained from scratch, on images × bands × height × width."""

    scale: Scale
    convolutions: tuple[Convolution, ...]
    links: tuple[Convolution, ...]
    centre: Floats

    def __call__(self, pixels: Floats) -> Floats:
        def convolve(number: int, maps: Floats) -> Floats:
            return self.convolutions[number](maps, CONVOLUTIONS[number][1])

        maps = np.maximum(convolve(0, self.scale(pixels).transpose(0, 2, 3, 1)), 0)
        maps = _windows(maps, POOL_SIDE, POOL_STRIDE).max(axis=(4, 5))
        for (first, second, last), link in zip(BLOCKS, self.links, strict=True):
            inner = np.maximum(convolve(second, np.maximum(convolve(first, maps), 0)), 0)
            maps = np.maximum(convolve(last, inner) + link(maps, LINK_STRIDE), 0)
        return normalise(maps.mean(axis=(1, 2)) - self.centre)


class Head(NamedTuple):
    """On the frozen features of the backbone, which stands in for that network."""

    centre: Floats
    transfer: Transfer

    def __call__(self, features: Floats) -> Floats:
        return self.transfer(normalise(features - self.centre))


def _windows(maps: Floats, side: int, stride: int) -> Floats:
    """Images × height × width × channels × side × side, padded with zeros."""
    padded = np.pad(maps, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
    return sliding_window_view(padded, (side, side), axis=(1, 2))[:, ::stride, ::stride]  # type: ignore[call-overload,no-any-return]
