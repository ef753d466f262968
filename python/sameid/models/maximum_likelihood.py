"""Enrolment by maximum likelihood (Idiap 2003, 2.1; thesis B.2.2)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups, blocks
from sameid.core.errors import check_count, check_number, quietly
from sameid.core.estimator import derived
from sameid.core.parallel import thread_count
from sameid.core.workplace import plainly
from sameid.models.frame_scorer import FrameKeeper, end_to_end
from sameid.models.gmm import GMM, KernelModel, likelihood_table
from sameid.scoring.scorer import Models, Probes

_FRAMES_EACH = 20  # the fewest for a component


class MaximumLikelihood(FrameKeeper):
    """A GMM trained on each person's frames alone, scored against the UBM, in nats a frame.

    It has ``n_components``, or one for every 20 frames if that is fewer. No variance falls below
    ``variance_floor`` times its feature's overall variance. ``max_frames`` keeps so many evenly
    spread frames of each recording. ``ubm`` is as in ``LikelihoodRatio``.
    """

    _probe_batch = 256

    def __init__(
        self,
        ubm: GMM | None = None,
        *,
        n_components: int = 8,
        variance_floor: float = 0.1,
        max_frames: int | None = None,
        max_iter: int = 25,
        random_state: int | None = 0,
    ) -> None:
        self.ubm = ubm
        self.n_components = n_components
        self.variance_floor = variance_floor
        self.max_frames = max_frames
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("n_components", self.n_components)
        check_count("max_frames", self.max_frames, optional=True)
        check_number("variance_floor", self.variance_floor, positive=True, most=1)
        self._mixture(self.n_components)._check_settings()

    def _mixture(self, components: int) -> GMM:
        return GMM(
            components,
            variance_floor=self.variance_floor,
            max_iter=self.max_iter,
            random_state=self.random_state,
        )

    @derived
    def _unit_density(self) -> KernelModel:
        """A mixture whose density is 1 everywhere, so that a ratio against it is a likelihood."""
        shape = self.n_components, self.ubm_.means_.shape[1]
        table = np.zeros((shape[0], 2 * shape[1] + 1), np.float32)
        table[:, shape[1]] = -np.log(self.n_components)
        axes = self.ubm_._kernel_model().axes
        return KernelModel(axes, table, np.zeros(shape, np.float32), np.empty(0, np.int64))

    def _records(self, X: Any) -> Array:
        if self.max_frames is None:
            return self._as_records(self._recordings(X))
        kept = []
        for rows in blocks(len(X), self._probe_batch):
            for frames in self._recordings(X[rows]):
                count = min(self.max_frames, len(frames))
                kept.append(frames[np.linspace(0, len(frames) - 1, count).astype(int)])
        return self._as_records(kept)

    def _models(self, records: Array, starts: Array) -> Models:
        """A model's vector is its table of likelihoods less that of the unit density."""
        axes, unit, *_ = self._unit_density()
        tables = np.zeros((len(starts) - 1, *unit.shape), np.float32)
        tables[..., axes.shape[1]] = -1e30  # components that a person has too few frames for
        least = self.variance_floor * self.ubm_.variances_.min(0)
        for table, (begin, end) in zip(tables, pairwise(starts), strict=True):
            count = min(self.n_components, max(1, (end - begin) // _FRAMES_EACH))
            with plainly(), quietly():
                own = self._mixture(count).fit(records[begin:end, :-1])
            variances = np.maximum(own.variances_, least)
            table[:count] = likelihood_table(own.weights_, own.means_, variances, axes)
        return Models((tables - unit).reshape(len(tables), -1))

    def _probes(self, X: Any) -> Probes:
        """Each recording, with its mean log-likelihood under the UBM."""
        recordings = self._recordings(X)
        return Probes([*zip(recordings, self.ubm_._scores_of(recordings), strict=True)])

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return self._probes(end_to_end([frames for frames, _ in probes.vectors], groups))

    def _tile(self, tables: Array, probes: Sequence[tuple[Array, float]]) -> Array:
        recordings, world = zip(*probes, strict=True)
        scores = np.empty((len(tables), len(probes)), np.float32)
        native.log_ratios(recordings, self._unit_density(), tables, None, scores, thread_count())
        return scores - np.array(world, np.float32)
