"""Inter-session variability modelling (thesis 3.4, Algorithm 4)."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import Array, Groups, Identities, run_sums
from sameid.core.errors import warn
from sameid.core.estimator import generator
from sameid.core.parallel import thread_count
from sameid.core.stores import Rows, kept
from sameid.models.gmm import GMM
from sameid.models.map import mean_offsets
from sameid.models.sessions import SessionScorer, repeated_people, session_rank
from sameid.models.statistics import Statistics, as_statistics
from sameid.models.subspace import (
    FactorSums,
    Items,
    Piece,
    SubspaceTrainer,
    as_loading,
    in_shards,
    pieces_by_person,
    random_loading,
)
from sameid.models.training import train

# Beyond either, a person's exact system costs more than sweeping to the tolerance.
_EXACT_UNKNOWNS = 3000
_EXACT_RECORDINGS = 64
_EXACT_BATCH_VALUES = 2**24


class ISV(SessionScorer):
    """MAP enrolment and linear scoring, with a subspace of session variation taken out.

    ``rank`` defaults to a size that follows the amount of data, up to 200. People with a single
    recording show no sessions, and take no part in training. ``init`` is a fitted ISV to start
    from.

    Enrolment is exact where that is cheap, and otherwise sweeps until the offset changes by less
    than the share ``sweep_tol``. ``sweeps`` asks for exactly that many sweeps of the thesis's
    Algorithm 3 instead; a few of them are another estimator, not an approximation.

    Fitted: ``ubm_``, ``session_loading_`` ``(C, D, rank)`` in the features' units, and
    ``history_``. Algorithm 4 is not a true EM, so that objective may fall.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        relevance: float = 4,
        init: ISV | None = None,
        max_iter: int = 10,
        tol: float = 1e-3,
        sweeps: int | None = None,
        sweep_tol: float = 1e-5,
        random_state: int | None = 0,
    ) -> None:
        self.rank = rank
        self.relevance = relevance
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.sweeps = sweeps
        self.sweep_tol = sweep_tol
        self.random_state = random_state

    @classmethod
    def from_parameters(cls, ubm: GMM, loading: ArrayLike, relevance: float = 4) -> ISV:
        """A fitted model from U, ``(C, D, R)`` in the features' units."""
        checked = as_loading(loading, ubm, "loading")
        model = cls(checked.shape[2], relevance=relevance)
        model._check_settings()
        model.ubm_, model.session_loading_ = ubm._snapshot(), checked
        return model

    def fit(self, X: Statistics, identities: Identities | None = None) -> Self:
        """Train U on the statistics of recordings, with the identity of each."""
        self._check_settings()
        statistics = as_statistics(X, None if self.init is None else self.init.ubm_)
        ubm = statistics.ubm
        people = Groups.of(identities, len(statistics))
        if 0 < len(people) == len(statistics) and self.rank is None and self.init is None:
            warn(
                "each training person has a single recording, so ISV sees no sessions and scores as"
                " MAP does"
            )
            self.ubm_, self.session_loading_ = ubm, np.zeros((*ubm.means_.shape, 1), np.float32)
            self.history_: list[float] = []
            self.n_iter_ = 0
            return self
        rows, people = repeated_people(people)
        if self.init is None:
            rank = session_rank("rank", self.rank, people, statistics)
            start = random_loading(ubm, rank, generator(self.random_state))
        else:
            start = self.init.session_loading_
        counts, sums = (Rows.of(x)[rows] for x in (statistics._counts, statistics._sums))
        shards = in_shards([*enumerate(x for _, x in pieces_by_person(counts, sums, people))])
        trainer = _Trainer(start, ubm.variances_, self.relevance)
        self.history_ = train(trainer, shards, "ISV", self.max_iter, self.tol)
        self.ubm_, self.session_loading_, self.n_iter_ = ubm, trainer.loading, len(self.history_)
        return self

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_init("rank", lambda init: init.session_loading_.shape[2])

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        sizes, rank = np.diff(starts), self._sessions().rank
        exact = (
            (sizes * rank <= _EXACT_UNKNOWNS) & (sizes <= _EXACT_RECORDINGS) & (self.sweeps is None)
        )
        offsets = np.empty((len(sizes), sums.shape[1]), np.float32)
        # The exact solver holds a packed block for each pair of a person's recordings.
        values = np.cumsum(exact * sizes * (sizes + 1) * (rank**2 / 4 + counts.shape[1] / 2))
        batches = np.where(exact, values // _EXACT_BATCH_VALUES, -1)
        for batch in np.unique(batches):
            chosen = batches == batch
            rows = slice(None) if chosen.all() else np.repeat(chosen, sizes)
            items, own_starts = Items(counts[rows], sums[rows]), np.r_[0, np.cumsum(sizes[chosen])]
            if batch < 0:
                prior = np.full(sums.shape[1], 1 / self.relevance)
                offsets[chosen] = self._sweep(items, own_starts, prior)
            else:
                out = offsets[chosen]
                native.exact_isv(
                    self._sessions().parts, self.relevance, items, own_starts, out, thread_count()
                )
                offsets[chosen] = out
        return offsets


@dataclass
class _Sums(FactorSums):
    """With the people's new ``offsets`` for each piece: adding those joins the lists."""

    offsets: list[Any] = field(default_factory=list)


class _Trainer(SubspaceTrainer):
    """Its shards list numbered pieces. It carries their ``offsets`` into the next iteration."""

    def __init__(self, loading: Array, variances: Array, relevance: float) -> None:
        super().__init__(loading, variances, min_divergence=False)
        self.relevance = relevance
        self.offsets: list[Any] = []

    def accumulate(self, shard: list[tuple[int, Piece]]) -> _Sums:  # type: ignore[override]
        sums = _Sums(**vars(self.empty_sums()))
        for number, piece in shard:
            sums.offsets.append(kept(self._add_people(number, piece, sums)))
        return sums

    def _add_people(self, number: int, piece: Piece, sums: FactorSums) -> Array:
        # x given the last offsets; then u = sum_j (f_j - N_j U x_j) / (tau + n); then B given both
        assert piece.starts is not None
        subspace, items = self.subspace, piece.read()
        last = piece.less(items, self.offsets[number]) if self.offsets else items
        factors = subspace.infer(last, sums)
        counts = run_sums(np.asarray(piece.counts), piece.starts).astype(np.float32)
        rest = subspace.residuals(items, factors, piece.starts)
        offsets = mean_offsets(counts, rest.reshape(*counts.shape, -1), self.relevance)
        subspace.add_cross(piece.less(items, offsets.reshape(rest.shape)), factors, sums)
        return offsets.reshape(rest.shape)

    def update(self, sums: _Sums) -> float:  # type: ignore[override]
        self.offsets = kept(sums.offsets)
        return super().update(sums)
