"""Two systems on the same trials: is one better, and do they err together?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.errors import SameIdError, check_choice
from sameid.evaluation.intervals import Interval
from sameid.evaluation.measures import Evaluation


@dataclass(frozen=True)
class Difference:
    """The second system's measure minus the first's, its 95% interval, and a two-sided p-value."""

    measure: str
    difference: float
    interval: Interval
    p_value: float


def paired_test(first: Evaluation, second: Evaluation, measure: str = "eer") -> Difference:
    """Compare two evaluations of the same trials, both made with ``models`` and ``identities``.

    Each resample draws the same people for both, so that what is hard for both cancels.
    """
    from scipy.special import stdtr, stdtrit

    a, b = first.resamples, second.resamples
    if a is None or b is None:
        raise SameIdError("a paired test needs intervals: give evaluate models= and identities=")
    if not a.pairs_with(b):
        raise SameIdError("a paired test needs the same people, resamples and random_state in both")
    check_choice("measure", measure, [name for name in a.values if name in b.values])
    difference = getattr(second, measure) - getattr(first, measure)
    freedom = min(a.with_targets, b.with_targets) - 1
    error = float(np.nanstd(b.values[measure] - a.values[measure]) * np.sqrt(1 + 1 / freedom))
    half = float(stdtrit(freedom, 0.975)) * error
    p_value = 2 * stdtr(freedom, -abs(difference) / error) if error else difference == 0
    interval = Interval(difference - half, difference + half)
    return Difference(measure, difference, interval, float(p_value))


def relative_common_error(errors: ArrayLike) -> float:
    """The trials that all systems get wrong, as a share of the best one's (El Shafey 2014, 7.5).

    ``errors`` ``(N, systems)`` is true where a system decided wrongly. The lower the result, the
    more there is to gain from fusion. It is 0 if some system makes no error.
    """
    wrong = np.asarray(errors)
    if wrong.dtype != bool or wrong.ndim != 2 or wrong.shape[1] < 2:
        raise SameIdError("errors must be Booleans of the shape (trials, systems), with 2 or more")
    return float(wrong.all(1).sum() / max(1, wrong.sum(0).min()))
