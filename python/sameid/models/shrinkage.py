"""How far PLDA's covariances should move towards multiples of the identity.

Closed forms such as Ledoit and Wolf's minimise the covariance's squared error, which hardly sees
the small eigenvalues that decide a score. So the shares are chosen by scoring held-out people.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sameid.core.arrays import Array, Groups
from sameid.core.errors import SameIdError, quietly
from sameid.models.holdout import Fold, deal_folds
from sameid.models.plda_training import moment_estimates
from sameid.models.scatter import Scatter, outer_sums, shrunk
from sameid.scoring.calibration import Calibration

_BETWEEN = 0, 0.1, 0.3, 0.6, 0.9
_WITHIN = 0, 0.03, 0.1, 0.3, 0.55, 0.75, 0.9
# With so many for each dimension, maximum likelihood needs no help.
_PLENTY_OF_PEOPLE, _PLENTY_OF_SAMPLES = 5, 25

Shares = tuple[float, float]
Score = Callable[[Array, Array, Array, Array, Array], Array]
"""The scores under (between, within) of (enrolment vectors, their people, probe vectors)."""


def as_pair(setting: Any) -> tuple[Any, Any]:
    """(between, within), from one share or two."""
    if not isinstance(setting, tuple | list):
        return setting, setting
    if len(setting) != 2:
        raise SameIdError(
            f"shrinkage must be one share or a pair (between, within), not {setting!r}"
        )
    return setting[0], setting[1]


def choose(
    scatter: Scatter,
    rows_of: Callable[[Array], Array],
    people: Groups,
    rank: int | None,
    score: Score,
) -> Shares:
    """The shares for (between, within). ``rows_of`` gives the centred vectors at some rows."""
    width, spare = len(scatter.total), scatter.count - len(people)
    if len(people) >= _PLENTY_OF_PEOPLE * width and spare >= _PLENTY_OF_SAMPLES * width:
        return 0.0, 0.0
    if not (folds := deal_folds(people, 5, np.random.default_rng(0))):
        return 0.0 if rank else width / (width + len(people)), width / (width + spare)

    def without(fold: Fold) -> Scatter:
        kept = np.ones(len(people), bool)
        kept[fold.people] = False
        total = scatter.total - outer_sums(rows_of(np.flatnonzero(~kept[people.codes])))[0]
        return Scatter(
            scatter.mean, total, scatter.sums[kept], scatter.sizes[kept], scatter.rounding
        )

    trials = [
        (without(x), rows_of(x.enrol), people.codes[x.enrol], rows_of(x.probe)) for x in folds
    ]
    targets = np.concatenate([fold.targets.ravel() for fold in folds])

    @cache
    def estimates(within_share: float) -> list[tuple[Array, Array]]:
        return [moment_estimates(part, rank or width, within_share) for part, *_ in trials]

    @cache
    def loss(between_share: float, within_share: float) -> float:
        scores = [
            score(shrunk(between @ between.T, between_share), within, *vectors).ravel()
            for (between, within), (_, *vectors) in zip(
                estimates(within_share), trials, strict=True
            )
        ]
        return _loss(np.concatenate(scores), targets)

    # One share at a time, from a moderate start.
    with quietly():
        between = 0 if rank else _BETWEEN[1]
        within = min(_WITHIN, key=lambda share: loss(between, share))
        if not rank:
            between = min(_BETWEEN, key=lambda share: loss(share, within))
            nearby = _WITHIN[max(_WITHIN.index(within) - 1, 0) :][:3]
            within = min(nearby, key=lambda share: loss(between, share))
    return float(between), float(within)


def _loss(scores: Array, targets: Array) -> float:
    """Cllr after calibration; where no setting errs, Cllr as it is breaks the tie."""

    def cost(ratios: Array) -> float:
        return np.logaddexp(0, -ratios[targets]).mean() + np.logaddexp(0, ratios[~targets]).mean()

    return cost(Calibration().fit(scores, targets).transform(scores)) + 0.002 * np.log1p(
        cost(scores)
    )
