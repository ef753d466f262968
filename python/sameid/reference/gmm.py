"""k-means, the GMM and MAP adaptation. Frames are ``(K, D)``."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sameid.core.arrays import Array


class Mixture(NamedTuple):
    """``weights`` ``(C,)``, ``means`` and ``variances`` ``(C, D)``."""

    weights: Array
    means: Array
    variances: Array


def kmeans_step(frames: Array, centres: Array) -> Array:
    """Each centre moved to the mean of the frames nearest to it."""
    nearest = np.argmin([((frames - centre) ** 2).sum(1) for centre in centres], axis=0)
    return np.array([frames[nearest == c].mean(0, dtype=float) for c in range(len(centres))])


def joint_log_densities(frames: Array, mixture: Mixture) -> Array:
    """``ln w_c + ln N(o | m_c, v_c)``, ``(K, C)`` (3.1)."""
    return np.column_stack(
        [
            np.log(weight)
            - (np.log(2 * np.pi * variance) + (frames - mean) ** 2 / variance).sum(1) / 2
            for weight, mean, variance in zip(*mixture, strict=True)
        ]
    )


def log_likelihoods(frames: Array, mixture: Mixture) -> Array:
    """``ln p(o)``, ``(K,)``."""
    return logsumexp(joint_log_densities(frames, mixture), axis=1)


def statistics(frames: Array, mixture: Mixture) -> tuple[Array, Array, Array]:
    """Counts ``(C,)``, and sums and squares ``(C, D)`` about the means (3.2-3.5, 3.15)."""
    posteriors = softmax(joint_log_densities(frames, mixture), axis=1).T
    pairs = list(zip(posteriors, mixture.means, strict=True))
    sums, squares = (
        np.array([g @ (frames - mean) ** order for g, mean in pairs]) for order in (1, 2)
    )
    return posteriors.sum(1), sums, squares


def em_step(frames: Array, mixture: Mixture) -> Mixture:
    """One iteration of maximum likelihood (Algorithm 1)."""
    counts, sums, squares = statistics(frames, mixture)
    steps = sums / counts[:, None]
    return Mixture(
        counts / len(frames), mixture.means + steps, squares / counts[:, None] - steps**2
    )


def adapt(
    frames: Array,
    ubm: Mixture,
    relevance: float = 4,
    weights: bool = False,
    variances: bool = False,
) -> Mixture:
    """MAP adaptation of the means, and on request of the rest (Algorithm 2, corrected)."""
    posteriors = softmax(joint_log_densities(frames, ubm), axis=1).T
    counts = posteriors.sum(1)
    trust = counts / (counts + relevance)

    def blend(observed: Array, prior: Array) -> Array:
        expected = posteriors @ observed / np.maximum(counts, 1e-300)[:, None]
        return trust[:, None] * expected + (1 - trust[:, None]) * prior

    means = blend(frames, ubm.means)
    shares = trust * counts / len(frames) + (1 - trust) * ubm.weights
    second = blend(frames.astype(float) ** 2, ubm.variances + ubm.means**2)
    return Mixture(
        shares / shares.sum() if weights else ubm.weights,
        means,
        second - means**2 if variances else ubm.variances,
    )


def log_likelihood_ratio(frames: Array, model: Mixture, ubm: Mixture) -> float:
    """The mean over the frames (3.20)."""
    return float((log_likelihoods(frames, model) - log_likelihoods(frames, ubm)).mean())


def linear_score(offset: Array, counts: Array, sums: Array, variances: Array) -> float:
    """A model's offset from the UBM's means against a probe's statistics, per frame (3.21)."""
    return float((offset / variances * sums).sum() / counts.sum())


def mllr_means(frames: Array, ubm: Mixture) -> Array:
    """``A m_c + b`` for the A and b of highest likelihood, row by row (Idiap 2003, 2.1)."""
    posteriors = softmax(joint_log_densities(frames, ubm), axis=1)
    extended = np.column_stack([np.ones(len(ubm.means)), ubm.means])
    rows = [
        np.linalg.solve(
            extended.T * (posteriors.sum(0) / variances) @ extended,
            extended.T @ (observed @ posteriors / variances),
        )
        for observed, variances in zip(frames.T, ubm.variances.T, strict=True)
    ]
    return extended @ np.transpose(rows)


def synchronous_ratio(frames: Array, model: Mixture, ubm: Mixture, world_weight: float) -> float:
    """The mean log ratio where each frame takes one component for both (Idiap 2003, 2.2)."""
    client, world = joint_log_densities(frames, model), joint_log_densities(frames, ubm)
    best = ((1 - world_weight) * client + world_weight * world).argmax(1)
    return float((client - world)[np.arange(len(frames)), best].mean())
