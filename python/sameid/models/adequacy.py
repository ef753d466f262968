"""Model adequacy: how far a recording would pull a model's means (Idiap 2003, 4)."""

from dataclasses import dataclass

import numpy as np

from sameid.core.arrays import Array, Groups
from sameid.core.product import Projection
from sameid.models.gmm import GMM
from sameid.models.map import MAP
from sameid.models.statistics import Statistics
from sameid.scoring.scorer import Models, Probes


class Adequacy(MAP):
    """Minus the log of the length of the gradient of a probe's log-likelihood, per frame.

    The gradient is by the person's MAP-adapted means, in units of their deviations, under the
    UBM's alignment. A model that explains the probe has little to change, and scores high. This
    is a measure of confidence, to be fused with real scores.
    """

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(with_lengths(super()._models(records, starts).vectors, self.ubm_))

    def _probes(self, X: Statistics) -> Probes:
        return Probes(self._records(X))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(groups.totals(probes.vectors))

    def _tile(self, models: Array, probes: Array) -> Array:
        return Fit(self.ubm_, models, probes).adequacies()[0]


def with_lengths(vectors: Array, ubm: GMM) -> Array:
    """``MAP``'s model vectors, after each component's squared offset in deviations."""
    squares = vectors.reshape(len(vectors), *ubm.means_.shape) ** 2
    return np.hstack([(squares * ubm.variances_.astype(np.float32)).sum(2), vectors])


@dataclass(frozen=True)
class Fit:
    """Rows from ``with_lengths``, against probes' rows of counts and sums."""

    ubm: GMM
    models: Array
    probes: Array

    def ratios(self) -> Array:
        """Linear scores ``(M, P)``."""
        counts, sums = np.hsplit(self.probes, [len(self.ubm.means_)])
        return Projection.onto(sums)(self.models[:, counts.shape[1] :]) / counts.sum(1)

    def adequacies(self) -> tuple[Array, Array]:
        """Of the people ``(M, P)``, and of the UBM ``(P,)``."""
        # |f - n o|^2 / v = |f|^2 / v - 2 <o / v, n f> + <|o|^2 / v, n^2>
        counts, sums = np.hsplit(self.probes, [len(self.ubm.means_)])
        sums, frames = sums.reshape(*counts.shape, -1), counts.sum(1)
        world = np.einsum("pcd,pcd->p", sums, sums / self.ubm.variances_.astype(np.float32))
        terms = np.hstack([counts**2, (sums * (-2 * counts[..., None])).reshape(len(sums), -1)])
        people = np.maximum(world + Projection.onto(terms)(self.models), 1e-6 * world)
        return tuple(-np.log(x / frames**2 + 1e-30) / 2 for x in (people, world))
