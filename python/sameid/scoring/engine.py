"""The models x probes product, and the four things that can be taken from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups, aligned_empty, take
from sameid.core.errors import SameIdError
from sameid.core.parallel import thread_count
from sameid.scoring.scorer import Models, Probes, Scorer


@dataclass(slots=True)
class Trials:
    """Every model against every probe; no score exists until it is asked for.

    ``probe_norm`` ``(3, P)`` and ``models.norm`` are the terms of csrc/scoring/source.hpp.
    """

    scorer: Scorer
    models: Models
    probes: Probes
    probe_norm: Array | None = None

    def __post_init__(self) -> None:
        self.scorer._check_trials(self.models, self.probes)

    def matrix(self) -> Array:
        """All scores, ``(M, P)``."""
        scores = aligned_empty((len(self.models), len(self.probes)), np.float32)
        self._run(native.store_scores, scores)
        return scores

    def pairs(self, rows: Array, columns: Array) -> Array:
        """The scores of models ``rows`` against probes ``columns``, pair by pair."""
        scores = np.empty(len(rows), np.float32)
        if self.scorer._tile is None:
            self._run(native.score_pairs, rows, columns, scores)
            return scores
        by_probe = Groups.of(columns, len(columns))
        for _, pairs, _ in by_probe.batches(1):
            column = columns[pairs[:1]]
            norm = None if self.probe_norm is None else self.probe_norm[:, column]
            part = Trials(
                self.scorer, self.models.select(rows[pairs]), self.probes.select(column), norm
            )
            scores[pairs] = part.matrix()[:, 0]
        return scores

    def best(self, k: int, sketch: Array | None = None) -> tuple[Array, Array]:
        """Each probe's ``k`` best scores and their models, each ``(P, k)``.

        Given the models' ``sketch``, and one probe, it ranks upper bounds in place of scores.
        """
        scores = np.empty((len(self.probes), k), np.float32)
        rows = np.empty(scores.shape, np.int64)
        if k:
            self._run(native.keep_best, scores, rows, sketch=sketch)
        return scores, rows

    def moments(
        self, *, of_probes: bool, top: int | None = None, people: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """The mean and deviation of each model's (or each probe's) ``top`` scores.

        ``people`` numbers the models and the probes; pairs of one person are left out.
        """
        moments = np.empty((len(self.probes if of_probes else self.models), 2))
        self._run(native.take_moments, of_probes, top or 2**62, people, moments)
        return moments[:, 0], moments[:, 1]

    def _run(
        self, consumer: Callable[..., None], *arguments: Any, sketch: Array | None = None
    ) -> None:
        """Hand these trials to one of the core's consumers."""
        models, probes, tile = self.models, self.probes, self.scorer._tile
        model_offsets, probe_terms = models.offsets, None
        probe_offsets = self.scorer._probe_offsets(probes, models.kinds)
        if probe_offsets is not None or probes.scales is not None:
            probe_terms = np.empty((1 + len(models.kinds), len(probes)), np.float32)
            probe_terms[0] = 1 if probes.scales is None else probes.scales
            probe_terms[1:] = 0 if probe_offsets is None else probe_offsets
            if model_offsets is None:
                model_offsets = np.broadcast_to(np.zeros(2, np.float32), (len(models.vectors), 2))

        sides = models.vectors if sketch is None else sketch, models.picks, probes.vectors
        terms = model_offsets, probe_terms, models.norm, self.probe_norm
        try:  # A tile function shares its own work among the threads.
            consumer(
                (*sides, *terms, self._fill if tile else None),
                *arguments,
                1 if tile else thread_count(),
            )
        except OverflowError:
            raise SameIdError(
                "the scores are not finite: the samples hold NaN, or are far too large for the"
                " model"
            ) from None

    def _fill(self, first_row: int, last_row: int, first: int, last: int) -> Array:
        assert self.scorer._tile is not None
        vectors = self.models.select(slice(first_row, last_row)).vectors
        return self.scorer._tile(vectors, take(self.probes.vectors, np.arange(first, last)))
