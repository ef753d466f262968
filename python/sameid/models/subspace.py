"""What U, V and T share: the loading in the core's form, the E-step's sums, and the M-step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import (
    Array,
    Groups,
    aligned_empty,
    as_numbers,
    blocks,
    check_finite,
    run_sums,
)
from sameid.core.errors import SameIdError, check_count, warn
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.core.stores import Rows, kept
from sameid.core.workplace import CLUSTER, spread
from sameid.models.gmm import GMM
from sameid.models.statistics import Statistics
from sameid.models.training import Sums, public_state

PIECE_ITEMS = 2**11
SHARD_PIECES = 8  # shards are few and large, since the sums of one can take hundreds of megabytes
MOST_RANK = 2048


class Items(NamedTuple):
    """Counts ``(N, C)`` and sums ``(N, C * D)``, or only their ``rows``, without a copy.

    With ``offsets``, an item's sums count as ``f - N offsets[owner]``.
    """

    counts: Array
    sums: Array
    rows: Array | None = None
    offsets: Array | None = None
    owners: Array | None = None

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.counts if self.rows is None else self.rows)


class Piece(NamedTuple):
    """As many items as are read at once; arrays may be on disk. A shard is a list of pieces.

    With ``starts``, they are whole people's; ``offsets`` then has a row for each person.
    """

    counts: Any
    sums: Any
    starts: Array | None = None
    offsets: Any = None

    def read(self) -> Items:
        """In the core's form. Rows of arrays in memory are not copied."""
        counts, sums, rows = self.counts, self.sums, None
        if (
            all(isinstance(x, Rows) and x.source is not None for x in (counts, sums))
            and len(counts.source) == len(sums.source)
            and np.array_equal(counts.picks, sums.picks)
        ):
            counts, sums, rows = counts.source, sums.source, np.ascontiguousarray(sums.picks)
        items = Items(np.asarray(counts), np.asarray(sums).reshape(len(sums), -1), rows)
        return items if self.offsets is None else self.less(items, self.offsets)

    def less(self, items: Items, offsets: Any) -> Items:
        """Its items, with an offset for each person."""
        assert self.starts is not None
        owners = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return items._replace(offsets=np.asarray(offsets), owners=owners)


def pieces(counts: Any, sums: Any) -> list[Piece]:
    """All rows, in order."""
    counts, sums = Rows.of(counts), Rows.of(sums)
    return [Piece(counts[rows], sums[rows]) for rows in blocks(len(counts), PIECE_ITEMS)]


def pieces_by_person(counts: Any, sums: Any, people: Groups) -> Iterator[tuple[slice, Piece]]:
    """Runs of people, each with the piece that holds their rows."""
    counts, sums = Rows.of(counts), Rows.of(sums)
    for members, rows, starts in people.batches(PIECE_ITEMS):
        yield members, Piece(counts[rows], sums[rows], starts)


def person_totals(rows: Rows, people: Groups) -> Rows:
    """Each person's sum of rows."""
    sums = (run_sums(np.asarray(rows[own]), starts) for _, own, starts in people.batches(256))
    return Rows([kept(part.astype(np.float32, copy=False)) for part in sums])


def in_shards(parts: list[Any]) -> list[list[Any]]:
    """Runs of ``SHARD_PIECES``."""
    return [parts[run] for run in blocks(len(parts), SHARD_PIECES)]


@dataclass
class FactorSums(Sums):
    """``weighted`` A ``(C, packed)``, ``cross`` B' ``(C * R, D)`` and ``total`` ``(packed,)``."""

    weighted: Array
    cross: Array
    total: Array
    items: int = 0
    objective: float = 0


