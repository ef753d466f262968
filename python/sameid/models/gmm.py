"""The Gaussian mixture with diagonal covariances (thesis 3.1, Algorithm 1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import Array, as_matrix, as_numbers, blocks, check_finite
from sameid.core.budget import counted, fits
from sameid.core.errors import SameIdError, check_count, check_number, warn
from sameid.core.estimator import Transformer, derived, generator
from sameid.core.parallel import parallel_map, thread_count
from sameid.core.reporting import stage
from sameid.core.stores import stacked
from sameid.core.workplace import computed, is_plain
from sameid.models.frames import Frames, Shard, coordinates
from sameid.models.kmeans import KMeans, check_enough
from sameid.models.statistics import Statistics
from sameid.models.training import Sums, check_schedule, public_state, train

_MOST_COMPONENTS = 512
_CACHED_FRAMES = 4096
# A mean this many squared deviations from the centre costs float32 about 0.001 nats a frame.
_EXPANDED_REACH = 1000
_DIRECT_REACH = 1e9  # the same, when squares are taken about the mean itself


class GMM(Transformer):
    """A mixture trained by maximum likelihood, which turns frames into ``Statistics``.

    ``n_components`` defaults to that of ``init``, or else follows the amount of data: the power of
    two nearest to 0.4 times the root of the frame count, up to 512. ``init`` is a fitted GMM to
    start from; without it, ``kmeans_iter`` iterations of k-means give the start. Training stops
    when the log-likelihood gains less than ``tol`` nats a frame. No variance falls below
    ``variance_floor`` times its feature's overall variance. ``max_frames`` trains on a random
    sample of that many frames.

    Fitted: ``weights_`` ``(C,)``, ``means_`` and ``variances_`` ``(C, D)``, ``n_iter_``, and
    ``history_``, the mean log-likelihood before each update.
    """

    weights_: Array
    means_: Array
    variances_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        init: GMM | None = None,
        max_iter: int = 25,
        tol: float = 1e-3,
        kmeans_iter: int = 10,
        variance_floor: float = 1e-6,
        max_frames: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.kmeans_iter = kmeans_iter
        self.variance_floor = variance_floor
        self.max_frames = max_frames
        self.random_state = random_state

    @classmethod
    def from_parameters(cls, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> GMM:
        """A fitted GMM from ``(C,)`` weights that sum to 1, and ``(C, D)`` means and variances."""
        weights = as_numbers(weights, "weights").astype(np.float64)
        means = as_matrix(means, "means").astype(np.float64, order="C")
        variances = as_matrix(variances, "variances").astype(np.float64, order="C")
        if weights.shape != means.shape[:1] or variances.shape != means.shape:
            raise SameIdError(
                f"weights {weights.shape}, means {means.shape} and variances {variances.shape} "
                "must have the shapes (C,), (C, D) and (C, D)"
            )
        for name, values in ("weights", weights), ("means", means), ("variances", variances):
            check_finite(values, name)
        if (weights < 0).any() or abs(weights.sum() - 1) > 1e-3:
            raise SameIdError(f"weights must be from 0 up and sum to 1, not to {weights.sum():g}")
        if (variances <= 0).any():
            raise SameIdError(f"variances: row {(variances <= 0).any(1).argmax()} is not above 0")
        gmm = cls(len(weights))
        gmm.weights_, gmm.means_, gmm.variances_ = weights, means, variances
        return gmm

    def fit(self, X: Any, y: object = None) -> Self:
        """Train on one ``(frames, D)`` array or a sequence of them."""
        self._check_settings()
        frames = Frames(X, None if self.init is None else self.init.means_.shape[1])
        if self.max_frames is not None and frames.count > self.max_frames:
            frames = frames.thinned(self.max_frames, generator(self.random_state))
        components = self._size(frames.count)
        check_enough(frames, components)
        trainer = _Trainer(frames.coordinates(), self.variance_floor)
        if self.init is None:
            trainer.start_from(
                KMeans(components, max_iter=self.kmeans_iter, random_state=self.random_state).fit(
                    frames
                )
            )
        else:
            trainer.move_to(self.init.weights_, self.init.means_, self.init.variances_)
        with frames.watched():
            self.history_ = train(trainer, frames.shards(), "GMM", self.max_iter, self.tol)
        self.weights_, self.means_, self.variances_ = (
            trainer.weights,
            trainer.means,
            trainer.variances,
        )
        self.n_iter_ = len(self.history_)
        if len(empty := np.flatnonzero(self.weights_ == 0)):
            warn(
                f"{len(empty)} of {components} components are empty (the first is {empty[0]}): "
                "no frame lies near them. They keep their means and variances, with weight 0"
            )
        return self

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each frame, in nats: float64 ``(frames,)``."""
        model = self._kernel_model()
        frames = Frames(X, self.means_.shape[1])
        out = np.empty(frames.count)
        with frames.watched():
            for shard in frames.shards():
                native.log_likelihoods(shard.read(), model, out[shard.positions], thread_count())
        return out

    def score(self, X: Any, y: object = None) -> float:
        """The mean log-likelihood of the frames, in nats."""
        if not len(log_likelihoods := self.score_samples(X)):
            raise SameIdError("there are no frames to score")
        return float(log_likelihoods.mean())

    def transform(self, X: Any, squares: bool = False) -> Statistics:
        """The statistics of each ``(frames, D)`` recording; one bare array is one recording.

        ``squares`` adds the second order, which adapting or re-estimating variances needs.
        """
        model = self._kernel_model()
        frames = Frames(X, self.means_.shape[1])
        frames.refuse_empty()
        size = 4 * len(frames) * self.means_.size * (1 + squares)
        with frames.watched():
            if not len(frames) or (is_plain() and fits(size)):
                with stage("statistics", len(frames)) as advance:
                    parts = [*map(counted, _statistics(model, squares, frames, advance))]
            else:
                jobs = [frames.recordings(rows) for rows in frames.batches()]
                batches = computed(partial(_statistics, model, squares), jobs, "statistics")
                parts = [stacked(*part) for part in zip(*batches, strict=True)]
        return Statistics._of(parts[0], parts[1], self._snapshot(), parts[2] if squares else None)

    def _scores_of(self, recordings: list[Array]) -> Array:
        """The mean log-likelihood of each recording, none of which is empty."""
        starts = np.cumsum([0, *map(len, recordings)])
        return np.add.reduceat(self.score_samples(recordings), starts[:-1]) / np.diff(starts)

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, optional=True)
        check_count("kmeans_iter", self.kmeans_iter)
        check_count("max_frames", self.max_frames, optional=True)
        check_number("variance_floor", self.variance_floor, positive=True, most=1)
        check_schedule(self.max_iter, self.tol)
        self._check_init("n_components", lambda init: len(init.means_))

    def _size(self, frames: int) -> int:
        if self.init is not None:
            return len(self.init.means_)
        supported = max(1, min(0.4 * frames**0.5, frames / 100, _MOST_COMPONENTS))
        return self.n_components or 1 << round(np.log2(supported))

    @derived
    def _moments(self) -> tuple[Array, Array]:
        """Each feature's overall mean and deviation."""
        centre = self.weights_ @ self.means_
        return centre, np.sqrt(self.weights_ @ (self.variances_ + (self.means_ - centre) ** 2))

    @derived
    def _kernel_model(self) -> KernelModel:
        axes = coordinates(*self._moments())
        return KernelModel.of(self.weights_, self.means_, self.variances_, axes)

    @derived
    def _snapshot(self) -> GMM:
        """The parameters alone, safe from a later ``fit``."""
        twin = GMM(len(self.means_))
        twin.weights_, twin.means_, twin.variances_ = self.weights_, self.means_, self.variances_
        return twin

    def _same_as(self, other: GMM) -> bool:
        names = "weights_", "means_", "variances_"
        return other is self or all(
            np.array_equal(getattr(self, x), getattr(other, x)) for x in names
        )


