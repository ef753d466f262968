"""A back end that is chosen on people held out of the training data."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from sameid.core.arrays import Groups, Identities, take
from sameid.core.errors import SameIdError, check_count, quietly
from sameid.core.estimator import generator
from sameid.core.reporting import remark
from sameid.models.holdout import Fold, deal_folds
from sameid.models.system import System, uncalibrated
from sameid.scoring.cohort import Cohort
from sameid.scoring.gallery import Gallery
from sameid.scoring.rehearsal import equal_error_rate
from sameid.scoring.scorer import Scorer


class Choice(Scorer):
    """Fits whichever of the ``candidates``, systems by name, errs least on held-out people.

    The training people are dealt into ``folds``. The measure is the EER, averaged over the folds.
    If the data are too few to tell, the first candidate is taken.

    Fitted: ``best_``, the chosen system, trained on everyone; its ``name_``; each candidate's
    ``errors_``; and ``summary_``, the same in a sentence.
    """

    def __init__(
        self,
        candidates: Mapping[str, System] | None = None,
        *,
        folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.candidates = candidates
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, identities: Identities) -> Self:
        """Choose, and train the choice."""
        self._check_settings()
        assert self.candidates is not None
        people = Groups.of(identities, len(X))
        folds = deal_folds(people, self.folds, generator(self.random_state))
        errors = {}
        for name, system in self.candidates.items() if folds and len(self.candidates) > 1 else ():
            try:
                with quietly():
                    errors[name] = float(
                        np.mean([_error(system, X, people, fold) for fold in folds])
                    )
            except SameIdError as error:
                remark(f"{name} is no candidate: {error}")
        self.name_ = min(errors, key=errors.__getitem__, default=next(iter(self.candidates)))
        figures = ", ".join(f"{name} {100 * error:.2f}%" for name, error in errors.items())
        reason = (
            f"EER on people held out of train: {figures}"
            if errors
            else "too few people to compare back ends"
        )
        self.errors_, self.summary_ = errors, f"picked {self.name_} ({reason})"
        remark(self.summary_)
        self.best_: System = uncalibrated(self.candidates[self.name_], X, people.codes)
        return self

    def _stand_in(self, share: float) -> Choice:
        return Choice({self.name_: self.best_._stand_in(share)})

    def _check_settings(self) -> None:
        check_count("folds", self.folds, 2)
        systems = self.candidates.values() if isinstance(self.candidates, Mapping) else ()
        if not systems or not all(isinstance(system, System) for system in systems):
            raise SameIdError(
                "candidates must map names to Systems; in a recipe, list recipes' names"
            )

    def _gallery(self, front_end: Sequence[Any], cohort: Cohort | None) -> Gallery:
        self._check_fitted()
        return self.best_._gallery([*front_end, *self.best_.steps[:-1]])


def _error(candidate: System, X: Any, people: Groups, fold: Fold) -> float:
    """The EER of the held-out people."""
    train = np.flatnonzero(~np.isin(people.codes, fold.people))
    system = uncalibrated(candidate, take(X, train), people.codes[train])
    scores = system.enroll(take(X, fold.enrol), people.codes[fold.enrol]).score(take(X, fold.probe))
    return equal_error_rate(scores[fold.targets], scores[~fold.targets])
