"""How sure a score is, from 0 to 1, by where the training scores lie (Idiap 2003, 4).

Each measure is ``|P(same | score) - P(different | score)|`` at even odds. It is fitted on scores
``(N,)`` with Boolean labels, and gives a table that its second function applies.
"""

import numpy as np

from sameid.core.arrays import Array

_BINS = 20


def fit_gaussians(scores: Array, labels: Array) -> Array:
    """The mean and the deviation of the targets, then of the others: ``(2, 2)``."""
    least = 1e-3 * scores.std() or 1
    return np.array([(x.mean(), max(x.std(), least)) for x in (scores[labels], scores[~labels])])


def by_gaussians(table: Array, scores: Array) -> Array:
    """With a Gaussian for each kind of trial."""
    same, different = (
        -(((scores - mean) / width) ** 2) / 2 - np.log(width) for mean, width in table
    )
    return np.abs(np.tanh((same - different) / 2))


def fit_histogram(scores: Array, labels: Array) -> Array:
    """The upper edge of each of 20 bins that weigh alike, and its confidence: ``(2, bins)``."""
    weights = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    shares = np.arange(1, _BINS) / _BINS
    edges = np.unique(np.quantile(scores, shares, weights=weights, method="inverted_cdf"))
    bins = edges.searchsorted(scores)
    lead, total = (
        np.bincount(bins, x, len(edges) + 1) for x in (np.where(labels, weights, -weights), weights)
    )
    return np.array([np.r_[edges, np.inf], np.abs(lead) / np.where(total > 0, total, 1)])


def by_histogram(table: Array, scores: Array) -> Array:
    """With the shares of the two kinds in the score's bin."""
    return table[1, table[0].searchsorted(scores)]


MEASURES = {"gaussian": (fit_gaussians, by_gaussians), "histogram": (fit_histogram, by_histogram)}
