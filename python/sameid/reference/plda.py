"""PLDA in its dense form, which stacks all samples of a person (thesis 4.16-4.22).

Vectors are centred. Time grows with the cube of the samples per person, and memory with the square.
"""

import numpy as np
from scipy.linalg import solve_triangular

from sameid.core.arrays import Array


def log_likelihood(between: Array, within: Array, vectors: Array) -> float:
    """The log density of ``(n, D)`` vectors as one person's (4.22)."""
    count = len(vectors)
    lower = np.linalg.cholesky(
        np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), within)
    )
    white = solve_triangular(lower, vectors.ravel(), lower=True)
    return float(
        -(white @ white + len(white) * np.log(2 * np.pi)) / 2 - np.log(np.diag(lower)).sum()
    )


def score(between: Array, within: Array, enrolled: Array, probes: Array) -> float:
    """The log-likelihood ratio of two sets being one person's."""
    joint, first, second = (
        log_likelihood(between, within, x)
        for x in (np.vstack([enrolled, probes]), enrolled, probes)
    )
    return joint - first - second


def em_step(
    identity: Array, session: Array, noise: Array, people: list[Array]
) -> tuple[Array, Array, Array]:
    """The new F, G and diagonal of Sigma, from each person's ``(J, D)`` vectors (Algorithm 7)."""
    rank, session_rank = identity.shape[1], session.shape[1]
    cross, second = (
        np.zeros((len(noise), rank + session_rank)),
        np.zeros((rank + session_rank,) * 2),
    )
    for vectors in people:
        count = len(vectors)
        joint = np.hstack([np.tile(identity, (count, 1)), np.kron(np.eye(count), session)])
        scaled = joint.T / np.tile(noise, count)
        covariance = np.linalg.inv(np.eye(len(scaled)) + scaled @ joint)
        mean = covariance @ (scaled @ vectors.ravel())
        for number, vector in enumerate(vectors):
            own = np.r_[:rank, rank + number * session_rank + np.arange(session_rank)]
            cross += np.outer(vector, mean[own])
            second += covariance[np.ix_(own, own)] + np.outer(mean[own], mean[own])
    both, everyone = np.linalg.solve(second, cross.T).T, np.vstack(people)
    return (
        both[:, :rank],
        both[:, rank:],
        ((everyone**2).sum(0) - (both * cross).sum(1)) / len(everyone),
    )
