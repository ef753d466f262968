"""Scoring by distance."""

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from sameid.core.arrays import Array, Groups, Identities, check_finite
from sameid.core.errors import SameIdError, check_count
from sameid.models.scatter import as_vectors
from sameid.scoring.scorer import Models, Probes, Scorer


class Euclidean(Scorer):
    """Minus the distance between vectors, summed over their ``parts`` equal pieces.

    It learns nothing. Several vectors of a person, or of a probe, are averaged.
    """

    def __init__(self, parts: int = 1) -> None:
        self.parts = parts

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Nothing to learn."""
        return self

    def _check_settings(self) -> None:
        check_count("parts", self.parts)

    def _records(self, X: Any) -> Array:
        """Each vector and a 1, so that a sum of records carries their count."""
        self._check_settings()
        vectors = as_vectors(X)
        check_finite(vectors, "vectors")
        if vectors.shape[1] % self.parts:
            raise SameIdError(f"{vectors.shape[1]} dimensions do not make {self.parts} equal parts")
        return np.column_stack([vectors, np.ones(len(vectors))]).astype(np.float32)

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(records / records[:, -1:])

    def _probes(self, X: Any) -> Probes:
        return Probes(self._records(X))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        totals = groups.totals(probes.vectors)
        return Probes(totals / totals[:, -1:])

    def _tile(self, models: Array, probes: Array) -> Array:
        sides = (np.hsplit(side[:, :-1], self.parts) for side in (models, probes))
        return -np.sum(list(map(cdist, *sides)), 0).astype(np.float32)
