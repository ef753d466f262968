"""Enrolling several vectors by their mean, and Kaldi's way of it: preprocess that mean."""

from typing import Any, Self

from sameid.core.arrays import Array, Identities
from sameid.core.errors import SameIdError
from sameid.models.counted import with_counts
from sameid.models.plda import PLDA
from sameid.models.scatter import as_vectors
from sameid.models.system import System, uncalibrated
from sameid.scoring.scorer import Models, Probes, Scorer


class Averaging(Scorer):
    """Base of the scorers that enrol a person's mean vector with an ``_inner`` scorer.

    A record is a sum of vectors, then their count.
    """

    @property
    def _inner(self) -> Scorer:
        raise NotImplementedError

    def _records(self, X: Any) -> Array:
        return with_counts(as_vectors(X))

    def _joined(self, *arguments: Any) -> Probes:
        return self._inner._joined(*arguments)

    def _probe_offsets(self, *arguments: Any) -> Array | None:
        return self._inner._probe_offsets(*arguments)

    def _against(self, *arguments: Any) -> Models:
        return self._inner._against(*arguments)


class AverageFirst(Averaging):
    """Scores as Kaldi's recipes do, with a ``system`` of vector transformers and a PLDA.

    A ``System`` puts each enrolment vector through its steps. This puts a person's mean through
    them, and counts it as so many vectors. For one vector a person, the two agree.
    """

    def __init__(self, system: System) -> None:
        self.system = system

    def __sklearn_is_fitted__(self) -> bool:
        return self.system.__sklearn_is_fitted__()

    def fit(self, X: Any, identities: Identities) -> Self:
        """Fit a copy of the system, which takes its place."""
        self.system = uncalibrated(self.system, X, identities)
        return self

    @property
    def _inner(self) -> PLDA:
        if type(plda := self.system.steps[-1]) is not PLDA or self.system.norm is not None:
            raise SameIdError("AverageFirst needs a system that ends in PLDA and has no norm")
        return plda

    def _models(self, records: Array, starts: Array) -> Models:
        counts = records[:, -1:]
        means = self._inner._records(self.system.transform(records[:, :-1] / counts))
        return self._inner._models(means * counts, starts)

    def _probes(self, X: Any) -> Probes:
        return self._inner._probes(self.system.transform(X))
