"""Calibrating a system on its own training people, by holding out each fold of them in turn."""

from typing import TYPE_CHECKING

import numpy as np

from sameid.core.arrays import Array, Groups, take
from sameid.core.errors import quietly, warn
from sameid.core.reporting import remark, stage
from sameid.models.fitting import Batch, fit_together
from sameid.models.holdout import deal_folds
from sameid.scoring.decisions import Decider
from sameid.scoring.rehearsal import rehearse

if TYPE_CHECKING:
    from sameid.models.system import System

_LEAST_HELD_OUT = 8  # two such folds have the 100 pairs of people that 1% false accepts needs


def calibrate_by_rotation(system: System, batch: Batch, sittings: Array) -> Decider | None:
    """Refit the steps that follow the batch's depth without each fold, and rehearse on the fold.

    ``system`` is fitted on the whole batch. None if the people are too few, or a fold cannot train.
    """
    people = Groups.of(batch.labels[: batch.real], batch.real)
    testable = int(np.count_nonzero(people.sizes > 1))
    if (count := min(system.folds, testable // _LEAST_HELD_OUT)) < 2:
        remark(
            f"not calibrated: that needs {2 * _LEAST_HELD_OUT} training people with two samples or"
            f" more, and there are {testable}. The model gives scores, and no decisions"
        )
        return None
    folds, rehearsals = deal_folds(people, count, np.random.default_rng(0)), []
    try:
        with stage("calibration", len(folds)) as advance, quietly():
            for fold in folds:
                held_out = np.isin(people.codes, fold.people)
                rows, rest = np.flatnonzero(held_out), np.flatnonzero(~held_out)
                twin = system._stand_in(1 - len(fold.people) / len(people), batch.depth)
                smaller = batch.subset(rest, [take(batch.parts[0], rows)])
                for _, (_, samples) in fit_together([twin], smaller):
                    rehearsals += rehearse(
                        twin._gallery(), samples, people.codes[rows], sittings[rows]
                    )
                advance(1)
        return Decider.of(rehearsals)
    except ValueError as error:  # scikit-learn's steps raise their own
        warn(f"the system gives scores but no decisions: with some people held out, {error}")
        return None
