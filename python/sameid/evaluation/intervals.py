"""Confidence intervals by resampling people, since the trials of one person are not independent.

People are drawn with replacement. A target trial then counts as often as its person was drawn, and
a non-target as often as the product for its two people.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sameid.core.arrays import Array, blocks
from sameid.core.parallel import parallel_map
from sameid.evaluation import _loops
from sameid.evaluation.roc import Costs, Roc, crossing, softplus

if TYPE_CHECKING:
    from sameid.evaluation.names import People

FEWEST_PEOPLE = 5
_MOST_GROUPS = 4096  # more people than this are drawn in groups, which is as valid and bounded
_HARDEST = 50_000  # trials of each kind that are all kept; easier ones are sampled and weighted
_BATCH = 50
_Z = NormalDist().inv_cdf(0.975)


class Interval(NamedTuple):
    """A 95% confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Resamples:
    """Each measure in each resample of ``people``.

    ``with_targets`` counts the people who have target trials.
    """

    values: Mapping[str, Array]
    people: tuple[str, ...]
    seed: int
    with_targets: int

    def pairs_with(self, other: Resamples) -> bool:
        """Whether both drew the same people each time."""
        mine, theirs = ((r.people, r.seed, len(r.values["eer"])) for r in (self, other))
        return mine == theirs

    def of_rate(self, measure: str, rate: float, trials: float) -> Interval:
        """Wilson's interval for the number of independent trials that would vary as much.

        That is never taken for more than the real ``trials``: seeing no error does not prove none.
        """
        pull = _Z**2 / trials
        if 0 < rate < 1:
            pull = max(pull, self._reach(measure) ** 2 / (rate * (1 - rate)))
        half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
        low, high = (rate + pull / 2 + np.array([-half, half])) / (1 + pull)
        return Interval(float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1)))

    def of_cost(self, measure: str, cost: float) -> Interval:
        """An interval that is symmetric in the logarithm, as a cost is skewed and positive."""
        factor = float(np.exp(min(self._reach(measure, cost or 1.0), 5)))
        return Interval(cost / factor, cost * factor)

    def _reach(self, measure: str, unit: float = 1.0) -> float:
        """The standard error times Student's quantile, by Fisher's expansion."""
        n = self.with_targets - 1
        t = _Z + (_Z**3 + _Z) / (4 * n) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * n**2)
        return float(t * np.nanstd(self.values[measure] / unit) * np.sqrt(1 + 1 / n))


@dataclass(frozen=True)
class _Sample:
    """Trials of one kind, ready to be counted under any draw of people."""

    first: Array
    second: Array
    weights: Array
    bins: Array
    losses: Array
    wrong: Array

    def count(self, draws: Array, bins: int) -> tuple[Array, Array, Array]:
        """The share below each threshold, the mean log loss, and the share of Bayes errors."""

        def tally(rows: slice | Array, weights: Array, bins: Array, count: int) -> Array:
            people = self.first[rows], self.second[rows]
            return _loops.tally(draws, *people, weights[rows], bins[rows], count)

        one_bin = np.zeros_like(self.bins)
        below = tally(slice(None), self.weights, self.bins, bins + 1).cumsum(0)
        losses = tally(slice(None), self.losses, one_bin, 1)[0]
        errors = tally(self.wrong, self.weights, one_bin, 1)[0]
        with np.errstate(invalid="ignore"):  # a draw with none of these trials is dropped later
            return below[:-1] / below[-1], losses / below[-1], errors / below[-1]


def resample(
    roc: Roc,
    scores: Array,
    llrs: Array,
    labels: Array,
    people: People,
    *,
    costs: Costs,
    threshold: float | None,
    hits: tuple[Array, Array] | None,
    count: int,
    seed: int,
) -> Resamples | None:
    """Measure ``count`` resamples of flat trials; None if too few people have target trials.

    ``hits`` holds the person of each enrolled probe and whether it was ranked first.
    """
    groups = min(len(people.names), _MOST_GROUPS)
    marks = [roc.equal_error()[2], roc.least_cost(costs)[1], *[threshold] * (threshold is not None)]
    grid = np.union1d(roc.curve(600).thresholds, roc.as_thresholds(np.array(marks)))

    def sample(target: bool) -> _Sample:
        rows, weights = _thin(roc, scores, labels, target, seed)
        first, second = (side.flat[rows] % groups for side in (people.models, people.identities))
        second[(first == second) | target] = groups  # the row of ones: one person counts once
        losses = weights * softplus(llrs[rows].astype(float) * (-1 if target else 1))
        bins = grid.searchsorted(scores[rows], side="right").astype(np.int32)
        wrong = np.flatnonzero((llrs[rows] >= costs.threshold) != target)
        return _Sample(first, second, weights, bins, losses, wrong)

    targets, nontargets = sample(True), sample(False)
    with_targets = len(np.unique(targets.first))
    if with_targets < FEWEST_PEOPLE:
        return None

    def measure(drawn: Array) -> dict[str, Array]:
        draws = np.vstack([drawn, np.ones(drawn.shape[1])])
        frr, target_loss, missed = targets.count(draws, len(grid))
        rejected, nontarget_loss, false_alarm = nontargets.count(draws, len(grid))
        far = 1 - rejected
        measures = {
            "eer": crossing(far, frr),
            "min_dcf": costs.dcf(far, frr).min(0),
            "actual_dcf": costs.dcf(false_alarm, missed),
            "cllr": (target_loss + nontarget_loss) / np.log(4),
        }
        if threshold is not None:
            at = grid.searchsorted(roc.as_thresholds(threshold))
            measures |= {"far": far[at], "frr": frr[at], "hter": (far[at] + frr[at]) / 2}
        if hits is not None:
            found, tried = (np.bincount(hits[0] % groups, w, groups) for w in (hits[1], None))
            with np.errstate(invalid="ignore"):
                measures["rank1"] = (found @ drawn) / (tried @ drawn)  # whole numbers: exact
        return measures

    def batch(rows: slice) -> dict[str, Array]:
        size = rows.stop - rows.start
        picks = np.random.default_rng([seed, rows.start]).integers(groups, size=(groups, size))
        drawn = np.bincount((picks * size + np.arange(size)).ravel(), minlength=groups * size)
        return measure(drawn.reshape(groups, size).astype(float))

    batches = list(parallel_map(batch, list(blocks(count, _BATCH))))
    values = {name: np.concatenate([found[name] for found in batches]) for name in batches[0]}
    return Resamples(values, tuple(people.names), seed, with_targets)


def _thin(roc: Roc, scores: Array, labels: Array, target: bool, seed: int) -> tuple[Array, Array]:
    """The rows of one kind to keep, and their weights.

    The hardest are all kept; from there on, half as many each time that the rank doubles.
    """
    hardest_first = roc.targets if target else roc.nontargets[::-1]
    sign = 1 if target else -1
    ranks = _HARDEST << np.arange(32)
    edges = sign * hardest_first[ranks[ranks < len(hardest_first)]]
    random = np.random.default_rng(seed)
    kept, weights = [], []
    for block in blocks(len(scores), 2**20):
        rows = block.start + np.flatnonzero(labels[block] == target)
        weight = 1 << edges.searchsorted(sign * scores[rows], side="right")
        keep = random.random(len(rows)) * weight < 1
        kept.append(rows[keep])
        weights.append(weight[keep])
    return np.concatenate(kept), np.concatenate(weights).astype(float)
