"""Score normalisation by a cohort that is enrolled as real people are."""

from typing import Any, Self

import numpy as np

from sameid.core.arrays import Groups, Identities, take
from sameid.core.errors import check_count
from sameid.models.normalization import ScoreNorm
from sameid.scoring.scorer import Scorer


class FirstSampleNorm(ScoreNorm):
    """``ScoreNorm`` whose cohort has each person's first ``per_person`` samples; ``None`` is all.

    A model that pools every lighting is unlike one enrolled from a single portrait, and so cannot
    show what a probe's lighting does to the scores of those.
    """

    def __init__(
        self,
        method: str | None = "t",
        *,
        per_person: int | None = 1,
        top: int | None = None,
        size: int = 500,
        min_people: int = 3,
    ) -> None:
        super().__init__(method, top=top, size=size, min_people=min_people)
        self.per_person = per_person

    def fit(self, scorer: Scorer, X: Any, identities: Identities) -> Self:
        """Set ``cohort_`` from training samples in the fitted scorer's own terms."""
        self._check_settings()
        people = Groups.of(identities, len(X))
        if self.per_person is None:
            return super().fit(scorer, X, people.codes)
        rows = np.flatnonzero(people.turns < self.per_person)
        return super().fit(scorer, take(X, rows), people.codes[rows])

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("per_person", self.per_person, optional=True)
