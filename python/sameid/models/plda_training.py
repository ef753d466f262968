"""EM for PLDA from sufficient statistics (thesis Algorithm 8), with minimum divergence.

``x = F h + G w + e`` with diagonal noise, or ``x = F h + e`` with a full within covariance. An
iteration reads the total scatter and at most D rows for each distinct class size, so its cost
does not depend on the number of samples.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from sameid.core import native
from sameid.core.arrays import Array, Groups, blocks
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.models.scatter import Scatter, outer_sums
from sameid.models.training import Sums

_SHARD_ROWS = 2**16


class ClassRows(NamedTuple):
    """Each row of ``sums`` stands for ``multiplicity`` classes of one of the ``sizes``."""

    sums: Array
    sizes: Array
    multiplicity: Array

    @classmethod
    def of(cls, scatter: Scatter) -> ClassRows:
        """Only the sum of f f' over the classes of one size matters, and D rows can give that."""
        parts, width = [], len(scatter.total)
        for _, members, _ in Groups.of(scatter.sizes, len(scatter.sizes)).batches(1):
            rows = scatter.sums[members]
            if len(rows) > width:
                factor, order, rank, _ = scipy.linalg.lapack.dpstrf(outer_sums(rows)[0])
                rows = np.triu(factor)[: max(rank, 1), np.argsort(order)]
            each = np.ones(len(rows))
            parts.append((rows, each * scatter.sizes[members[0]], each * len(members) / len(rows)))
        return cls(*(np.ascontiguousarray(np.concatenate(x)) for x in zip(*parts, strict=True)))

    def shards(self) -> list[ClassRows]:
        """Runs of rows."""
        return [ClassRows(*(x[part] for x in self)) for part in blocks(len(self.sums), _SHARD_ROWS)]


@dataclass
class IdentitySums(Sums):
    """The fields of ``IdentityMoments`` in csrc/plda/likelihood.hpp, and the sum of phi."""

    cross: Array
    weighted: Array
    plain: Array
    first: Array
    evidence: float
    classes: float


