"""Probabilistic linear discriminant analysis, in the thesis's scalable form (chapter 4).

In the coordinates ``u = transform_ @ (x - mean_)`` the within covariance is the identity and the
between covariance is ``diag(psi_)``. With ``a = sqrt(psi) u``, n samples of a person enter every
likelihood only through n and the sum s of their a.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import (
    Array,
    Groups,
    Identities,
    as_matrix,
    as_numbers,
    blocks,
    check_finite,
)
from sameid.core.errors import SameIdError, check_choice, check_count, check_number, warn
from sameid.core.estimator import derived
from sameid.core.parallel import single_blas_thread, thread_count
from sameid.core.product import Projection
from sameid.models import plda_adaptation, shrinkage
from sameid.models.counted import with_counts
from sameid.models.plda_training import ClassRows, Trainer
from sameid.models.scatter import Scatter, as_vectors, in_columns, is_positive, shrunk
from sameid.models.subspace import choose_rank
from sameid.models.training import check_schedule, train
from sameid.models.transforms import Affine, with_length
from sameid.scoring.scorer import Models, Probes, Scorer


class PLDA(Scorer):
    """Scores vectors by the log-likelihood ratio of "one person" against "two", in nats.

    identity_rank
        The rank of the between-person covariance; by default full.
    session_rank
        If given, the within covariance is the thesis's, of that rank plus a diagonal; else full.
    shrinkage
        The share by which the covariances move towards multiples of the identity: one number, a
        pair for (between, within), or ``"auto"`` to choose both on held-out people, or none where
        the data are plentiful. A given ``identity_rank`` leaves the between covariance as it is.
    length_norm
        ``None``, or Kaldi's ``"model"`` or ``"simple"`` normalisation within the model's space.
    tol
        In nats a sample.

    Fitted: ``mean_`` ``(D,)``, ``between_`` and ``within_`` ``(D, D)``; their diagonal form
    ``transform_`` and ``psi_``, as in Kaldi; ``shrinkage_``, ``n_iter_`` and ``history_``.
    """

    mean_: Array
    between_: Array
    within_: Array
    transform_: Array
    psi_: Array
    shrinkage_: tuple[float, float] = (0, 0)

    def __init__(
        self,
        identity_rank: int | None = None,
        session_rank: int | None = None,
        *,
        shrinkage: str | float | tuple[float, float] = "auto",
        length_norm: str | None = None,
        max_iter: int = 100,
        tol: float = 1e-4,
    ) -> None:
        self.identity_rank = identity_rank
        self.session_rank = session_rank
        self.shrinkage = shrinkage
        self.length_norm = length_norm
        self.max_iter = max_iter
        self.tol = tol

    @classmethod
    def from_covariances(
        cls, mean: ArrayLike, between: ArrayLike, within: ArrayLike, **settings: Any
    ) -> Self:
        """A fitted model from a ``(D,)`` mean and ``(D, D)`` covariances."""
        centre = as_numbers(mean, "mean").astype(float).ravel()
        check_finite(centre, "mean")
        matrices = [
            _as_covariance(x, name, len(centre))
            for name, x in [("between", between), ("within", within)]
        ]
        if not is_positive(matrices[1]):
            raise SameIdError("within must be positive definite")
        model = cls(**settings)
        model._check_settings()
        model._set(centre, *matrices)
        return model

    @single_blas_thread()
    def fit(self, X: Any, identities: Identities) -> Self:
        """Train on ``(N, D)`` vectors, with the identity of each."""
        self._check_settings()
        vectors = as_vectors(X)
        people = Groups.of(identities, len(vectors))
        whole = Scatter.labelled(vectors, people, "PLDA")
        if len(people) < 2:
            raise SameIdError("PLDA needs at least 2 people, to see how they differ")
        columns = whole.independent_columns()
        scatter = whole.projected(columns)
        if (width := len(scatter.total)) < len(whole.total):
            warn(
                f"the training vectors have rank {width} in {len(whole.total)} dimensions; "
                "directions in which they do not vary are ignored"
            )
        self.shrinkage_ = self._shares(
            scatter, people, lambda rows: in_columns(vectors[rows] - whole.mean, columns)
        )
        trainer, shift = self._trained(scatter, vectors, people, columns)
        between = trainer.between @ trainer.between.T
        if self.identity_rank is None:
            between = shrunk(between, self.shrinkage_[0])
        self._set(*whole.restored(columns, shift, between, trainer.within))
        return self

    def log_likelihood(self, X: Any, identities: Identities | None = None) -> Any:
        """The log density of ``(n, D)`` vectors as one person's, in nats, in time linear in n.

        With ``identities``: that of each person's vectors, in order of first appearance.
        """
        self._check_fitted()
        coordinates = self._map(len(self.psi_)).transform(as_vectors(X).astype(float, copy=False))
        people = Groups.of(
            [0] * len(coordinates) if identities is None else identities, len(coordinates)
        )
        if not len(people):
            raise SameIdError("there are no vectors")
        # -n/2 (D ln 2 pi + ln det W) - sum |u|^2 / 2 + phi(n, s)
        constant = len(self.psi_) * np.log(2 * np.pi) + self._log_determinant()
        squares = np.bincount(people.codes, np.einsum("ij,ij->i", coordinates, coordinates))
        shared = evidence(self.psi_, people.sizes, people.totals(coordinates) * np.sqrt(self.psi_))
        totals = shared - (people.sizes * constant + squares) / 2
        return float(totals[0]) if identities is None else totals

    @single_blas_thread()
    def adapt(
        self,
        X: Any,
        method: str = "kaldi",
        *,
        between: float | None = None,
        within: float | None = None,
    ) -> Self:
        """A new model for the domain of these unlabelled ``(N, D)`` vectors; this one is unchanged.

        The mean becomes theirs. ``"kaldi"`` adds shares ``between`` (0.7) and ``within`` (0.3) of
        their excess variance; ``"coral"`` maps both covariances so that the total is theirs;
        ``"coral+"`` adds shares (0.8 each) of whatever that mapping would add. Their covariance
        first moves towards the model's by the within share of ``shrinkage_``.
        """
        self._check_fitted()
        scatter = Scatter.of(as_vectors(X, len(self.mean_)))
        adapted = copy.copy(self)
        covariances = plda_adaptation.adapt(
            self.mean_,
            self.between_,
            self.within_,
            scatter,
            self.shrinkage_[1],
            method,
            between,
            within,
        )
        adapted._set(scatter.mean, *covariances)
        return adapted

    def _check_settings(self) -> None:
        check_count("identity_rank", self.identity_rank, optional=True)
        check_count("session_rank", self.session_rank, 0, optional=True)
        check_choice("length_norm", self.length_norm, [None, "model", "simple"])
        check_schedule(self.max_iter, self.tol)
        if self.shrinkage != "auto":
            for share in shrinkage.as_pair(self.shrinkage):
                check_number("shrinkage, unless 'auto',", share, most=0.999)

    def _shares(
        self, scatter: Scatter, people: Groups, rows_of: Callable[[Array], Array]
    ) -> tuple[float, float]:
        if self.shrinkage != "auto":
            return shrinkage.as_pair(self.shrinkage)

        def score(
            between: Array, within: Array, enrolled: Array, names: Array, probes: Array
        ) -> Array:
            model = PLDA()
            model._set(np.zeros(len(within)), between, within)
            return model.enroll(enrolled, names).score(probes)

        return shrinkage.choose(scatter, rows_of, people, self.identity_rank, score)

    def _trainer(self, scatter: Scatter, default_rank: int) -> Trainer:
        width, people = len(scatter.total), len(scatter.sizes)
        dimensions = width, f"vectors of rank {width}"
        rank = choose_rank(
            "identity_rank",
            self.identity_rank,
            default_rank,
            [dimensions, (people - 1, f"{people} people")],
        )
        sessions = self.session_rank and choose_rank(
            "session_rank", self.session_rank, 0, [dimensions]
        )
        return Trainer(
            scatter,
            min(rank, width, people - 1),
            sessions and min(sessions, width),
            self.shrinkage_[1],
        )

    def _trained(
        self, scatter: Scatter, vectors: Array, people: Groups, columns: Array | None
    ) -> tuple[Trainer, Array]:
        """The trainer at its end, and how far it has moved the mean."""
        trainer = self._trainer(scatter, len(scatter.total))
        self.history_ = train(
            trainer, ClassRows.of(scatter).shards(), "PLDA", self.max_iter, self.tol
        )
        self.n_iter_ = len(self.history_)
        return trainer, np.zeros(len(scatter.total))

    @single_blas_thread()
    def _set(self, mean: Array, between: Array, within: Array) -> None:
        between, within = (between + between.T) / 2, (within + within.T) / 2
        psi, directions = scipy.linalg.eigh(between, within)
        if psi[0] < -1e-6 * max(psi[-1], 1):
            raise SameIdError("between must be positive semidefinite")
        self.mean_, self.between_, self.within_ = mean, between, within
        self.psi_ = np.where(psi > 1e-12 * max(psi[-1], 1), psi, 0)[::-1].copy()
        self.transform_ = directions.T[::-1].copy()

    @derived
    def _log_determinant(self) -> float:
        with single_blas_thread():
            return float(np.linalg.slogdet(self.within_)[1])

    @derived
    def _psi(self) -> Array:
        """Of the directions in which people differ; the others change no score."""
        return self.psi_[: max(1, np.count_nonzero(self.psi_))]

    def _map(self, rank: int, scales: Array | float = 1) -> Affine:
        affine = Affine()
        affine.mean_, affine.projection_ = self.mean_, self.transform_[:rank].T * scales
        affine.variance_ = float(np.trace(self.between_ + self.within_))
        return affine

    @derived
    def _projection(self) -> Affine:
        """To a; or to all of u, where a length normalisation must see it."""
        self._check_settings()
        if self.length_norm is None:
            return self._map(len(self._psi()), np.sqrt(self._psi()))
        return self._map(len(self.psi_))

    def _normalised(self, sums: Array, counts: Array) -> Array:
        """From sums of ``_projection``'s output to s."""
        if self.length_norm is None:
            return sums
        # The mean is scaled to the length that the model expects of it, or simply to sqrt(D).
        spread = np.sqrt(self.psi_ + 1 / counts[:, None]) if self.length_norm == "model" else 1
        scaled = with_length(sums / spread, len(self.psi_) ** 0.5, "vectors less the mean") * spread
        return scaled[:, : len(self._psi())] * np.sqrt(self._psi()) * counts[:, None]

    def _records(self, X: Any) -> Array:
        return with_counts(self._projection().transform(X))

    def _models(self, records: Array, starts: Array) -> Models:
        counts = records[:, -1].astype(np.int64)
        return self._models_of(self._normalised(records[:, :-1].astype(float), counts), counts, 1)

    def _models_of(self, sums: Array, counts: Array, size: int) -> Models:
        # With k = 1 / (1 + (n + m) psi), the score against m samples that sum to t is
        # <k s, t> + <p, t t> + sum(ln((1 + n psi)(1 + m psi) k) - m psi k s s / (1 + n psi)) / 2.
        psi, (distinct, places) = self._psi(), np.unique(counts, return_inverse=True)
        own, joint = 1 + distinct[:, None] * psi, 1 + (distinct[:, None] + size) * psi
        constants = np.log(own * (1 + size * psi) / joint).sum(1)
        squares = np.einsum("ij,ij,ij->i", sums, sums, (size * psi / joint / own)[places])
        vectors = (sums / joint[places]).astype(np.float32)
        return Models.with_offsets(vectors, (constants[places] - squares) / 2, counts)

    def _against(self, models: Models, size: int) -> Models:
        if size == 1 or models.offsets is None:
            return models
        vectors, offsets = np.empty_like(models.vectors), models.offsets.copy()
        for rows in blocks(len(vectors), 2**14):
            counts = np.array(models.kinds)[offsets[rows, 1].astype(int)]
            part = self._models_of(
                models.vectors[rows] * (1 + (counts[:, None] + 1) * self._psi()), counts, size
            )
            vectors[rows], offsets[rows, 0] = part.vectors, np.asarray(part.offsets)[:, 0]
        return replace(models, vectors=vectors, offsets=offsets)

    def _probes(self, X: Any) -> Probes:
        projected = self._projection().transform(X)
        if self.length_norm is not None:
            projected = self._normalised(projected, np.ones(len(projected)))
        return Probes(projected.astype(np.float32, copy=False))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(groups.totals(probes.vectors), sizes=groups.sizes)

    def _probe_offsets(self, probes: Probes, kinds: tuple[int, ...]) -> Array | None:
        size = 1 if probes.sizes is None or not len(probes) else int(probes.sizes[0])
        with np.errstate(over="ignore"):
            return self._slopes(kinds, size)(np.square(probes.vectors)).T

    @derived
    def _slopes(self, kinds: tuple[int, ...], size: int) -> Projection:
        # p = -n psi k / (2 (1 + m psi)); a person's kind is their n, and these probes share one m
        psi, counts = self._psi()[:, None], np.array(kinds)
        slopes = -counts * psi / (1 + (counts + size) * psi) / (2 * (1 + size * psi))
        return Projection(slopes.astype(np.float32))


def evidence(psi: Array, sizes: Array, sums: Array) -> Array:
    """``phi(n, s) = sum(s^2 / (1 + n psi) - ln(1 + n psi)) / 2`` for each row (4.56, 4.59)."""
    out = np.empty(len(sums))
    native.set_evidence(
        psi, sizes.astype(float), sums.astype(float, copy=False), out, thread_count()
    )
    return out


def _as_covariance(values: ArrayLike, name: str, width: int) -> Array:
    matrix = as_matrix(np.atleast_2d(as_numbers(values, name)), name).astype(float)
    if matrix.shape != (width, width):
        raise SameIdError(f"{name} must have the shape {width, width}, not {matrix.shape}")
    check_finite(matrix, name)
    if np.abs(matrix - matrix.T).max() > 1e-5 * np.abs(matrix).max():
        raise SameIdError(f"{name} must be symmetric")
    return matrix
