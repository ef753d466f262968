"""Principal components, of whole vectors and of each part of a face (thesis 5.3.1)."""

from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Groups, Identities, as_numbers, check_finite
from sameid.core.errors import SameIdError, check_choice, check_count, check_number
from sameid.core.estimator import Transformer
from sameid.core.parallel import single_blas_thread
from sameid.models.scatter import as_vectors
from sameid.models.transforms import LDA, Affine


class Eigenspace(Affine):
    """scikit-learn's PCA, with a size that follows the data: ``(N, D)`` to ``(N, K)``.

    It passes over the first ``skip`` components and keeps up to ``n_components``: fewer if the
    data have no more, if fewer hold the share ``energy`` of the variance, or if there would be
    under ``min_samples`` training vectors for each. ``whiten`` gives them unit variance.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        energy: float = 1,
        skip: int = 0,
        min_samples: int = 1,
        whiten: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.energy = energy
        self.skip = skip
        self.min_samples = min_samples
        self.whiten = whiten
        self.random_state = random_state

    @single_blas_thread()
    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, D)`` vectors."""
        from sklearn.decomposition import PCA

        self._check_settings()
        vectors = as_vectors(X)
        check_finite(vectors, "vectors")
        if len(vectors) < 2 or not np.ptp(vectors, axis=0).any():
            raise SameIdError("principal components need at least 2 different vectors")
        wanted = min(self.n_components or len(vectors), max(2, len(vectors) // self.min_samples))
        count = min(wanted + self.skip, len(vectors) - 1, vectors.shape[1])
        pca = PCA(count, iterated_power=3, random_state=self.random_state).fit(vectors)
        variances = pca.explained_variance_.astype(float)
        if self.energy < 1:
            count = int(np.searchsorted(pca.explained_variance_ratio_.cumsum(), self.energy)) + 1
        count = min(count, int((variances > 1e-9 * variances[0]).sum()))
        kept = slice(min(self.skip, count - 1), count)
        scales = variances[kept] ** -0.5 if self.whiten else 1
        self.mean_ = pca.mean_.astype(float)
        self.projection_ = (pca.components_[kept].T * scales).astype(vectors.dtype, order="C")
        return self

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, optional=True)
        check_number("energy", self.energy, positive=True, most=1)
        check_count("skip", self.skip, 0)
        check_count("min_samples", self.min_samples)
        check_choice("whiten", self.whiten, [False, True])
        check_count("random_state", self.random_state, 0, optional=True)


class _Partwise(Transformer):
    """A linear map for each part of ``(N, parts, D)`` samples, in ``maps_``; all of one size."""

    n_components: int

    @single_blas_thread()
    def fit(self, X: Any, y: Identities | None = None) -> Self:
        """Learn from ``(N, parts, D)`` samples and the identity of each."""
        self._check_settings()
        parts = _as_parts(X)
        people = Groups.of(y, parts.shape[1])
        if not 1 < len(people) < parts.shape[1]:
            raise SameIdError(
                f"{type(self).__name__} needs at least 2 people, and 2 samples of one of them"
            )
        found = []
        for part in parts:
            space = self._eigenspace(people).fit(part)
            then = self._then(space.transform(part), people)
            found.append((space.mean_, np.asarray(space.projection_) @ then))
        size = min(projection.shape[1] for _, projection in found)
        self.maps_ = [Affine.from_parameters(mean, matrix[:, :size]) for mean, matrix in found]
        return self

    def transform(self, X: Any) -> Array:
        """``(N, parts, D)`` to ``(N, parts * K)``."""
        self._check_fitted()
        parts = _as_parts(X)
        if len(parts) != len(self.maps_):
            raise SameIdError(f"{len(parts)} parts, but the model was trained on {len(self.maps_)}")
        return np.hstack([x.transform(part) for x, part in zip(self.maps_, parts, strict=True)])

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components)

    def _eigenspace(self, people: Groups) -> Eigenspace:
        raise NotImplementedError

    def _then(self, components: Array, people: Groups) -> Array:
        """The matrix that follows the principal components."""
        raise NotImplementedError


class RegionPCA(_Partwise):
    """Local region PCA (Phillips and others 2011).

    Each region keeps up to ``n_components`` after its first two. They are whitened, and weighted
    by how much more they vary between people than within. Each output row has mean 0, so that the
    cosine of two is their correlation.
    """

    def __init__(self, n_components: int = 250) -> None:
        self.n_components = n_components

    def transform(self, X: Any) -> Array:
        """``(N, regions, D)`` to ``(N, regions * K)``."""
        joined = super().transform(X)
        return joined - joined.mean(1, keepdims=True)

    def _eigenspace(self, people: Groups) -> Eigenspace:
        return Eigenspace(self.n_components, skip=2, whiten=True)

    def _then(self, components: Array, people: Groups) -> Array:
        means = (people.totals(components) / people.sizes[:, None])[people.codes]
        return np.diag(np.sqrt(means.var(0) / ((components - means).var(0) + 1e-3)))


class ChannelLDA(_Partwise):
    """Fisherfaces for each colour channel (Lui and others 2012).

    Principal components with 98% of the variance, then up to ``n_components`` discriminants.
    """

    def __init__(self, n_components: int = 128) -> None:
        self.n_components = n_components

    def _eigenspace(self, people: Groups) -> Eigenspace:
        # With more components than half the repeated samples, LDA would learn their noise.
        most = min(1000, max(1, (len(people.codes) - len(people)) // 2))
        return Eigenspace(most, energy=0.98)

    def _then(self, components: Array, people: Groups) -> Array:
        size = min(self.n_components, len(people) - 1, components.shape[1])
        return np.asarray(LDA(size).fit(components, people.codes).projection_)


def _as_parts(X: Any) -> Array:
    """``(parts, N, D)``."""
    samples = as_numbers(X, "samples")
    if samples.ndim != 3:
        raise SameIdError(f"samples must have the shape (N, parts, D), not {samples.shape}")
    return samples.swapaxes(0, 1)
