"""Setting the least sure trials aside, for a person or a second try (Idiap 2003, 4)."""

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array

POINTS = 1000


def quantiles(ordered: Array) -> Array:
    """``POINTS`` scores that each stand for an equal share of the sorted ones."""
    return ordered[((np.arange(POINTS) + 0.5) * len(ordered) / POINTS).astype(int)].astype(float)


def margins(kinds: Array, threshold: float, shares: ArrayLike, prior: float = 0.5) -> Array:
    """The distances from the threshold, strictly within which about these shares of trials lie.

    ``kinds`` ``(2, POINTS)`` has the quantiles of the targets, whose part of all trials is
    ``prior``, and of the others.
    """
    weights = np.repeat([prior, 1 - prior], kinds.shape[1])
    distances = np.abs(kinds - threshold).ravel()
    shares = np.asarray(shares)
    return np.quantile(distances, shares, weights=weights, method="inverted_cdf") * (shares > 0)
