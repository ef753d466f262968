"""Joint factor analysis (thesis 3.4, Algorithm 5)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, Groups, Identities, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError
from sameid.core.estimator import derived, generator
from sameid.core.stores import Rows, kept
from sameid.models.gmm import GMM
from sameid.models.sessions import SessionScorer, repeated_people, session_rank
from sameid.models.statistics import Statistics, as_statistics
from sameid.models.subspace import (
    Items,
    Piece,
    Subspace,
    SubspaceTrainer,
    as_loading,
    choose_rank,
    factors_of,
    in_shards,
    person_totals,
    pieces,
    pieces_by_person,
    random_loading,
)
from sameid.models.training import Sums, train


class JFA(SessionScorer):
    """A person's offset is ``V y + d * z``, and each recording adds ``U x`` to it.

    The ranks of V and U default to sizes that follow the amount of data. V, U and d are trained in
    turn, each for up to ``max_iter`` iterations. d starts at what MAP's ``relevance`` stands for,
    and stays there unless ``update_diagonal``: that is the thesis's third stage, but with a few
    hundred people V has fitted them too well, and d collapses. ``sweeps`` and ``sweep_tol`` are as
    in ``ISV``.

    Fitted, in the features' units: ``identity_loading_`` and ``session_loading_`` ``(C, D, rank)``
    and ``diagonal_`` ``(C, D)``; also ``ubm_``, and ``histories_``, each stage's objective.
    """

    def __init__(
        self,
        identity_rank: int | None = None,
        session_rank: int | None = None,
        *,
        relevance: float = 4,
        update_diagonal: bool = False,
        max_iter: int = 10,
        tol: float = 1e-3,
        sweeps: int | None = None,
        sweep_tol: float = 1e-5,
        random_state: int | None = 0,
    ) -> None:
        self.identity_rank = identity_rank
        self.session_rank = session_rank
        self.relevance = relevance
        self.update_diagonal = update_diagonal
        self.max_iter = max_iter
        self.tol = tol
        self.sweeps = sweeps
        self.sweep_tol = sweep_tol
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls, ubm: GMM, identity_loading: ArrayLike, session_loading: ArrayLike, diagonal: ArrayLike
    ) -> JFA:
        """A fitted model from V and U ``(C, D, rank)`` and d ``(C, D)``, in feature units."""
        between = as_loading(identity_loading, ubm, "identity_loading")
        within = as_loading(session_loading, ubm, "session_loading")
        scales = as_matrix(diagonal, "diagonal").astype(np.float64, order="C")
        if scales.shape != ubm.means_.shape:
            raise SameIdError(
                f"diagonal must have the shape {ubm.means_.shape}, not {scales.shape}"
            )
        check_finite(scales, "diagonal")
        model = cls(between.shape[2], within.shape[2])
        model.ubm_, model.diagonal_ = ubm._snapshot(), scales
        model.identity_loading_, model.session_loading_ = between, within
        return model

    def fit(self, X: Statistics, identities: Identities | None = None) -> Self:
        """Train on the statistics of recordings, with the identity of each."""
        self._check_settings()
        statistics = as_statistics(X)
        ubm, people = statistics.ubm, Groups.of(identities, len(statistics))
        rows, repeated = repeated_people(people)
        limits = (len(people), f"{len(people)} people"), (ubm.means_.size, "a UBM of this size")
        identity_rank = choose_rank(
            "identity_rank", self.identity_rank, min(100, len(people) / 4), limits
        )
        within_rank = session_rank("session_rank", self.session_rank, people, statistics)
        rng, histories = generator(self.random_state), {}

        def trained(name: str, rank: int, parts: list[Piece]) -> Subspace:
            trainer = SubspaceTrainer(random_loading(ubm, rank, rng), ubm.variances_, False)
            shards = in_shards(parts)
            histories[name] = train(trainer, shards, f"JFA {name}", self.max_iter, self.tol)
            return trainer.subspace

        # V on each person's totals; U on the recordings less V y; d on what both leave.
        arrays = Rows.of(statistics._counts), Rows.of(statistics._sums)
        counts, sums = (person_totals(x, people) for x in arrays)
        between = trained("V", identity_rank, pieces(counts, sums))
        factors = factors_of(Statistics._of(counts, sums, ubm, None), between)
        del sums
        own = factors[np.array(repeated.labels)]  # which are positions among all the people
        parts = [
            piece._replace(offsets=kept(between.expand(own[members])))
            for members, piece in pieces_by_person(arrays[0][rows], arrays[1][rows], repeated)
        ]
        within = trained("U", within_rank, parts)
        del parts
        diagonal = _DiagonalTrainer(ubm.variances_, self.relevance)
        if self.update_diagonal:
            rest = Rows(
                [
                    kept(_rest(within, piece._replace(offsets=between.expand(factors[members]))))
                    for members, piece in pieces_by_person(*arrays, people)
                ]
            )
            shards = [(counts[part], rest[part]) for part in blocks(len(rest), 32)]
            histories["d"] = train(diagonal, shards, "JFA d", self.max_iter, self.tol)
        self.ubm_, self.histories_ = ubm, histories
        self.identity_loading_, self.session_loading_ = between.loading, within.loading
        self.diagonal_ = diagonal.scales * diagonal.deviations
        return self

    @derived
    def _identities(self) -> Subspace:
        return Subspace(self.identity_loading_, self.ubm_.variances_)

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        prior = self.diagonal_**2 / self.ubm_.variances_
        return self._sweep(Items(counts, sums), starts, prior, self._identities())


def _rest(sessions: Subspace, piece: Piece) -> Array:
    """What a piece's offsets and the sessions leave of each person's sums."""
    items = piece.read()
    return sessions.residuals(items, sessions.infer(items), piece.starts)


@dataclass
class _DiagonalSums(Sums):
    cross: Array
    weighted: Array
    objective: float
    people: int


class _DiagonalTrainer:
    """EM for d (3.40, 3.44), in units of the UBM's deviations."""

    def __init__(self, variances: Array, relevance: float) -> None:
        self.deviations = np.sqrt(variances)
        self.scales = np.full_like(variances, relevance**-0.5)

    def accumulate(self, shard: tuple[Any, Any]) -> _DiagonalSums:
        # l = 1 + d^2 n, z = d r / l; then d <- sum r z / sum n (1/l + z^2)
        counts, rest = (
            np.asarray(shard[0])[..., None],
            np.asarray(shard[1]).reshape(-1, *self.scales.shape) / self.deviations,
        )
        precisions = 1 + self.scales**2 * counts
        factors = self.scales * rest / precisions
        cross, weighted = (rest * factors).sum(0), (counts * (1 / precisions + factors**2)).sum(0)
        objective = ((self.scales * cross).sum() - np.log(precisions).sum()) / 2
        return _DiagonalSums(cross, weighted, objective, len(rest))

    def update(self, sums: _DiagonalSums) -> float:
        seen = sums.weighted > 1e-9
        self.scales = np.where(seen, sums.cross / np.where(seen, sums.weighted, 1), self.scales)
        return sums.objective / sums.people
