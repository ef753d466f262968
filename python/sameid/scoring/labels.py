"""Target labels, checked."""

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError


def as_labels(labels: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Booleans of this shape, from True or 1 for a target and False, 0 or -1 for a non-target."""
    array = np.asarray(labels)
    if array.shape != shape:
        raise SameIdError(f"the labels have the shape {array.shape}, but the scores need {shape}")
    targets = array if array.dtype == bool else array == 1
    if array.dtype != bool:
        valid = targets | (array == (-1 if (array == -1).any() else 0))
        if not valid.all():
            place = int(valid.argmin())
            raise SameIdError(
                f"label {place} is {array.item(place)!r}; use True or 1 for the same person, "
                "and one of False, 0 or -1 for different people"
            )
    if not targets.any():
        raise SameIdError("there are no target (same-person) trials; both kinds are needed")
    if targets.all():
        raise SameIdError("there are no non-target (impostor) trials; both kinds are needed")
    return targets


def both_kinds(labels: Array) -> bool:
    """Whether Boolean labels hold targets and non-targets."""
    return bool(labels.any() and not labels.all())
