"""Scoring by distance."""

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from sameid.core.arrays import Array, Identities
from sameid.core.errors import SameIdError, check_count
from sameid.models.counted import CountedProbes, with_counts
from sameid.models.scatter import as_vectors
from sameid.scoring.scorer import Models


class Euclidean(CountedProbes):
    """Minus the distance between ``(N, D)`` vectors, summed over their ``parts`` equal pieces.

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
        self._check_settings()
        vectors = as_vectors(X)
        if vectors.shape[1] % self.parts:
            raise SameIdError(f"{vectors.shape[1]} dimensions do not make {self.parts} equal parts")
        return with_counts(vectors)

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(records / records[:, -1:])

    def _tile(self, models: Array, probes: Array) -> Array:
        sides = (np.hsplit(side[:, :-1], self.parts) for side in (models, probes))
        return -np.sum(list(map(cdist, *sides, strict=True)), 0).astype(np.float32)
