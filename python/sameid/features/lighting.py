"""Taking the lighting out of a grey face."""

from collections.abc import Callable

import numpy as np

from sameid.core.arrays import Array
from sameid.features.extra import library

_GAMMA, _ALPHA, _THRESHOLD = 0.2, 0.1, 10


def tan_triggs(image: Array, radius: int = 5) -> Array:
    """Tan and Triggs's (2010) chain, on pixels from 0 up: float64 between -10 and 10.

    Gamma 0.2; a difference of Gaussians of deviations 1 and 2, cut at ``radius``; two rounds of
    contrast equalisation; and a soft limit.
    """
    compressed = image.astype(np.float64) ** _GAMMA
    bands = _blurred(compressed, 1, radius) - _blurred(compressed, 2, radius)
    # y /= mean(|y|^a)^(1/a), then y /= mean(min(t, |y|)^a)^(1/a); one power serves for both
    powers = np.abs(bands) ** _ALPHA
    if not (first := powers.mean()):
        return bands
    second = np.minimum(powers / first, _THRESHOLD**_ALPHA).mean()
    return _THRESHOLD * np.tanh(bands / (_THRESHOLD * (first * second) ** (1 / _ALPHA)))


def self_quotient(image: Array, deviation: float = 3) -> Array:
    """The logarithm of an image over its own blur (after Wang, Li and Wang 2004)."""
    lifted = image + 0.02 * image.mean()  # or black pixels would outweigh all others
    return np.log(lifted / _blurred(lifted, deviation, round(3 * deviation)))


def equalised(image: Array) -> Array:
    """Histogram equalisation: 255 times the share of pixels that are no brighter."""
    _, places, counts = np.unique(image.round(), return_inverse=True, return_counts=True)
    return (255 * counts.cumsum() / image.size)[places].reshape(image.shape)


LIGHTINGS: dict[str | None, Callable[[Array], Array]] = {
    "tan-triggs": tan_triggs,
    "gamma": lambda image: image**_GAMMA,
    "histogram": equalised,
    None: np.asarray,
}
"""What a front end's ``lighting`` may be. ``"gamma"`` is the first link of the chain alone."""


def _blurred(image: Array, deviation: float, radius: int) -> Array:
    cv2, side = library("cv2"), 2 * radius + 1
    return cv2.GaussianBlur(image, (side, side), deviation, borderType=cv2.BORDER_REFLECT)