class Subspace:
    """A float32 ``(C, D, R)`` loading in the features' units, under ``(C, D)`` variances."""

    def __init__(self, loading: Array, variances: Array, memory: Array | None = None) -> None:
        self.loading, self.variances = loading, variances
        components, width, self.rank = loading.shape
        if memory is None:
            memory = aligned_empty(native.subspace_size(*loading.shape), np.float32)
        self.parts = components, width, self.rank, memory
        native.prepare_subspace(
            self.parts, loading.reshape(-1, self.rank), variances, thread_count()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Subspace, (self.loading, self.variances)

    def infer(self, items: Items, sums: FactorSums | None = None) -> Array:
        """Each item's posterior mean, ``(items, R)``. Its second moments are added to ``sums``."""
        factors = np.empty((items.size, self.rank), np.float32)
        weighted, total = (None, None) if sums is None else (sums.weighted, sums.total)
        objective = native.infer_factors(
            self.parts, items, factors, weighted, total, thread_count()
        )
        if not np.isfinite(objective):
            raise SameIdError("the statistics hold NaN, or are far too large for this model")
        if sums is not None:
            sums.items += items.size
            sums.objective += objective
        return factors

    def add_cross(self, items: Items, factors: Array, sums: FactorSums) -> None:
        """Add the products of the items' sums with their factors."""
        native.add_cross_moments(self.parts, items, factors, sums.cross, thread_count())

    def expand(self, factors: Array) -> Array:
        """The offsets that factors stand for, ``(items, C * D)``."""
        out = np.empty((len(factors), self.variances.size), np.float32)
        native.expand_factors(self.parts, factors, out, thread_count())
        return out

    def residuals(self, items: Items, factors: Array, starts: Array | None = None) -> Array:
        """``f - N T w`` for each item, or added up over each run of items between ``starts``."""
        starts = np.arange(items.size + 1) if starts is None else starts
        out = np.empty((len(starts) - 1, self.variances.size), np.float32)
        native.residuals(self.parts, items, starts, factors, out, thread_count())
        return out


class SubspaceTrainer:
    """EM for a loading, on shards of pieces. The objective is per item, up to a constant."""

    __getstate__ = public_state
    _subspace: Subspace | None = None
    # Touching fresh memory would be a fifth of an iteration, so the last one's is used again.
    _memory: Array | None = None
    _spare: FactorSums | None = None

    def __init__(self, loading: Array, variances: Array, min_divergence: bool) -> None:
        self.loading, self.variances, self.min_divergence = loading, variances, min_divergence

    @property
    def subspace(self) -> Subspace:
        """The current loading, prepared."""
        if self._subspace is None:
            self._subspace = Subspace(self.loading, self.variances, self._memory)
            self._memory = self._subspace.parts[-1]
        return self._subspace

    def empty_sums(self) -> FactorSums:
        """Sums of no items."""
        if (old := self._spare) is not None:
            self._spare = None
            old.weighted[:] = old.cross[:] = old.total[:] = 0
            return FactorSums(old.weighted, old.cross, old.total)
        components, width, rank = self.loading.shape
        packed = rank * (rank + 1) // 2
        return FactorSums(
            np.zeros((components, packed)), np.zeros((components * rank, width)), np.zeros(packed)
        )

    def accumulate(self, shard: list[Piece]) -> FactorSums:
        sums = self.empty_sums()
        for piece in shard:
            self._add(piece.read(), sums)
        return sums

    def _add(self, items: Items, sums: FactorSums) -> None:
        self.subspace.add_cross(items, self.subspace.infer(items, sums), sums)

    def update(self, sums: FactorSums) -> float:
        self._subspace, self._spare = None, None if CLUSTER.get() else sums
        rank = self.loading.shape[2]
        rows = self.loading.reshape(-1, rank).copy()
        native.update_loading(sums.weighted, sums.cross, rows, thread_count())
        self._update_variances(rows.reshape(self.loading.shape), sums)
        if (
            self.min_divergence
        ):  # T <- T chol(mean E), which makes the factors' prior fit them again
            second = np.zeros((rank, rank))
            second.T[np.triu_indices(rank)] = sums.total / sums.items
            second[np.diag_indices(rank)] *= 1 + 1e-6  # more than its rounding in float32
            rows = Projection(np.linalg.cholesky(second).astype(np.float32))(rows)
        self.loading = rows.reshape(self.loading.shape)
        return sums.objective / sums.items

    def _update_variances(self, loading: Array, sums: FactorSums) -> None:
        """A model that re-estimates the variances does so here, given the new loading."""


def factors_of(statistics: Statistics, subspace: Subspace) -> Array:
    """Each recording's posterior mean, ``(N, R)``."""
    if not len(statistics) or (statistics.in_memory and CLUSTER.get() is None):
        return subspace.infer(Items(statistics.counts, statistics.supervectors))
    parts = pieces(statistics._counts, statistics._sums)
    return np.concatenate([*spread(partial(_infer, subspace), parts)])


def _infer(subspace: Subspace, piece: Piece) -> Array:
    return subspace.infer(piece.read())


def as_loading(values: ArrayLike, ubm: GMM, name: str) -> Array:
    """A checked float32 copy of a ``(C, D, R)`` loading."""
    if not isinstance(ubm, GMM):
        raise SameIdError(f"ubm must be a fitted GMM, not {type(ubm).__name__}")
    ubm._check_fitted()
    loading = as_numbers(values, name).astype(np.float32, order="C")
    if loading.ndim != 3 or loading.shape[:2] != ubm.means_.shape or not loading.size:
        raise SameIdError(
            "{} must have the shape ({}, {}, rank) for this UBM, not {}".format(
                name, *ubm.means_.shape, loading.shape
            )
        )
    check_finite(loading, name)
    return loading


def random_loading(ubm: GMM, rank: int, rng: np.random.Generator) -> Array:
    """A small start for EM."""
    scales = 0.1 * np.sqrt(ubm.variances_ / rank)
    return rng.standard_normal((*scales.shape, rank), np.float32) * scales[..., None].astype(
        np.float32
    )


def check_rank(name: str, rank: int | None) -> None:
    """Refuse a rank that is no count, or past the limit."""
    check_count(name, rank, optional=True)
    if rank is not None and rank > MOST_RANK:
        raise SameIdError(f"{name}={rank} is more than the limit of {MOST_RANK}")


def choose_rank(
    name: str, given: int | None, default: float, limits: Sequence[tuple[int, str]]
) -> int:
    """The given rank, with a warning if it is above a limit; or else the default within them."""
    limit, reason = min(limits)
    if given is None:
        return max(1, min(round(default), limit))
    if given > limit:
        warn(
            f"{name}={given} is more than {reason} can support; the rest is noise. Use {limit} or"
            " less"
        )
    return given
