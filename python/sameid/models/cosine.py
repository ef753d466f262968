"""Cosine scoring (thesis 3.59)."""

from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Groups, Identities
from sameid.models.scatter import as_vectors
from sameid.models.transforms import with_length
from sameid.scoring.scorer import Models, Probes, Scorer


class Cosine(Scorer):
    """The cosine of the angle between ``(N, D)`` vectors. It learns nothing, and works unfitted.

    Several vectors of a person, or of a probe, are each scaled to length 1 and then averaged.
    """

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Nothing to learn."""
        return self

    def _records(self, X: Any) -> Array:
        return with_length(as_vectors(X)).astype(np.float32, copy=False)

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(with_length(records, name="the people's mean vectors"))

    def _probes(self, X: Any) -> Probes:
        return Probes(self._records(X))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(with_length(groups.totals(probes.vectors), name="the groups' mean vectors"))
