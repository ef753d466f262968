"""Score normalisation. ``scores`` are ``(models, probes)``.

``z_scores`` are the models' against the cohort's samples, ``t_scores`` the cohort's models against
the probes, and ``zt_scores`` the cohort's models against its samples.
"""

import numpy as np

from sameid.core.arrays import Array


def z_norm(scores: Array, z_scores: Array, top: int | None = None) -> Array:
    """Each row standardised by its (``top`` highest) cohort scores; NaN marks one left out."""
    rows = []
    for row, cohort in zip(scores, z_scores.astype(float), strict=True):
        used = np.sort(cohort[~np.isnan(cohort)])[::-1][:top]
        rows.append((row - used.mean()) / (used.std(ddof=1) or 1))
    return np.array(rows)


def t_norm(scores: Array, t_scores: Array, top: int | None = None) -> Array:
    """Each column standardised by its cohort scores."""
    return z_norm(scores.T, t_scores.T, top).T


def zt_norm(scores: Array, z_scores: Array, t_scores: Array, zt_scores: Array) -> Array:
    """T-norm of the Z-normalised scores by the Z-normalised cohort models."""
    return t_norm(z_norm(scores, z_scores), z_norm(t_scores, zt_scores))


def s_norm(scores: Array, z_scores: Array, t_scores: Array, top: int | None = None) -> Array:
    """The mean of Z- and T-norm; adaptive with ``top``."""
    return (z_norm(scores, z_scores, top) + t_norm(scores, t_scores, top)) / 2
