"""PLDA's covariances for a new domain, from unlabelled vectors of it."""

import numpy as np
import scipy.linalg

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, check_choice, check_number
from sameid.models.scatter import Scatter, is_positive

_SHARES = {"kaldi": (0.7, 0.3), "coral": None, "coral+": (0.8, 0.8)}


def adapt(
    mean: Array,
    between: Array,
    within: Array,
    domain: Scatter,
    shrinkage: float,
    method: str,
    between_share: float | None,
    within_share: float | None,
) -> tuple[Array, Array]:
    """The new between and within covariances; see ``PLDA.adapt``."""
    check_choice("method", method, _SHARES)
    given, defaults = (between_share, within_share), _SHARES[method]
    if defaults is None and given != (None, None):
        raise SameIdError("the method 'coral' takes no shares; 'coral+' does")
    shares = [usual if x is None else x for x, usual in zip(given, defaults or (1, 1), strict=True)]
    for name, share in zip(("between", "within"), shares, strict=True):
        check_number(name, share, most=1)

    # A model that was shrunk must not take the raw covariance of yet fewer vectors at face value.
    old = between + within
    new = (1 - shrinkage) * domain.total / domain.count + shrinkage * old
    if method == "kaldi":
        extra = excess(new + np.outer(domain.mean - mean, domain.mean - mean), old)
        return between + shares[0] * extra, within + shares[1] * extra
    if not is_positive(new - 1e-4 * old):  # too few vectors, or dead dimensions
        trust = domain.count / (domain.count + len(old))
        new = trust * new + (1 - trust) * old
    mapping = _power(new, 0.5) @ _power(old, -0.5)
    mapped = mapping @ between @ mapping.T, mapping @ within @ mapping.T
    if method == "coral":
        return mapped
    return between + shares[0] * excess(mapped[0], between), within + shares[1] * excess(
        mapped[1], within
    )


def excess(new: Array, old: Array) -> Array:
    """What ``old`` lacks of ``new``, in the axes that make both diagonal, even if singular."""
    # With new + old = R R' and R^+ new R^+' = V c V', the excess is R V max(2c - 1, 0) V' R'.
    values, directions = scipy.linalg.eigh(new + old)
    kept = values > 1e-12 * values[-1]
    root, inverse = (directions[:, kept] * values[kept] ** power for power in (0.5, -0.5))
    shares, axes = np.linalg.eigh(inverse.T @ new @ inverse)
    factor = root @ axes * np.sqrt(np.maximum(2 * shares - 1, 0))
    return factor @ factor.T


def _power(covariance: Array, exponent: float) -> Array:
    values, directions = scipy.linalg.eigh(covariance)
    return directions * np.maximum(values, 1e-15 * values[-1]) ** exponent @ directions.T
