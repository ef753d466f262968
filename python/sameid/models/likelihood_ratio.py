"""The exact log-likelihood ratio of MAP-adapted mixtures (thesis 3.20)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sameid.core import native
from sameid.core.arrays import Array, Groups, Identities, check_finite
from sameid.core.errors import SameIdError, check_number
from sameid.core.estimator import derived, is_fitted
from sameid.core.parallel import thread_count
from sameid.models.frames import Frames
from sameid.models.gmm import GMM, KernelModel, likelihood_table
from sameid.models.map import adapt_parameters
from sameid.scoring.scorer import Models, Probes, Scorer


class LikelihoodRatio(Scorer):
    """Scores recordings of frames by the mean of ``ln p(frame | person) - ln p(frame | UBM)``.

    ``MAP`` is the fast approximation of this. ``ubm`` is a fitted GMM, used as it is, or one that
    ``fit`` trains (by default ``GMM()``). Means are always adapted, with ``relevance`` as in
    ``MAP``.
    """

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

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Train the UBM on these recordings, unless it is fitted already."""
        self._check_settings()
        ubm = GMM() if self.ubm is None else self.ubm
        self.ubm_: GMM = (ubm if is_fitted(ubm) else clone(ubm).fit(X))._snapshot()
        return self

    def _check_settings(self) -> None:
        check_number("relevance", self.relevance, positive=True)
        if not isinstance(self.ubm, GMM | None):
            raise SameIdError(f"ubm must be a GMM, not {type(self.ubm).__name__}")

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
        frames = Frames(X, self.ubm_.means_.shape[1])
        frames.refuse_empty()
        recordings = [frames[number] for number in range(len(frames))]
        for number, recording in enumerate(recordings):
            check_finite(recording, f"recording {number}")
        return Probes(recordings)

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        parts = (rows for _, rows, _ in groups.batches(1))
        return Probes([np.concatenate([probes.vectors[row] for row in rows]) for rows in parts])

    def _tile(self, changes: Array, recordings: Sequence[Array]) -> Array:
        scores = np.empty((len(changes), len(recordings)), np.float32)
        native.log_ratios(tuple(recordings), self._kernel_model(), changes, scores, thread_count())
        return scores
