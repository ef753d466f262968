"""A system's choice of score normalisation, and of its cohort from the training data."""

from typing import Any, Self

import numpy as np

from sameid.core.arrays import Groups, Identities, take
from sameid.core.errors import check_count
from sameid.core.estimator import Estimator
from sameid.core.reporting import remark
from sameid.scoring.cohort import Cohort, check_method
from sameid.scoring.scorer import Scorer


class ScoreNorm(Estimator):
    """``method`` and ``top`` are as in ``Gallery.normalize``; ``None`` turns normalisation off.

    The cohort is up to ``size`` training samples, spread evenly over the people. A cohort of a
    handful does harm, so with fewer than ``min_people`` the scores are left as they are.
    ``t`` and ``zt`` have one cohort model for each person, ``s`` and ``as`` one for each sample.
    """

    def __init__(
        self,
        method: str | None = "zt",
        *,
        top: int | None = None,
        size: int = 500,
        min_people: int = 3,
    ) -> None:
        self.method = method
        self.top = top
        self.size = size
        self.min_people = min_people

    def fit(self, scorer: Scorer, X: Any, identities: Identities) -> Self:
        """Set ``cohort_`` from training samples in the fitted scorer's own terms."""
        self._check_settings()
        people = Groups.of(identities, len(X))
        self.cohort_: Cohort | None = None
        if self.method is None:
            return self
        if len(people) < self.min_people:
            remark(
                f"scores are not normalised: {len(people)} training people are too few for a cohort"
            )
            return self
        # Everyone's first sample, then everyone's second; the last round from all over the list.
        turns = people.turns + people.codes * 0.6180339887 % 1
        rows = np.sort(np.argsort(turns)[: self.size])
        by_person = None if self.method in ("s", "as") else people.codes[rows]
        top = self.top and min(self.top, len(rows))
        self.cohort_ = Cohort.of(scorer, take(X, rows), self.method, by_person, top)
        return self

    def _check_settings(self) -> None:
        if self.method is not None:
            check_method(self.method, self.top)
        check_count("size", self.size, 3)
        check_count("min_people", self.min_people, 3)
