"""Score normalisation against a cohort of other people."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sameid.core.arrays import Array, Groups, Identities
from sameid.core.errors import SameIdError, check_choice, check_count
from sameid.scoring.engine import Trials
from sameid.scoring.roster import Roster, grouped_records
from sameid.scoring.scorer import Models, Probes, Scorer

METHODS = "z", "t", "zt", "s", "as"
DEFAULT_TOP = 100


def check_method(method: str, top: int | None) -> None:
    """Refuse settings that name no normalisation."""
    check_choice("the normalisation method", method, METHODS)
    check_count("top", top, 2, optional=True)
    if top is not None and method != "as":
        raise SameIdError(f"top belongs to the method 'as', not to {method!r}")


@dataclass(frozen=True)
class Cohort:
    """The cohort as probes, for the models' moments, and as models, for the probes'.

    Each method comes down to a gain and a shift for every model and probe, which the engine
    applies within the one product. A cohort holds no names.
    """

    method: str
    top: int | None
    probes: Probes | None
    models: Models | None

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        samples: Any,
        method: str,
        identities: Identities | None,
        top: int | None,
    ) -> Cohort:
        """A cohort of samples in the scorer's own terms; see ``Gallery.normalize``."""
        check_method(method, top)
        probes = scorer._probes(samples)
        people = Groups.of(range(len(probes)) if identities is None else identities, len(probes))
        members = len(probes) if method == "z" else len(people)
        least = 3 if method == "zt" else 2  # ZT-norm leaves a member's own samples out
        if members < least:
            kind = "samples" if method == "z" or identities is None else "people"
            raise SameIdError(
                f"{method}-norm needs a cohort of {least} {kind} or more, not {members}"
            )
        if method == "as" and top is not None and top > members:
            raise SameIdError(f"top={top} is more than the cohort's {members} members; lower it")
        top = top or min(DEFAULT_TOP, max(2, members // 2)) if method == "as" else None
        models = None
        if method != "z":
            records = scorer._records(samples)
            models = Roster.of(scorer, records, grouped_records(scorer, records, people)).models
        if models is not None and method == "zt":
            numbers = np.arange(len(people)), people.codes
            moments = Trials(scorer, models, probes).moments(of_probes=False, people=numbers)
            models = replace(models, norm=_standardising(*moments).T.astype(np.float32, order="C"))
        # The vectors may be the caller's own array.
        probes = probes.select(np.arange(len(probes)))
        return cls(method, top, None if method == "t" else probes, models)

    def model_terms(self, scorer: Scorer, models: Models) -> Array:
        """The gain and shift of each model, ``(M, 2)``."""
        if self.probes is None:
            return np.tile(np.array([1, 0], np.float32), (len(models), 1))
        moments = Trials(scorer, models, self.probes).moments(of_probes=False, top=self.top)
        return _standardising(*moments).T.astype(np.float32, order="C")

    def probe_terms(self, scorer: Scorer, probes: Probes, size: int) -> Array:
        """The weight, gain and shift of each probe of ``size`` samples, ``(3, P)``."""
        terms = np.zeros((3, len(probes)), np.float32)
        terms[0] = 1
        if self.models is None:
            return terms
        within = terms if self.method == "zt" else None  # the cohort's models are Z-normalised too
        trials = Trials(scorer, scorer._against(self.models, size), probes, within)
        gain, shift = _standardising(*trials.moments(of_probes=True, top=self.top))
        if self.method in ("t", "zt"):  # after the model's terms
            terms[0], terms[2] = gain, shift
        else:  # half of each side's
            terms[0], terms[1], terms[2] = 0.5, gain / 2, shift / 2
        return terms


def _standardising(mean: Array, deviation: Array) -> Array:
    return np.stack([1 / deviation, -mean / deviation])
