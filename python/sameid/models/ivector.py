"""Total variability (thesis 3.48-3.53, Algorithm 6)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError, check_choice, check_number
from sameid.core.estimator import Transformer, derived, generator
from sameid.models.gmm import GMM
from sameid.models.statistics import Statistics, as_statistics
from sameid.models.subspace import (
    FactorSums,
    Subspace,
    SubspaceTrainer,
    as_loading,
    check_rank,
    choose_rank,
    factors_of,
    in_shards,
    pieces,
    random_loading,
)
from sameid.models.training import check_schedule, train


class IVector(Transformer):
    """``Statistics`` to float32 ``(N, rank)`` i-vectors.

    ``rank`` defaults to a size that follows the number of recordings, up to 400. ``init`` is a
    fitted ``IVector`` to start from. ``update_variances`` re-estimates the residual variances
    where the statistics hold squares: in a ``System``, or from ``GMM.transform(X, squares=True)``;
    none falls below ``variance_floor`` times the UBM's. ``tol`` is in nats a recording.
    ``min_divergence`` rescales the loading after each update, so that the prior fits the factors.

    Fitted: ``ubm_``, ``loading_`` ``(C, D, rank)`` and ``variances_`` ``(C, D)`` in the features'
    units, and ``history_``, the objective per recording before each update.
    """

    ubm_: GMM
    loading_: Array
    variances_: Array
    shift_: Array | None = None  # of an imported extractor's own means from the UBM's

    def __init__(
        self,
        rank: int | None = None,
        *,
        init: IVector | None = None,
        max_iter: int = 10,
        tol: float = 1e-3,
        min_divergence: bool = True,
        update_variances: bool = True,
        variance_floor: float = 0.01,
        random_state: int | None = 0,
    ) -> None:
        self.rank = rank
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.min_divergence = min_divergence
        self.update_variances = update_variances
        self.variance_floor = variance_floor
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls,
        ubm: GMM,
        loading: ArrayLike,
        variances: ArrayLike | None = None,
        means: ArrayLike | None = None,
    ) -> IVector:
        """A fitted extractor from a ``(C, D, R)`` loading in the features' units.

        The residual ``variances`` and the ``means`` that the loading starts from, both ``(C, D)``,
        are the UBM's unless given.
        """
        checked = as_loading(loading, ubm, "loading")
        residual = (
            ubm if variances is None else GMM.from_parameters(ubm.weights_, ubm.means_, variances)
        )
        extractor = cls(checked.shape[2])
        extractor.ubm_, extractor.loading_, extractor.variances_ = (
            ubm._snapshot(),
            checked,
            residual.variances_,
        )
        if means is not None:
            own = GMM.from_parameters(ubm.weights_, means, ubm.variances_).means_
            extractor.shift_ = (own - ubm.means_).astype(np.float32)
        return extractor

    def fit(self, X: Statistics, y: object = None) -> Self:
        """Train on the statistics of recordings; no labels are needed."""
        self._check_settings()
        statistics = as_statistics(X, None if self.init is None else self.init.ubm_)
        ubm, count = statistics.ubm, len(statistics)
        if count < 2:
            raise SameIdError(f"total variability needs at least 2 recordings, not {count}")
        if self.init is None:
            limits = (count, f"{count} recordings"), (ubm.means_.size, "a UBM of this size")
            rank = choose_rank("rank", self.rank, min(400, count / 4, 2 * count**0.5), limits)
            start = random_loading(ubm, rank, generator(self.random_state)), ubm.variances_
        else:
            start = self.init.loading_, self.init.variances_
        trainer = _Trainer(*start, self.min_divergence)
        if self.update_variances and statistics._squares is not None:
            trainer.counts = _total(statistics._counts)[:, None]
            trainer.squares = _total(statistics._squares)
            trainer.floor = self.variance_floor * ubm.variances_
        shards = in_shards(pieces(statistics._counts, statistics._sums))
        self.history_ = train(trainer, shards, "total variability", self.max_iter, self.tol)
        self.ubm_, self.loading_, self.variances_ = ubm, trainer.loading, trainer.variances
        self.n_iter_ = len(self.history_)
        if self.shift_ is not None:
            self.shift_ = None
        return self

    def transform(self, X: Statistics) -> Array:
        """The posterior mean of each recording's factor. A batch is far faster than a loop."""
        if self.shift_ is not None:
            given = as_statistics(X, self.ubm_)
            sums = given.sums - given.counts[..., None] * self.shift_
            X = Statistics(given.counts, sums, given.ubm)
        subspace, statistics = self._subspace(), as_statistics(X, self.ubm_)
        return factors_of(statistics, subspace)

    def _check_settings(self) -> None:
        check_rank("rank", self.rank)
        check_schedule(self.max_iter, self.tol)
        check_number("variance_floor", self.variance_floor, positive=True, most=1)
        for name in "min_divergence", "update_variances":
            check_choice(name, getattr(self, name), [False, True])
        self._check_init("rank", lambda init: init.loading_.shape[2])

    @derived
    def _subspace(self) -> Subspace:
        return Subspace(self.loading_, self.variances_)


def _total(rows: Any) -> Array:
    """The float64 sum of an array's rows, which may be on disk."""
    parts = (np.asarray(rows[part]).sum(0, dtype=np.float64) for part in blocks(len(rows), 256))
    return sum(parts, np.zeros(rows.shape[1:]))


class _Trainer(SubspaceTrainer):
    """With ``squares``, the totals over the training set, it re-estimates the variances."""

    squares: Array | None = None
    counts: Array
    floor: Array

    def update(self, sums: FactorSums) -> float:
        if self.squares is not None:  # the part of the objective that the variances alone decide
            terms = self.counts * np.log(2 * np.pi * self.variances) + self.squares / self.variances
            sums.objective -= terms.sum() / 2
        return super().update(sums)

    def _update_variances(self, loading: Array, sums: FactorSums) -> None:
        if self.squares is None:
            return
        # v = (s - rowsum(T * B)) / n; a component that hardly a frame visited keeps its own
        explained = np.einsum(
            "cdr,crd->cd", loading, sums.cross.reshape(len(loading), -1, loading.shape[1])
        )
        estimate = np.maximum(
            (self.squares - explained) / np.maximum(self.counts, 1e-3), self.floor
        )
        self.variances = np.where(self.counts > 1e-3, estimate, self.variances)
