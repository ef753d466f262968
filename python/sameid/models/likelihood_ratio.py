"""The exact log-likelihood ratio of MAP-adapted mixtures (thesis 3.20)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups
from sameid.core.errors import check_choice, check_number
from sameid.core.estimator import derived
from sameid.core.parallel import thread_count
from sameid.models.frame_scorer import FrameScorer, end_to_end
from sameid.models.gmm import GMM, KernelModel, likelihood_table
from sameid.models.map import adapt_parameters
from sameid.scoring.scorer import Models, Probes


class LikelihoodRatio(FrameScorer):
    """Scores recordings of frames by the mean of ``ln p(frame | person) - ln p(frame | UBM)``.

    ``MAP`` is the fast approximation of this. ``ubm`` is a fitted GMM, used as it is, or one that
    ``fit`` trains (by default ``GMM()``). Means are always adapted, with ``relevance`` as in
    ``MAP``; ``adapt_weights`` and ``adapt_variances`` add those.
    """

    world_weight: float | None = None

    def __init__(
        self,
        ubm: GMM | None = None,
        *,
        relevance: float = 4,
        adapt_weights: bool = False,
        adapt_variances: bool = False,
    ) -> None:
        self.ubm = ubm
        self.relevance = relevance
        self.adapt_weights = adapt_weights
        self.adapt_variances = adapt_variances

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("relevance", self.relevance, positive=True)
        for name in "adapt_weights", "adapt_variances":
            check_choice(name, getattr(self, name), [False, True])

    @derived
    def _kernel_model(self) -> KernelModel:
        """A change of variances is applied to expanded squares, which sets the precision."""
        ubm = self.ubm_
        return KernelModel.of(
            ubm.weights_, ubm.means_, ubm.variances_, ubm._kernel_model().axes, self.adapt_variances
        )

    def _records(self, X: Any) -> Array:
        statistics = self.ubm_.transform(X, squares=self.adapt_variances)
        parts = statistics.counts[..., None], statistics.sums, statistics.squares
        joined = np.concatenate([part for part in parts if part is not None], -1)
        return joined.reshape(len(joined), joined[0].size if len(joined) else 1)

    def _models(self, records: Array, starts: Array) -> Models:
        """A model's vector is its table of likelihoods less the UBM's."""
        ubm = self.ubm_
        (axes, table, *_), (components, width) = self._kernel_model(), ubm.means_.shape
        background = likelihood_table(ubm.weights_, ubm.means_, ubm.variances_, axes)
        columns = table.shape[1] if self.adapt_variances else width + 1
        changes = np.empty((len(records), components, columns), table.dtype)
        for change, record in zip(changes, records, strict=True):
            counts, sums, squares = np.split(
                record.reshape(components, -1).astype(float), [1, width + 1], 1
            )
            second = squares if self.adapt_variances else None
            adapted = adapt_parameters(
                ubm, self.relevance, counts[:, 0], sums, second, self.adapt_weights
            )
            change[:] = (likelihood_table(*adapted, axes) - background)[:, :columns]
        return Models(changes.reshape(len(records), -1))

    def _probes(self, X: Any) -> Probes:
        return Probes(self._recordings(X))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(end_to_end(probes.vectors, groups))

    def _tile(self, changes: Array, recordings: Sequence[Array]) -> Array:
        scores = np.empty((len(changes), len(recordings)), np.float32)
        model, threads = self._kernel_model(), thread_count()
        native.log_ratios(tuple(recordings), model, changes, self.world_weight, scores, threads)
        return scores


class SynchronousRatio(LikelihoodRatio):
    """``LikelihoodRatio`` with synchronous alignment (Idiap 2003, 2.2).

    Both mixtures explain a frame by the same one component: that with the best mean of their two
    log-likelihoods, in which the UBM's has the share ``world_weight``.
    """

    adapt_weights = adapt_variances = False

    def __init__(
        self, ubm: GMM | None = None, *, world_weight: float = 0.5, relevance: float = 4
    ) -> None:
        self.ubm = ubm
        self.world_weight = world_weight
        self.relevance = relevance

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("world_weight", self.world_weight, most=1)
