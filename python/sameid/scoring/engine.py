"""The models x probes product, and the four things that can be taken from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups, aligned_empty, take
from sameid.core.errors import SameIdError
from sameid.core.parallel import thread_count
from sameid.scoring.scorer import Models, Probes, Scorer


@dataclass(frozen=True)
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
        with self._source() as (source, threads):
            native.store_scores(source, scores, threads)
        return scores

    def pairs(self, rows: Array, columns: Array) -> Array:
        """The scores of models ``rows`` against probes ``columns``, pair by pair."""
        scores = np.empty(len(rows), np.float32)
        if self.scorer._tile is None:
            with self._source() as (source, threads):
                native.score_pairs(source, rows, columns, scores, threads)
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

    def best(self, k: int) -> tuple[Array, Array]:
        """Each probe's ``k`` best scores and their models, each ``(P, k)``."""
        scores = np.empty((len(self.probes), k), np.float32)
        rows = np.empty(scores.shape, np.int64)
        if k:
            with self._source() as (source, threads):
                native.keep_best(source, scores, rows, threads)
        return scores, rows

    def moments(
        self, *, of_probes: bool, top: int | None = None, people: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """The mean and deviation of each model's (or each probe's) ``top`` scores.

        ``people`` numbers the models and the probes; pairs of one person are left out.
        """
        moments = np.empty((len(self.probes if of_probes else self.models), 2))
        with self._source() as (source, threads):
            native.take_moments(source, of_probes, top or 2**62, people, moments, threads)
        return moments[:, 0], moments[:, 1]

    @contextmanager
    def _source(self) -> Iterator[tuple[tuple[Any, ...], int]]:
        """What the core takes, and on how many threads."""
        models, probes, tile = self.models, self.probes, self.scorer._tile
        model_offsets, probe_terms = models.offsets, None
        probe_offsets = self.scorer._probe_offsets(probes, models.kinds)
        if probe_offsets is not None or probes.scales is not None:
            probe_terms = np.empty((1 + len(models.kinds), len(probes)), np.float32)
            probe_terms[0] = 1 if probes.scales is None else probes.scales
            probe_terms[1:] = 0 if probe_offsets is None else probe_offsets
            if model_offsets is None:
                model_offsets = np.broadcast_to(np.zeros(2, np.float32), (len(models.vectors), 2))

        def fill(first_row: int, last_row: int, first: int, last: int) -> Array:
            assert tile is not None
            vectors = models.select(slice(first_row, last_row)).vectors
            return tile(vectors, take(probes.vectors, np.arange(first, last)))

        sides = models.vectors, models.picks, probes.vectors
        terms = model_offsets, probe_terms, models.norm, self.probe_norm
        try:  # A tile function shares its own work among the threads.
            yield (*sides, *terms, fill if tile else None), 1 if tile else thread_count()
        except OverflowError:
            raise SameIdError(
                "the scores are not finite: the samples hold NaN, or are far too large for the"
                " model"
            ) from None
