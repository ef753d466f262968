"""Enrolment within a subspace of voices (Idiap 2003, 2.1), in Kenny's probabilistic form."""

from typing import Self

from sameid.core.arrays import Array, Groups, Identities
from sameid.core.errors import SameIdError
from sameid.core.estimator import derived, generator
from sameid.core.stores import Rows
from sameid.models.map import LinearScorer
from sameid.models.statistics import Statistics, as_statistics
from sameid.models.subspace import (
    Items,
    Subspace,
    SubspaceTrainer,
    check_rank,
    choose_rank,
    in_shards,
    person_totals,
    pieces,
    random_loading,
)
from sameid.models.training import check_schedule, train


class Eigenvoices(LinearScorer):
    """A person's offset from the UBM's means is ``V y``. It is scored as ``MAP`` is.

    V is trained by EM on each training person's pooled statistics, and y is its posterior mean.
    ``rank`` defaults to half the training people, up to 200. Fitted: ``ubm_``, ``loading_``
    ``(C, D, rank)`` in the features' units, ``history_`` and ``n_iter_``.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: int | None = 0,
    ) -> None:
        self.rank = rank
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Statistics, identities: Identities | None = None) -> Self:
        """Train V on the statistics of recordings, with the identity of each."""
        self._check_settings()
        statistics = as_statistics(X)
        ubm, people = statistics.ubm, Groups.of(identities, len(statistics))
        if len(people) < 2:
            raise SameIdError("eigenvoices need at least 2 training people")
        limits = (len(people), f"{len(people)} people"), (ubm.means_.size, "a UBM of this size")
        rank = choose_rank("rank", self.rank, min(200, len(people) / 2), limits)
        start = random_loading(ubm, rank, generator(self.random_state))
        trainer = SubspaceTrainer(start, ubm.variances_, min_divergence=True)
        totals = (person_totals(Rows.of(x), people) for x in (statistics._counts, statistics._sums))
        shards = in_shards(pieces(*totals))
        self.history_ = train(trainer, shards, "eigenvoices", self.max_iter, self.tol)
        self.n_iter_ = len(self.history_)
        self.ubm_, self.loading_ = ubm, trainer.loading
        return self

    def _check_settings(self) -> None:
        check_rank("rank", self.rank)
        check_schedule(self.max_iter, self.tol)

    @derived
    def _subspace(self) -> Subspace:
        return Subspace(self.loading_, self.ubm_.variances_)

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        return self._subspace().expand(self._subspace().infer(Items(counts, sums)))