def _statistics(
    model: KernelModel, squares: bool, X: Any, advance: Callable[[int], None] = lambda count: None
) -> list[Array]:
    """The recordings' counts and sums, and on request their squares."""
    frames = X if isinstance(X, Frames) else Frames(X)
    counts = np.empty((len(frames), len(model.means)), np.float32)
    sums = [np.empty((len(frames), model.means.size), np.float32) for _ in range(1 + squares)]

    def fill(rows: slice) -> int:
        recordings = tuple(frames[number] for number in range(rows.start, rows.stop))
        out = counts[rows], sums[0][rows], sums[1][rows] if squares else None
        native.statistics(recordings, model, out, thread_count())
        return len(recordings)

    if frames.stacked:  # each thread reads a few, and uses them while they are in its cache
        size = max(1, _CACHED_FRAMES // int(frames.starts[1]))
        batches = parallel_map(fill, list(blocks(len(frames), size)))
    else:
        batches = map(fill, frames.batches())
    for count in batches:
        advance(count)
    return [counts, *(x.reshape(len(x), *model.means.shape) for x in sums)]


def likelihood_table(weights: Array, means: Array, variances: Array, axes: Array) -> Array:
    """``(..., C, 2D + 1)``, whose product with ``[x, 1, x*x]`` in the coordinates is each l_c."""
    # l_c = (m/v)'x + ln w - sum(ln(2 pi v) + m^2/v) / 2 - (1/2v)'(x*x)
    scaled_means, precisions = (means - axes[0]) / axes[1], axes[1] ** 2 / variances
    log_weights = np.log(weights, out=np.full_like(weights, -1e30), where=weights > 0)
    constants = (
        log_weights - (np.log(2 * np.pi * variances) + scaled_means**2 * precisions).sum(-1) / 2
    )
    squares = np.broadcast_to(-precisions / 2, means.shape)
    return np.concatenate([scaled_means * precisions, constants[..., None], squares], -1)


class KernelModel(NamedTuple):
    """The core's form of a mixture; see csrc/gmm/mixture.hpp."""

    axes: Array
    table: Array
    means: Array
    narrow: Array

    @classmethod
    def of(
        cls, weights: Array, means: Array, variances: Array, axes: Array, expanded: bool = False
    ) -> Self:
        """In float32 where that is sound. With ``expanded``, no component is treated as narrow."""
        scaled, reach = (means - axes[0]) / axes[1], ((means - axes[0]) ** 2 / variances).sum(1)
        limit = _EXPANDED_REACH if expanded else _DIRECT_REACH
        sound = reach[weights > 0].max() < limit and reach.max() < 1e20
        table = likelihood_table(weights, means, variances, axes)
        narrow = np.flatnonzero((reach > _EXPANDED_REACH) & (not expanded))
        about_zero = likelihood_table(
            weights[narrow], axes[0] + 0 * means[narrow], variances[narrow], axes
        )
        table[narrow] = np.hstack([scaled[narrow], about_zero[:, means.shape[1] :]])
        precision = np.float32 if sound else np.float64
        return cls(
            axes, table.astype(precision, order="C"), scaled.astype(precision, order="C"), narrow
        )


@dataclass
class _Sums(Sums):
    """About each component's mean."""

    counts: Array
    sums: Array
    squares: Array
    log_likelihood: float


class _Trainer:
    __getstate__ = public_state
    _model: KernelModel | None = None

    def __init__(self, axes: Array, variance_floor: float) -> None:
        self.axes, self.variance_floor = axes, variance_floor
        self.floor: Array | None = None

    def start_from(self, clusters: KMeans) -> None:
        weights = clusters.counts_ / clusters.counts_.sum()
        means, variances = clusters.cluster_centers_, clusters.variances_
        self.move_to(weights, means, self._floored(weights, means, variances))

    def move_to(self, weights: Array, means: Array, variances: Array) -> None:
        self.weights, self.means, self.variances = weights, means, variances
        self._model = None

    @property
    def model(self) -> KernelModel:
        if self._model is None:
            self._model = KernelModel.of(self.weights, self.means, self.variances, self.axes)
        return self._model

    def _floored(self, weights: Array, means: Array, variances: Array) -> Array:
        if self.floor is None:  # the first moments that are seen give the data's overall variance
            overall = weights @ (variances + (means - weights @ means) ** 2)
            constant = overall < 1e-12 * self.axes[1] ** 2
            self.floor = self.variance_floor * np.where(constant, self.axes[1] ** 2, overall)
        return np.maximum(variances, self.floor)

    def accumulate(self, shard: Shard) -> _Sums:
        counts, sums, squares = np.empty(len(self.means)), *np.empty((2, *self.means.shape))
        out = counts[None], sums.reshape(1, -1), squares.reshape(1, -1)
        total = native.total_statistics(shard.read(), self.model, out, thread_count())
        return _Sums(counts, sums, squares, total)

    def update(self, sums: _Sums) -> float:
        # w = n/K, m = f/n, v = s/n - m^2; a component that no frame visited keeps m and v
        visited = (sums.counts > 1e-6)[:, None]
        counts = np.where(visited, sums.counts[:, None], 1)
        weights, steps = sums.counts / sums.counts.sum(), sums.sums / counts
        means = np.where(
            visited, self.axes[0] + self.model.means * self.axes[1] + steps, self.means
        )
        variances = np.where(visited, sums.squares / counts - steps**2, self.variances)
        self.move_to(
            weights, means, np.where(visited, self._floored(weights, means, variances), variances)
        )
        return sums.log_likelihood / sums.counts.sum()