class Trainer:
    """Holds F as ``between``, and ``within``; with a session rank, G and the ``noise`` too.

    ``shrinkage`` is the share of the within covariance (or of the noise) that comes from a prior
    at a multiple of the identity. The objective includes that prior.
    """

    sessions: Array | None = None
    noise: Array | None = None

    def __init__(
        self, scatter: Scatter, rank: int, session_rank: int | None, shrinkage: float
    ) -> None:
        self.total, self.count = scatter.total, scatter.count
        self.prior_count = self.count * shrinkage / (1 - shrinkage)
        (between, within), width = moment_estimates(scatter, rank, shrinkage), len(self.total)
        self.prior_variance = np.trace(within) / width
        self.floor = 1e-6 * np.diag(within)
        if session_rank is not None:
            values, directions = (x[..., ::-1] for x in scipy.linalg.eigh(within))
            rest = values[session_rank:].mean() if session_rank < width else values[-1] / 2
            gains = np.maximum(values[:session_rank] - rest, 1e-3 * rest)
            self.sessions = directions[:, :session_rank] * np.sqrt(gains)
            self.noise = np.maximum(np.diag(within) - (self.sessions**2).sum(1), self.floor)
        self.move_to(between, within)

    def move_to(self, between: Array, within: Array) -> None:
        """Take new parameters, and rotate F so that F' W^-1 F is the diagonal ``psi``."""
        if self.sessions is not None:
            within = self.sessions @ self.sessions.T + np.diag(np.asarray(self.noise))
        self.within = (within + within.T) / 2
        lower = np.linalg.cholesky(self.within)
        self.log_determinant = 2 * np.log(np.diag(lower)).sum()
        inverse = np.tril(scipy.linalg.lapack.dpotri(lower, lower=True)[0])
        self.precision = inverse + np.tril(inverse, -1).T
        projector = self.precision @ between
        psi, rotation = scipy.linalg.eigh(between.T @ projector, driver="evd")
        self.psi, self.between, self.projector = (
            np.maximum(psi, 0),
            between @ rotation,
            projector @ rotation,
        )

    def accumulate(self, rows: ClassRows) -> IdentitySums:
        width, rank = self.between.shape
        out = (
            np.zeros((rank, width)),
            np.zeros((rank, rank)),
            np.zeros((rank, rank)),
            np.zeros((2, rank)),
        )
        panels = Projection(self.projector).panels
        evidence = native.expect_identities(rows, panels, self.psi, out, thread_count())
        return IdentitySums(*out, evidence, rows.multiplicity.sum())

    def update(self, sums: IdentitySums) -> float:
        objective, (between, within) = self.objective(sums), self.maximise(sums)
        self.move_to(between @ np.linalg.cholesky(sums.plain / sums.classes), within)
        return objective

    def objective(self, sums: IdentitySums) -> float:
        """The log-likelihood of the current parameters, less the prior's penalty, per sample."""
        spread = self.count * (len(self.total) * np.log(2 * np.pi) + self.log_determinant)
        likelihood = sums.evidence - (spread + np.vdot(self.precision, self.total)) / 2
        if self.noise is None:
            distance = self.log_determinant + self.prior_variance * np.trace(self.precision)
        else:
            distance = (np.log(self.noise) + self.prior_variance / self.noise).sum()
        least = len(self.total) * (np.log(self.prior_variance) + 1)
        return (likelihood - self.prior_count * (distance - least) / 2) / self.count

    def maximise(self, sums: IdentitySums) -> tuple[Array, Array]:
        """The new F and within covariance; G and the noise, if any, are set."""
        prior, count = self.prior_count * self.prior_variance, self.count + self.prior_count
        if self.sessions is None or self.noise is None:
            # F = Rxh Rhh^-1,  W = (S - F Rxh' + kappa W0) / (N + kappa)
            between = _solve(sums.weighted, sums.cross).T
            rest = self.total - between @ sums.cross + prior * np.eye(len(self.total))
            return between, rest / count + np.diag(1e-6 * self.floor)

        # The moments of w follow from those of h, since E[w] = M (x - F h).
        scaled = self.sessions.T / self.noise
        posterior = np.linalg.inv(np.eye(len(scaled)) + scaled @ self.sessions)
        regression = posterior @ scaled  # M
        with_x = regression @ (self.total - self.between @ sums.cross)  # Rxw'
        with_h = (sums.cross - sums.weighted @ self.between.T) @ regression.T  # Rhw
        second = self.count * posterior + regression @ (with_x.T - self.between @ with_h)  # Rww
        cross, rank = np.vstack([sums.cross, with_x]), len(with_h)
        both = _solve(np.block([[sums.weighted, with_h], [with_h.T, second]]), cross).T
        rest = np.diag(self.total) - np.einsum("dk,kd->d", both, cross)
        self.noise = np.maximum((rest + prior) / count, self.floor)
        # Minimum divergence moves the regression of w on h into F, and w's spread into G.
        slope = _solve(sums.weighted, with_h).T
        self.sessions = both[:, rank:] @ np.linalg.cholesky((second - slope @ with_h) / self.count)
        return both[:, :rank] + both[:, rank:] @ slope, self.within


def moment_estimates(scatter: Scatter, rank: int, shrinkage: float) -> tuple[Array, Array]:
    """F and the within covariance from eigenvectors: EM's start, and its end for equal classes."""
    # Solve S_m p = e W p; F's columns are W p sqrt(e - mean 1/J) for the largest e.
    people = len(scatter.sizes)
    within = scatter.regular_within(shrinkage) / (scatter.count - people)
    values, directions = scipy.linalg.eigh(scatter.of_means / people, within)
    largest = slice(None, -min(rank, people, len(values)) - 1, -1)
    spreads = np.sqrt(np.maximum(values[largest] - np.mean(1 / scatter.sizes), 1e-3))
    return within @ directions[:, largest].copy() * spreads, within


def _solve(matrix: Array, right: Array) -> Array:
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor((matrix + matrix.T) / 2), right)
