"""The scatter of labelled vectors, from which whitening, WCCN, LDA and PLDA are all trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from sameid.core import native
from sameid.core.arrays import Array, Groups, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError, warn
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.core.stores import read

MOST_DIMENSIONS = 2**14  # a scatter matrix of that size takes 2 GB
_READ_ROWS = 2**16  # a multiple of the core's chunks, so it has no bearing on the bits


def as_vectors(X: Any, width: int | None = None) -> Array:
    """``(N, D)`` in float32 or float64; the values are not looked at."""
    if type(X).__name__ == "Statistics":
        raise SameIdError("expected vectors, not Statistics; put an IVector before this step")
    return as_matrix(X, "vectors", width)


def outer_sums(
    rows: Array,
    pivot: Array | None = None,
    classes: Array | None = None,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """With ``x = row - pivot``: the sum of ``w x x'``, and each class's sum of ``w x``."""
    width = rows.shape[1]
    classes = np.zeros(len(rows), np.int64) if classes is None else classes
    products, sums = np.zeros((width, width)), np.zeros((classes.max(initial=0) + 1, width))
    centre = np.zeros(width) if pivot is None else pivot
    rows = as_vectors(rows)
    for part in blocks(len(rows), _READ_ROWS):
        own = classes[part], None if weights is None else weights[part]
        native.add_scatter(read(rows, part), centre, *own, products, sums, thread_count())
    return products, sums


@dataclass(frozen=True)
class Scatter:
    """About the ``mean``: the ``total`` of x x', and each class's ``sums`` and ``sizes``.

    ``rounding`` ``(D,)`` is the deviation that the input's precision alone could give.
    """

    mean: Array
    total: Array
    sums: Array
    sizes: Array
    rounding: Array

    @classmethod
    def of(cls, vectors: Array, people: Groups | None = None) -> Scatter:
        """Of ``(N, D)`` vectors, which are one class unless ``people`` groups them."""
        if len(vectors) < 2:
            raise SameIdError(f"training needs at least 2 vectors, not {len(vectors)}")
        if vectors.shape[1] > MOST_DIMENSIONS:
            raise SameIdError(
                f"{vectors.shape[1]} dimensions are more than the limit of {MOST_DIMENSIONS}; put a"
                " PCA first"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            picks = range(0, len(vectors), len(vectors) // 256 + 1)
            pivot: Array = np.array([read(vectors, x).copy() for x in picks]).mean(0, np.float64)
        products, sums = outer_sums(vectors, pivot, None if people is None else people.codes)
        if not np.isfinite(products).all():
            check_finite(vectors, "vectors")
            raise SameIdError("the vectors are too large to square; rescale them")
        sizes = np.array([len(vectors)], float) if people is None else people.sizes.astype(float)
        shift = sums.sum(0) / len(vectors)
        total = products - len(vectors) * np.outer(shift, shift)
        magnitudes = np.abs(pivot) + np.sqrt(np.diag(products) / len(vectors))
        sums -= sizes[:, None] * shift
        return cls(pivot + shift, total, sums, sizes, np.finfo(vectors.dtype).eps * magnitudes)

    @classmethod
    def labelled(cls, vectors: Array, people: Groups, model: str) -> Scatter:
        """For a ``model`` that needs to see how a person's vectors vary."""
        if 0 < len(people) == len(vectors):
            raise SameIdError(
                f"{model}: each of the {len(people)} people has a single vector, so within-person "
                "variation cannot be estimated; give several vectors of some people"
            )
        scatter = cls.of(vectors, people)
        if not (
            np.diag(scatter.within)
            > scatter.count * scatter.rounding**2 + 1e-12 * np.diag(scatter.total)
        ).any():
            raise SameIdError(
                f"{model}: each person's vectors are all the same, so within-person variation"
                " cannot be estimated"
            )
        return scatter

    @property
    def count(self) -> float:
        """The number of vectors."""
        return float(self.sizes.sum())

    @cached_property
    def between(self) -> Array:
        """``sum_i J_i m_i m_i'``."""
        return outer_sums(self.sums, weights=1 / self.sizes)[0]

    @cached_property
    def of_means(self) -> Array:
        """``sum_i m_i m_i'``."""
        if np.ptp(self.sizes) == 0:
            return self.between / self.sizes[0]
        return outer_sums(self.sums, weights=self.sizes**-2)[0]

    @property
    def within(self) -> Array:
        """The scatter about each class's own mean."""
        return self.total - self.between

    @cached_property
    def basis(self) -> Array | None:
        """Orthonormal ``(D, rank)`` directions in which the vectors vary; ``None`` if in all."""
        deviations = np.sqrt(np.maximum(np.diag(self.total), 0) / self.count)
        if not len(live := np.flatnonzero(deviations > 2 * self.rounding)):
            raise SameIdError("all the training vectors are the same")
        # On correlations, so that features in very different units all count.
        scales = deviations[live]
        correlations = self.total[np.ix_(live, live)] / self.count / np.outer(scales, scales)
        noise = max(1e-11 * len(live), 4 * np.mean((self.rounding[live] / scales) ** 2))
        if is_positive(correlations - noise * np.eye(len(live))):
            return None if len(live) == len(deviations) else np.eye(len(deviations))[:, live]
        values, directions = scipy.linalg.eigh(correlations)
        kept = values >= min(noise, values[-1])
        basis = np.zeros((len(deviations), kept.sum()))
        basis[live] = np.linalg.qr(scales[:, None] * directions[:, kept])[0]
        return basis

    def independent_columns(self) -> Array | None:
        """Like ``basis``, but if features are constant or follow from others, picks the rest."""
        if (basis := self.basis) is None or basis.shape[1] >= self.count - 1:
            return basis
        order = scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1]
        return np.eye(len(basis))[:, np.sort(order[: basis.shape[1]])]

    def projected(self, columns: Array | None) -> Scatter:
        """That of ``vectors @ columns``."""
        if columns is None:
            return self
        total = columns.T @ self.total @ columns
        return Scatter(
            self.mean @ columns, total, self.sums @ columns, self.sizes, np.zeros(len(total))
        )

    def restored(
        self, columns: Array | None, shift: Array, between: Array, within: Array
    ) -> tuple[Array, Array, Array]:
        """From a model of ``vectors @ columns`` to the mean and covariances of the vectors.

        The other directions get the average within-person variance and none between people.
        """
        if columns is None:
            return self.mean + shift, between, within
        back = np.linalg.solve(columns.T @ self.total @ columns, columns.T @ self.total).T
        rest = np.trace(within) / len(within) * (np.eye(len(columns)) - columns @ columns.T)
        return self.mean + back @ shift, back @ between @ back.T, back @ within @ back.T + rest

    def lifted(self, columns: Array) -> Array:
        """Columns in the coordinates of ``basis``, back in the vectors' own."""
        return columns if self.basis is None else self.basis @ columns

    def regular_within(self, shrinkage: float) -> Array:
        """``within``, shrunk by a share, and with no null direction."""
        within = shrunk(self.within, shrinkage)
        if is_positive(within - 1e-9 * self.total):
            return within
        # Where nobody was seen to vary, assume the average, not that nobody ever will.
        values, directions = scipy.linalg.eigh(within)
        seen = values > 1e-9 * values[-1]
        return directions * np.where(seen, values, values[seen].mean()) @ directions.T


