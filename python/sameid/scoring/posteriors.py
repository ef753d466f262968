"""From a score for each class to the classes' probabilities, by one calibration for each."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from sameid.core.arrays import Array


def class_priors(codes: Array, classes: int) -> Array:
    """Each class's share of the samples."""
    return np.bincount(codes, minlength=classes) / len(codes)


def posteriors(llrs: Sequence[Array], priors: Array) -> Array:
    """``(N, classes)``, from each class's log-likelihood ratios ``(N,)`` against all the others."""
    log_shares = -np.logaddexp(0, -np.column_stack(llrs) - np.log(priors / (1 - priors)))
    return softmax(log_shares, axis=1)
