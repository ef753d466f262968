"""k-means with greedy k-means++ seeding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import Array, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError, check_choice, check_count
from sameid.core.estimator import Estimator, generator
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.models.frames import Frames, Shard
from sameid.models.training import check_schedule, train

_SEEDING_FRAMES = 2**14  # or 32 a cluster, if that is more
_MOST_CLUSTERS = 2**16


class KMeans(Estimator):
    """Lloyd's algorithm. An empty cluster moves to a frame far from its own centre.

    ``init`` is ``"k-means++"``, which seeds on a sample of the frames, or ``(n_clusters, D)``
    centres. Training stops when the distortion changes by less than the share ``tol``.

    Fitted: ``cluster_centers_`` ``(C, D)``; the ``counts_`` ``(C,)``, ``variances_`` ``(C, D)`` and
    total squared distance ``inertia_`` of the last assignment; ``n_iter_``; and ``history_``, the
    mean squared distance at each iteration.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "k-means++",
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster one ``(frames, D)`` array or a sequence of them."""
        self._check_settings()
        frames = X if isinstance(X, Frames) else Frames(X)
        check_enough(frames, self.n_clusters)
        axes = frames.coordinates()
        axes[1] = axes[1].max()  # distances need one unit for all features
        with frames.watched():
            trainer = _Trainer(self._start(frames, axes), axes)
            history = train(trainer, frames.shards(), "k-means", self.max_iter, self.tol)
        self.cluster_centers_ = trainer.centres
        self.counts_, self.variances_ = trainer.counts, trainer.variances
        self.inertia_ = float((trainer.counts[:, None] * trainer.variances).sum())
        self.history_ = trainer.distortions
        self.n_iter_ = len(history)
        return self

    def predict(self, X: Any) -> Array:
        """The nearest centre of each frame, ``(frames,)``; the first one on a tie."""
        self._check_fitted()
        centres = self.cluster_centers_
        frames = Frames(X, centres.shape[1])
        labels = np.empty(frames.count, np.int64)
        axes = Frames(centres).coordinates()
        axes[1] = axes[1].max()
        assigner = _Trainer(centres, axes)
        with frames.watched():
            for shard in frames.shards():
                assigner.accumulate(shard, labels[shard.positions])
        return labels

    def _check_settings(self) -> None:
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_schedule(self.max_iter, self.tol)

    def _start(self, frames: Frames, axes: Array) -> Array:
        if not isinstance(self.init, str):
            centres = as_matrix(self.init, "init").astype(np.float64)
            if centres.shape != (self.n_clusters, frames.width):
                wanted = self.n_clusters, frames.width
                raise SameIdError(f"init must have the shape {wanted}, not {centres.shape}")
            check_finite(centres, "init")
            return centres
        check_choice("init", self.init, ["k-means++"])
        rng = generator(self.random_state)
        sample = frames.sample(max(_SEEDING_FRAMES, 32 * self.n_clusters), rng)
        chosen = np.zeros(self.n_clusters, np.int64)  # any left over repeat one, and so start empty
        draws = rng.random((self.n_clusters, native.SEED_CANDIDATES))
        with np.errstate(over="ignore"):
            scaled = ((sample - axes[0]) / axes[1]).astype(np.float32)
        distinct = native.seed_clusters(scaled, draws, chosen)
        if distinct < self.n_clusters and len(sample) == frames.count:
            raise _too_few_distinct(distinct, self.n_clusters)
        return sample[chosen].astype(np.float64)


def check_enough(frames: Frames, components: int) -> None:
    """Refuse to fit more components than there are frames."""
    if frames.count < components:
        raise SameIdError(
            f"found {frames.count} frames, but {components} components need at least {components}; "
            "give more data or ask for fewer"
        )
    if components > _MOST_CLUSTERS:
        raise SameIdError(f"{components} components are more than the limit of {_MOST_CLUSTERS}")


def _too_few_distinct(found: int, wanted: int) -> SameIdError:
    return SameIdError(
        f"the frames repeat: only {found} are distinct, but {wanted} components need {wanted}; "
        "give more varied data or ask for fewer"
    )


@dataclass
class _Sums:
    """About each cluster's own centre; with the frame farthest from it, and that distance."""

    counts: Array
    sums: Array
    squares: Array
    farthest: Array
    outliers: Array

    def __iadd__(self, other: Self) -> Self:
        self.counts += other.counts
        self.sums += other.sums
        self.squares += other.squares
        farther = other.farthest > self.farthest
        self.farthest[farther], self.outliers[farther] = (
            other.farthest[farther],
            other.outliers[farther],
        )
        return self


class _Trainer:
    def __init__(self, centres: Array, axes: Array) -> None:
        self.axes = axes
        self.distortions: list[float] = []
        self._move_to(centres)

    def _move_to(self, centres: Array) -> None:
        self.centres = centres
        scaled = (centres - self.axes[0]) / self.axes[1]
        lengths = (scaled**2).sum(1)
        precision = np.float32 if _float32_tells_apart(scaled, lengths) else np.float64
        self.table = np.column_stack([scaled, -lengths / 2]).astype(precision, order="C")

    def accumulate(self, shard: Shard, labels: Array | None = None) -> _Sums:
        count, shape = len(self.centres), self.centres.shape
        (counts, farthest), (sums, squares) = np.zeros((2, count)), np.zeros((2, *shape))
        places = np.zeros(count, np.int64)
        recordings, out = shard.read(), (counts, sums, squares, farthest, places)
        native.assign_clusters(recordings, self.axes, self.table, out, labels, thread_count())
        outliers = np.zeros(shape)
        if not counts.all():  # only then can a cluster be empty over all shards
            order = np.argsort(places)
            outliers[order] = Frames(recordings).take(places[order])
        else:
            farthest[:] = 0
        return _Sums(counts, sums, squares, farthest, outliers)

    def update(self, sums: _Sums) -> float:
        counts = np.maximum(sums.counts, 1)[:, None]
        steps = sums.sums / counts
        centres = self.axes[0] + self.table[:, :-1] * self.axes[1] + steps
        self.counts, self.variances = sums.counts, np.maximum(sums.squares / counts - steps**2, 0)
        if len(empty := np.flatnonzero(sums.counts == 0)):
            # A frame within rounding of its centre is the same frame.
            apart = sums.farthest > (1e-6 * np.linalg.norm(centres - self.axes[0], axis=1)) ** 2
            donors = np.argsort(-sums.farthest * apart, kind="stable")[
                : min(len(empty), apart.sum())
            ]
            if not len(donors):
                raise _too_few_distinct(len(centres) - len(empty), len(centres))
            centres[empty[: len(donors)]] = sums.outliers[donors]
        self._move_to(centres)
        self.distortions.append(float(sums.squares.sum() / sums.counts.sum()))
        return -np.log(self.distortions[-1] + 1e-12 * self.axes[1, 0] ** 2)


def _float32_tells_apart(centres: Array, lengths: Array) -> bool:
    """Whether each centre's gap to its neighbour is well above the rounding of expanded squares."""
    if lengths.max() > 1e12:
        return False
    # |a - b|^2 - |a|^2 = [a, 1] . [-2b, |b|^2]
    products = Projection(np.vstack([-2 * centres.T, lengths]))
    extended = np.column_stack([centres, np.ones(len(centres))])
    for rows in blocks(len(centres), 96):
        gaps = products(extended[rows])
        np.fill_diagonal(gaps[:, rows], np.inf)
        if (gaps.min(1) + lengths[rows] < 1e-4 * lengths[rows]).any():
            return False
    return True
