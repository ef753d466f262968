"""Fusion of systems that may lack some trials, and likelihood ratios against a whole gallery."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from sameid.core.arrays import Array, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError, check_number
from sameid.scoring.calibration import Calibration
from sameid.scoring.labels import both_kinds
from sameid.scoring.rules import Rule

_BLOCK_TRIALS = 2**20


class Fusion:
    """Fuses whichever systems scored a trial, as when a sample lacks its face or its voice.

    ``scores`` ``(N, systems)`` are the training trials, with NaN where a system gave none, and
    ``labels`` ``(N,)`` are Boolean. Each combination of systems gets a ``Calibration`` of its own,
    learnt from all the trials that those systems share, or a copy of ``rule`` in its place.
    """

    def __init__(
        self,
        scores: Array,
        labels: Array,
        quality: Array | None = None,
        prior: float = 0.5,
        rule: Rule | None = None,
    ) -> None:
        self._scores, self._labels, self._quality = scores, labels, quality
        self._unfitted = Calibration(prior) if rule is None else clone(rule).set_params(prior=prior)
        self._calibrations: dict[tuple[int, ...], Calibration | Rule | None] = {}

    def calibration(self, systems: tuple[int, ...]) -> Calibration | Rule | None:
        """The fit for these columns, or None if they share no target or no non-target."""
        if systems not in self._calibrations:
            scores = self._scores[:, systems]
            shared: Any = ~np.isnan(scores).any(1)
            self._calibrations[systems] = None
            if both_kinds(self._labels[shared]):
                self._calibrations[systems] = clone(self._unfitted).fit(
                    scores[shared], self._labels[shared], _rows(self._quality, shared)
                )
        return self._calibrations[systems]

    def transform(self, scores: Array, quality: Array | None = None) -> Array:
        """Log-likelihood ratios ``(N,)``. A trial that no system scored gets 0: no evidence."""
        llrs = np.zeros(len(scores))
        for block in blocks(len(scores), _BLOCK_TRIALS):
            present = ~np.isnan(scores[block])
            waiting = present.any(1)
            while waiting.any():
                chosen = (present == (pattern := present[waiting.argmax()])).all(1)
                rows = block.start + np.flatnonzero(chosen)
                systems = tuple(np.flatnonzero(pattern).tolist())
                llrs[rows] = self._fuse(systems, scores[rows], _rows(quality, rows))
                waiting &= ~chosen
        return llrs

    def _fuse(self, systems: tuple[int, ...], scores: Array, quality: Array | None) -> Array:
        if calibration := self.calibration(systems):
            return calibration.transform(scores[:, systems], quality)
        if len(systems) == 1:
            raise SameIdError(
                f"system {systems[0] + 1} has no targets or no non-targets to train on"
            )
        # Never seen together, so they may be copies of each other: the mean does not count twice.
        return np.mean([self._fuse((system,), scores, quality) for system in systems], axis=0)


def _rows(quality: Array | None, rows: Array) -> Array | None:
    return None if quality is None else quality[rows]


def compound_llrs(llrs: ArrayLike, p_known: float = 0.5) -> Array:
    """Log-likelihood ratios ``(models, probes)`` that allow for the other enrolled people.

    ``llrs`` are calibrated, and an impostor is one of the other models with probability
    ``p_known``, otherwise a stranger (Brümmer's compound ratio; El Shafey 2014, 6.3).
    """
    check_number("p_known", p_known, most=1)
    matrix = as_matrix(llrs, "llrs").astype(float)
    check_finite(matrix, "llrs")
    if len(matrix) < 2:
        raise SameIdError("compound likelihood ratios need at least 2 enrolled people")
    # l_i - ln(1 - p + p / (M - 1) sum_{j != i} exp(l_j)). The sum is joined from the rows before
    # and after i, because taking exp(l_i) from the total would cancel for the best model.
    nothing = np.full((1, matrix.shape[1]), -np.inf)
    before = np.logaddexp.accumulate(np.vstack([nothing, matrix[:-1]]))
    after = np.logaddexp.accumulate(np.vstack([nothing, matrix[:0:-1]]))[::-1]
    with np.errstate(divide="ignore"):
        stranger, other = np.log([1 - p_known, p_known / (len(matrix) - 1)])
    return matrix - np.logaddexp(stranger, other + np.logaddexp(before, after))
