"""Vector preprocessing (thesis 3.54-3.58). Output has the input's precision.

Directions in which the training vectors do not vary are dropped, so singular data give fewer
columns.
"""

from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from sameid.core import native
from sameid.core.arrays import (
    Array,
    Groups,
    Identities,
    aligned_empty,
    as_matrix,
    as_numbers,
    check_finite,
)
from sameid.core.errors import SameIdError, check_count, check_number
from sameid.core.estimator import Transformer, derived
from sameid.core.parallel import single_blas_thread, thread_count
from sameid.core.product import Projection
from sameid.models.scatter import Scatter, as_vectors, check_distance, whitener


class Affine(Transformer):
    """``(x - mean_) @ projection_ + offset_``: a given map, and the base of the trained ones."""

    mean_: Array
    projection_: Array | None = None
    offset_: Array | None = None
    variance_: float | None = None

    @staticmethod
    def from_parameters(
        mean: ArrayLike | None = None,
        projection: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Affine:
        """From any of a mean ``(D,)``, a projection ``(D, K)`` and an offset ``(K,)``."""
        fixed = Affine()
        if projection is not None:
            fixed.projection_ = as_matrix(projection, "projection").astype(float)
            check_finite(fixed.projection_, "projection")
        elif mean is None:
            raise SameIdError("an Affine needs a mean or a projection")
        shape = (np.size(mean),) * 2 if fixed.projection_ is None else fixed.projection_.shape  # type: ignore[arg-type]
        for name, given, size in ("mean", mean, shape[0]), ("offset", offset, shape[1]):
            values = np.zeros(size) if given is None else as_numbers(given, name).astype(float)
            if values.shape != (size,):
                raise SameIdError(f"{name} must have the shape ({size},), not {values.shape}")
            check_finite(values, name)
            setattr(fixed, f"{name}_", values)
        return fixed

    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """A given map learns nothing."""
        self._check_fitted()
        return self

    def transform(self, X: Any) -> Array:
        """``(N, D)`` to ``(N, K)``."""
        vectors = as_vectors(X, self._width())
        mean, panels, offset, width = self._terms(vectors.dtype)
        check_distance(vectors, self.mean_, self.variance_)
        out = aligned_empty((len(vectors), width), vectors.dtype)
        if not native.apply_affine(vectors, mean, panels, offset, out, thread_count()):
            check_finite(vectors, "vectors")
            raise SameIdError("the vectors are too large for their precision; rescale them")
        return out

    @derived
    def _width(self) -> int:
        return len(self.mean_)

    @derived
    def _terms(self, dtype: np.dtype) -> tuple[Array, Array | None, Array | None, int]:
        """The mean, the packed projection and the offset in one precision; and the width."""
        mean = self.mean_.astype(dtype)
        offset = None if self.offset_ is None else self.offset_.astype(dtype)
        if self.projection_ is None:
            return mean, None, offset, len(mean)
        project = Projection(np.asarray(self.projection_, dtype))
        return mean, project.panels, offset, project.width

    def _centre_on(self, scatter: Scatter) -> None:
        self.mean_, self.variance_ = scatter.mean, float(np.trace(scatter.total) / scatter.count)


class Centering(Affine):
    """Subtracts the training ``mean_``."""

    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, D)`` vectors."""
        vectors = as_vectors(X)
        check_finite(vectors, "vectors")
        if not len(vectors):
            raise SameIdError("there are no vectors to take the mean of")
        self.mean_ = vectors.mean(0, dtype=np.float64)
        self.variance_ = float(vectors[:: len(vectors) // 4096 + 1].var(0, dtype=np.float64).sum())
        return self


class Whitening(Affine):
    """Centres, and makes the training covariance the identity."""

    @single_blas_thread()
    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, D)`` vectors."""
        scatter = Scatter.of(as_vectors(X))
        self.projection_ = scatter.lifted(
            whitener(scatter.projected(scatter.basis).total / (scatter.count - 1))
        )
        self._centre_on(scatter)
        return self


class WCCN(Affine):
    """Makes the within-person scatter, over the number of people, the identity. It does not centre.

    ``shrinkage``, from 0 to 1, first moves that scatter towards a multiple of the identity.
    """

    def __init__(self, shrinkage: float = 0) -> None:
        self.shrinkage = shrinkage

    @single_blas_thread()
    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, D)`` vectors and the identity of each."""
        self._check_settings()
        vectors = as_vectors(X)
        scatter = Scatter.labelled(vectors, Groups.of(y, len(vectors)), "WCCN")
        within = scatter.projected(scatter.basis).regular_within(self.shrinkage)
        self.projection_ = scatter.lifted(whitener(within / len(scatter.sizes)))
        self.mean_ = np.zeros_like(scatter.mean)
        return self

    def _check_settings(self) -> None:
        check_number("shrinkage", self.shrinkage, most=1)


class LDA(Affine):
    """Centres, and keeps the ``n_components`` directions that best tell people apart.

    By default it keeps all there are. The within-person covariance becomes the identity;
    ``shrinkage`` is as in ``WCCN``.
    """

    def __init__(self, n_components: int | None = None, *, shrinkage: float = 0) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    @single_blas_thread()
    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, D)`` vectors and the identity of each."""
        self._check_settings()
        vectors = as_vectors(X)
        scatter = Scatter.labelled(vectors, Groups.of(y, len(vectors)), "LDA")
        reduced, people = scatter.projected(scatter.basis), len(scatter.sizes)
        most, reason = min(
            (people - 1, f"{people} people"),
            (len(reduced.total), f"vectors of rank {len(reduced.total)}"),
        )
        if not most or (self.n_components or most) > most:
            raise SameIdError(
                f"LDA: {reason} give at most {most} discriminant directions, "
                f"not {self.n_components or 1}; lower n_components or add people"
            )
        within = reduced.regular_within(self.shrinkage) / (scatter.count - people)
        directions = scipy.linalg.eigh(reduced.between, within)[1][:, ::-1]
        self.projection_ = scatter.lifted(directions[:, : self.n_components or most])
        self._centre_on(scatter)
        return self

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, optional=True)
        check_number("shrinkage", self.shrinkage, most=1)


class LengthNorm(Transformer):
    """Scales each vector to ``length``. It learns nothing."""

    def __init__(self, length: float = 1.0) -> None:
        self.length = length

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Nothing to learn."""
        return self

    def transform(self, X: Any) -> Array:
        """``(N, D)`` to ``(N, D)``. A zero vector is refused."""
        self._check_settings()
        return with_length(as_vectors(X), self.length)

    def _check_settings(self) -> None:
        check_number("length", self.length, positive=True)


def with_length(vectors: Array, length: float = 1.0, name: str = "vectors") -> Array:
    """Each row scaled to a length."""
    out = aligned_empty(vectors.shape, vectors.dtype)
    if not native.normalise_lengths(vectors, length, out, thread_count()):
        check_finite(vectors, name)
        raise SameIdError(f"{name}: row {vectors.any(1).argmin()} is zero, so it has no direction")
    return out
