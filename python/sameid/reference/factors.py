"""ISV, JFA and i-vectors with dense matrices.

Everything is whitened by the UBM's deviations and flat: a recording has counts ``n`` and sums
``f``, each ``(C * D,)`` with the counts repeated D times, and a loading is ``(C * D, R)``.
"""

import numpy as np

from sameid.core.arrays import Array


def posterior(loading: Array, n: Array, f: Array) -> tuple[Array, Array]:
    """The mean and covariance of one item's factor (3.35, 3.36, 3.49, 3.50)."""
    covariance = np.linalg.inv(np.eye(loading.shape[1]) + loading.T @ (n[:, None] * loading))
    return covariance @ loading.T @ f, covariance


def maximise(counts: Array, sums: Array, posteriors: list[tuple[Array, Array]]) -> Array:
    """The new loading, row by row (3.38, 3.39, 3.51)."""
    seconds = np.array([covariance + np.outer(mean, mean) for mean, covariance in posteriors])
    cross = sums.T @ np.array([mean for mean, _ in posteriors])
    return np.array(
        [
            np.linalg.solve(np.tensordot(n, seconds, 1), b)
            for n, b in zip(counts.T, cross, strict=True)
        ]
    )


def em_step(loading: Array, counts: Array, sums: Array, min_divergence: bool = False) -> Array:
    """One iteration for T or V (Algorithm 6)."""
    posteriors = [posterior(loading, n, f) for n, f in zip(counts, sums, strict=True)]
    new = maximise(counts, sums, posteriors)
    second = np.mean([covariance + np.outer(mean, mean) for mean, covariance in posteriors], axis=0)
    return new @ np.linalg.cholesky(second) if min_divergence else new


def train_isv(
    loading: Array, counts: Array, sums: Array, people: Array, relevance: float, iterations: int
) -> Array:
    """Algorithm 4."""
    offsets = np.zeros_like(sums)
    for _ in range(iterations):
        posteriors = [
            posterior(loading, n, f - n * u) for n, f, u in zip(counts, sums, offsets, strict=True)
        ]
        sessions: Array = np.array([np.dot(loading, mean) for mean, _ in posteriors])
        rest = sums - counts * sessions
        for own in (people == person for person in np.unique(people)):
            offsets[own] = rest[own].sum(0) / (relevance + counts[own].sum(0))
        loading = maximise(counts, sums - counts * offsets, posteriors)
    return loading


def gauss_seidel(
    between: Array, within: Array, diagonal: Array, counts: Array, sums: Array, sweeps: int
) -> Array:
    """One person's offset ``V y + d * z`` by Algorithm 3. ISV has a V of zeros."""
    n, f = counts.sum(0), sums.sum(0)
    own, sessions = np.zeros_like(f), np.zeros_like(sums)
    for _ in range(sweeps):
        shared = between @ posterior(between, n, f - n * own - (counts * sessions).sum(0))[0]
        rest = sums - counts * (shared + own)
        sessions = np.array(
            [within @ posterior(within, *item)[0] for item in zip(counts, rest, strict=True)]
        )
        own = diagonal**2 / (1 + diagonal**2 * n) * (f - n * shared - (counts * sessions).sum(0))
    return shared + own


def exact_offset(
    between: Array, within: Array, diagonal: Array, counts: Array, sums: Array
) -> Array:
    """The same from the joint system of all unknowns (3.31, 3.33)."""
    person = np.hstack([between, np.diag(diagonal)])
    joint = np.hstack([np.tile(person, (len(counts), 1)), np.kron(np.eye(len(counts)), within)])
    return person @ posterior(joint, counts.ravel(), sums.ravel())[0][: person.shape[1]]


def compensated(within: Array, n: Array, f: Array) -> Array:
    """A probe's sums less its session, whose product with an offset is the score (3.47)."""
    return f - n * (within @ posterior(within, n, f)[0])