def in_columns(vectors: Array, columns: Array | None) -> Array:
    """``vectors @ columns``, where ``None`` stands for the identity."""
    return vectors if columns is None else Projection(columns)(vectors)


def shrunk(covariance: Array, share: float) -> Array:
    """Moved by ``share`` towards the multiple of the identity that has its trace."""
    return (1 - share) * covariance + share * np.trace(covariance) / len(covariance) * np.eye(
        len(covariance)
    )


def is_positive(matrix: Array) -> bool:
    """Whether a symmetric matrix is positive definite."""
    return bool(scipy.linalg.lapack.dpotrf(matrix)[1] == 0)


def whitener(covariance: Array) -> Array:
    """The thesis's ``chol(covariance^-1)``, by which row vectors are multiplied on the right."""
    lower = np.linalg.cholesky(covariance[::-1, ::-1])
    return scipy.linalg.solve_triangular(lower, np.eye(len(lower)), lower=True).T[::-1, ::-1]


def check_distance(vectors: Array, mean: Array, variance: float | None) -> None:
    """Warn of vectors far from the training data, whose mean squared distance is ``variance``."""
    if variance and len(vectors):
        sample = vectors[:: len(vectors) // 64 + 1] - mean
        ratio = sorted(np.einsum("ij,ij->i", sample, sample).tolist())[len(sample) // 2] / variance
        if 9 + 60 / len(mean) < ratio < np.inf:
            warn(
                f"these vectors lie {ratio**0.5:.3g} times as far from the training mean as the"
                " training data did; they may come from another extractor, or be scaled"
                " differently"
            )
