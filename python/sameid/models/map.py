"""MAP adaptation and linear scoring (thesis Algorithm 2, 3.21)."""

from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Groups, Identities
from sameid.core.errors import SameIdError, check_number
from sameid.models.gmm import GMM
from sameid.models.statistics import Statistics, as_statistics
from sameid.scoring.scorer import Models, Probes, Scorer


class LinearScorer(Scorer):
    """Base of the scorers of ``Statistics``: ``<offset / variances, sums> / frames``.

    A subclass says how a person's means are offset from the UBM's.
    """

    ubm_: GMM
    relevance: float

    def fit(self, X: Statistics, identities: Identities | None = None) -> Self:
        """Note the UBM of the statistics, for a scorer that has nothing else to learn."""
        self._check_settings()
        self.ubm_ = as_statistics(X).ubm
        return self

    def _check_settings(self) -> None:
        check_number("relevance", self.relevance, positive=True)

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        """``(people, C * D)``, from counts ``(records, C)`` and sums ``(records, C * D)``."""
        raise NotImplementedError

    def _compensated(self, statistics: Statistics) -> Array:
        """The probes' sums, ``(N, C * D)``, less what is not the person's."""
        return statistics.supervectors

    def _statistics(self, X: object) -> Statistics:
        self._check_fitted()
        return as_statistics(X, self.ubm_)

    def _records(self, X: Statistics) -> Array:
        statistics = self._statistics(X)
        return np.hstack([statistics.counts, statistics.supervectors])

    def _models(self, records: Array, starts: Array) -> Models:
        components = len(self.ubm_.means_)
        offsets = self._offsets(records[:, :components], records[:, components:], starts)
        return Models(offsets / self.ubm_.variances_.ravel().astype(np.float32))

    def _probes(self, X: Statistics) -> Probes:
        statistics = self._statistics(X)
        return Probes(self._compensated(statistics), 1 / statistics.counts.sum(1, dtype=np.float64))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        assert probes.scales is not None
        return Probes(groups.totals(probes.vectors), 1 / groups.totals(1 / probes.scales))


class MAP(LinearScorer):
    """The UBM with its means adapted, scored by the linearised log-likelihood ratio per frame.

    ``relevance`` is the number of frames at which a component's own data weighs as much as the UBM.
    """

    def __init__(self, relevance: float = 4) -> None:
        self.relevance = relevance

    def adapt(self, X: Statistics, *, weights: bool = False, variances: bool = False) -> GMM:
        """The UBM adapted to all of these recordings: its means, and on request the rest.

        Variances need statistics from ``GMM.transform(frames, squares=True)``.
        """
        self._check_settings()
        statistics = as_statistics(X)
        if not len(statistics):
            raise SameIdError("there are no recordings to adapt to")
        if variances and statistics.squares is None:
            raise SameIdError("adapting variances needs GMM.transform(frames, squares=True)")
        counts, sums = (x.sum(0, dtype=np.float64) for x in (statistics.counts, statistics.sums))
        squares: Any = np.sum(np.asarray(statistics.squares), 0, float) if variances else None
        adapted = adapt_parameters(statistics.ubm, self.relevance, counts, sums, squares, weights)
        return GMM.from_parameters(*adapted)

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        shaped = sums.reshape(*counts.shape, -1)
        return mean_offsets(counts, shaped, self.relevance).reshape(sums.shape)


def mean_offsets(counts: Array, sums: Array, relevance: float) -> Array:
    """``f / (n + tau)`` for counts ``(..., C)`` and centred sums ``(..., C, D)``."""
    return sums / (counts[..., None] + float(relevance))


def adapt_parameters(
    ubm: GMM, relevance: float, counts: Array, sums: Array, squares: Array | None, weights: bool
) -> tuple[Array, Array, Array]:
    """One person's weights, means and variances. Variances are adapted if there are squares."""
    offsets = mean_offsets(counts, sums, relevance)
    new_weights, variances = ubm.weights_, ubm.variances_
    if weights:  # proportional to a n / K + (1 - a) w, with a = n / (n + tau)
        trust = counts / (counts + relevance)
        new_weights = trust * counts / counts.sum() + (1 - trust) * ubm.weights_
        new_weights /= new_weights.sum()
    if (
        squares is not None
    ):  # (s + tau v) / (n + tau) - offset^2, which the prior's share bounds below
        prior = mean_offsets(counts, relevance * ubm.variances_, relevance)
        variances = prior + np.maximum(mean_offsets(counts, squares, relevance) - offsets**2, 0)
    return new_weights, ubm.means_ + offsets, variances
