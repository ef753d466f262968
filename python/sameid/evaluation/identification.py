"""Identification: where each probe's own person comes among the models (El Shafey 2014, 2.6.2)."""

from dataclasses import dataclass

import numpy as np

from sameid.core.arrays import Array
from sameid.evaluation import _loops


@dataclass(frozen=True)
class Ranking:
    """For each probe: the best score of its own person, its rank, and the best of anyone else.

    A tie is lost. ``mates`` is minus infinity for a stranger, whose person is not enrolled.
    """

    ranks: Array
    mates: Array
    rivals: Array

    @classmethod
    def of(cls, scores: Array, labels: Array, probes: Array, count: int) -> Ranking:
        """Rank trials; ``probes`` are codes below ``count`` that broadcast to the scores."""
        arrays = np.atleast_2d(scores, labels.view(np.uint8), np.broadcast_to(probes, scores.shape))
        ranks, mates, rivals = _loops.rank(arrays[0], arrays[1], arrays[2], count)
        return cls(ranks, mates.astype(scores.dtype), rivals.astype(scores.dtype))

    @property
    def enrolled(self) -> Array:
        """Whether each probe's person is among its models."""
        return np.isfinite(self.mates)

    def cmc(self) -> Array:
        """The share of enrolled people's probes that are found by rank 1, 2, ... up to all."""
        ranks = self.ranks[self.enrolled]
        return np.bincount(ranks)[1:].cumsum() / len(ranks)

    def detection_rate(self, threshold: float, rank: int = 1) -> float:
        """The share of enrolled people's probes that are accepted and found by this rank."""
        found = (self.mates >= threshold) & (self.ranks <= rank)
        return float(found[self.enrolled].mean())

    def false_alarm_rate(self, threshold: float) -> float | None:
        """The share of strangers' probes that some model accepts; None without strangers."""
        strangers = self.rivals[~self.enrolled]
        return float((strangers >= threshold).mean()) if len(strangers) else None
