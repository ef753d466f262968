"""Model adequacy: how far a recording would pull a model's means (Idiap 2003, 4).

With a person's offsets o, and a probe's counts n and sums f, the squared gradient is
``|f - n o|^2 / v = <|o|^2 / v, n^2> - 2 <o / v, n f> + |f|^2 / v``: one product.
"""

import numpy as np

from sameid.core.arrays import Array, Groups, blocks
from sameid.models.map import MAP
from sameid.models.statistics import Statistics
from sameid.scoring.scorer import Models, Probes


class Adequacy(MAP):
    """Minus the squared length of the gradient of a probe's mean log-likelihood.

    The gradient is by the person's MAP-adapted means, in units of their deviations, under the
    UBM's alignment. A model that explains the probe has little to change, and scores high. This
    is a measure of confidence, to be fused with real scores.
    """

    _probe_batch = 128

    def _models(self, records: Array, starts: Array) -> Models:
        vectors, variances = super()._models(records, starts).vectors, self.ubm_.variances_
        lengths = (vectors.reshape(-1, *variances.shape) ** 2 * variances).sum(2)
        return Models(np.hstack([2 * vectors, -lengths, -np.ones((len(vectors), 1))], dtype="f"))

    def _probes(self, X: Statistics) -> Probes:
        statistics = self._statistics(X)
        return self._of_sums(statistics.counts, statistics.supervectors)

    def _of_sums(self, counts: Array, sums: Array) -> Probes:
        """Rows of ``[n f, n^2, |f|^2 / v]``."""
        precisions, width = (1 / self.ubm_.variances_).astype(np.float32).ravel(), sums.shape[1]
        rows = np.empty((len(sums), width + counts.shape[1] + 1), np.float32)
        rows[:, width:-1] = counts**2
        for part in blocks(len(sums), 4):  # few enough to stay in the cache
            repeated = counts[part].repeat(width // counts.shape[1], 1)
            np.multiply(sums[part], repeated, out=rows[part, :width])
            rows[part, -1] = np.einsum("ij,ij->i", sums[part], sums[part] * precisions)
        return Probes(rows, counts.sum(1, dtype=np.float64) ** -2)

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        products, squares, _ = np.hsplit(probes.vectors, [self.ubm_.means_.size, -1])
        counts = np.sqrt(squares)
        sums = products / np.maximum(counts, 1e-18).repeat(self.ubm_.means_.shape[1], 1)
        return self._of_sums(groups.totals(counts), groups.totals(sums))
