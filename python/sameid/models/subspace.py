"""What U, V and T share: the loading in the core's form, the E-step's sums, and the M-step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import Array, aligned_empty, as_numbers, blocks, check_finite
from sameid.core.errors import SameIdError, check_count, warn
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.models.gmm import GMM
from sameid.models.training import Sums

SHARD_ITEMS = 2**14  # few and large, since the sums of a shard can take hundreds of megabytes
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

    def shards(self) -> list["Items"]:
        """Runs of ``SHARD_ITEMS``."""
        rows = np.arange(self.size) if self.rows is None else self.rows
        return [
            self._replace(
                rows=rows[part], owners=None if self.owners is None else self.owners[part]
            )
            for part in blocks(self.size, SHARD_ITEMS)
        ]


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
    """EM for a loading, on shards of ``Items``. The objective is per item, up to a constant."""

    def __init__(self, loading: Array, variances: Array, min_divergence: bool) -> None:
        self.loading, self.variances, self.min_divergence = loading, variances, min_divergence
        self._subspace: Subspace | None = None
        # Touching fresh memory would be a fifth of an iteration, so the last one's is used again.
        self._memory: Array | None = None
        self._spare: list[FactorSums] = []

    @property
    def subspace(self) -> Subspace:
        """The current loading, prepared."""
        if self._subspace is None:
            self._subspace = Subspace(self.loading, self.variances, self._memory)
            self._memory = self._subspace.parts[-1]
        return self._subspace

    def empty_sums(self) -> FactorSums:
        """Sums of no items."""
        if self._spare:
            old = self._spare.pop()
            old.weighted[:] = old.cross[:] = old.total[:] = 0
            return FactorSums(old.weighted, old.cross, old.total)
        components, width, rank = self.loading.shape
        packed = rank * (rank + 1) // 2
        return FactorSums(
            np.zeros((components, packed)), np.zeros((components * rank, width)), np.zeros(packed)
        )

    def accumulate(self, items: Items) -> FactorSums:
        sums = self.empty_sums()
        self.subspace.add_cross(items, self.subspace.infer(items, sums), sums)
        return sums

    def update(self, sums: FactorSums) -> float:
        self._subspace, self._spare = None, [sums]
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
