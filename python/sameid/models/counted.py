"""Records that are a vector and a 1, so that a sum of them carries its count."""

from typing import Any

import numpy as np

from sameid.core.arrays import Array, Groups, check_finite
from sameid.scoring.scorer import Probes, Scorer


def with_counts(vectors: Array) -> Array:
    """Float32 ``(N, D + 1)`` from ``(N, D)`` vectors, which must be finite."""
    check_finite(vectors, "vectors")
    return np.concatenate([vectors, np.ones((len(vectors), 1))], 1, dtype=np.float32)


class CountedProbes(Scorer):
    """Base of the scorers whose probes are such records, and are joined by their mean."""

    def _probes(self, X: Any) -> Probes:
        return Probes(self._records(X))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        totals = groups.totals(probes.vectors)
        return Probes(totals / totals[:, -1:])
