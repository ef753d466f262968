"""Bob's way of enrolling several i-vectors: their mean counts as one sample."""

from typing import Any, Self

from sklearn.base import clone

from sameid.core.arrays import Array, Identities
from sameid.core.errors import SameIdError
from sameid.models.averaging import Averaging
from sameid.models.cosine import Cosine
from sameid.models.plda import PLDA
from sameid.scoring.scorer import Models, Probes, Scorer


class MeanVector(Averaging):
    """A ``scorer``, ``Cosine`` or ``PLDA``, that enrols a person's mean vector as one sample.

    Bare, ``PLDA`` counts the samples, and ``Cosine`` scales each to length 1 before the mean.
    """

    def __init__(self, scorer: Cosine | PLDA) -> None:
        self.scorer = scorer

    def __sklearn_is_fitted__(self) -> bool:
        return self.scorer.__sklearn_is_fitted__()

    def fit(self, X: Any, identities: Identities) -> Self:
        """Fit a copy of the scorer, which takes its place."""
        self._check_settings()
        self.scorer = clone(self.scorer).fit(X, identities)
        return self

    @property
    def _inner(self) -> Scorer:
        return self.scorer

    def _check_settings(self) -> None:
        if type(self.scorer) not in (Cosine, PLDA):
            raise SameIdError(f"MeanVector needs Cosine or PLDA, not {type(self.scorer).__name__}")

    def _records(self, X: Any) -> Array:
        self._check_settings()
        return super()._records(X)

    def _models(self, records: Array, starts: Array) -> Models:
        return self.scorer._models(self.scorer._records(records[:, :-1] / records[:, -1:]), starts)

    def _probes(self, X: Any) -> Probes:
        return self.scorer._probes(X)
