"""From a gallery's scores to likelihood ratios and decisions. See docs/production.md."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import NoDecision, SameIdError, check_number
from sameid.scoring import deferral
from sameid.scoring.calibration import Calibration
from sameid.scoring.rehearsal import Rehearsal, equal_error_rate

DEFAULT_RATE = 0.01
LEAST_PEOPLE = 5
_RATE_STEPS = 10  # in a decade
_MOST_FITTED = 200_000  # impostor scores
_FARTHEST_SIZE = 3  # times the largest enrolment that was rehearsed


@dataclass(frozen=True)
class Decision:
    """The answer to a claim; true only if ``accepted``.

    ``llr`` is the natural log of the likelihood ratio, and ``probability`` that of the claim at
    the prior. ``extrapolated`` marks a score or an enrolment beyond the calibration data.
    ``undecided`` marks a claim that was deferred, and so is not accepted.
    """

    accepted: bool
    llr: float
    probability: float
    score: float
    extrapolated: bool
    undecided: bool = False

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Candidate:
    """Who a sample may be. ``probability`` is over the whole gallery and "nobody".

    ``extrapolated`` is as in ``Decision``, and also marks a gallery with more people than the
    calibration had pairs of people.
    """

    identity: Hashable
    probability: float
    llr: float
    score: float
    extrapolated: bool


@dataclass(frozen=True)
class Decider:
    """What a calibration found, for people enrolled from each of ``sizes`` ``(S,)`` samples.

    ``lines`` ``(S, 2)`` holds the offset and slope from score to log-likelihood ratio, and
    ``thresholds`` ``(S, R)`` the scores above which the false-accept ``rates`` ``(R,)`` lie.
    ``highest`` ``(S,)`` is the best score seen, and ``errors`` ``(S, 2)`` the EER and the misses
    at the default rate. ``quantiles`` ``(S, 2, points)`` are of the targets and the impostors;
    files of format version 1 lack them. Other sizes are interpolated by their logarithm. It holds
    no names.
    """

    sizes: Array
    lines: Array
    rates: Array
    thresholds: Array
    highest: Array
    errors: Array
    people: int
    across_sittings: bool
    quantiles: Array | None = None

    @classmethod
    def of(cls, rehearsals: Sequence[Rehearsal]) -> Decider:
        """From the rehearsals of one or more folds, whose people differ."""
        by_size: dict[int, list[Rehearsal]] = {}
        for rehearsal in rehearsals:
            by_size.setdefault(rehearsal.size, []).append(rehearsal)
        people, pairs = sum(x.people for x in by_size[1]), sum(x.pairs for x in by_size[1])
        across = _joined(by_size[1], "apart").sum() >= people / 2
        rates = 10 ** -(np.arange(math.log10(pairs) * _RATE_STEPS) / _RATE_STEPS)
        rates = np.r_[1 / pairs, rates[::-1]]
        rows = []
        for size, parts in sorted(by_size.items()):
            targets, apart = _joined(parts, "targets"), _joined(parts, "apart")
            targets = targets[apart] if across else targets
            if min(len(targets), sum(x.people for x in parts)) < people / 2:
                continue
            impostors = np.sort(_joined(parts, "impostors"))
            # A new impostor exceeds the k-th highest of n with probability k / (n + 1).
            ranks = (rates * (len(impostors) + 1)).astype(int).clip(1, len(impostors))
            thresholds = impostors[-ranks].astype(float)
            default = np.interp(np.log(DEFAULT_RATE), np.log(rates), thresholds)
            errors = equal_error_rate(targets, impostors), np.mean(targets <= default)
            highest = max(targets.max(), impostors[-1])
            spread = [deferral.quantiles(x) for x in (np.sort(targets), impostors)]
            rows.append((size, _line(targets, impostors), thresholds, highest, errors, spread))
        sizes, lines, limits, best, expected, quantiles = map(np.array, zip(*rows, strict=True))
        if lines[0, 1] <= 0:
            raise SameIdError("its scores do not tell the people apart; check their labels")
        return cls(sizes, lines, rates, limits, best, expected, people, bool(across), quantiles)

    def llrs(self, scores: Array, sizes: Array) -> Array:
        """The log-likelihood ratio of each score, against people with that many samples."""
        return self._at(sizes, self.lines[:, 0]) + self._at(sizes, self.lines[:, 1]) * scores

    def verify(
        self,
        score: float,
        size: int,
        false_accept_rate: float | None = None,
        prior: float | None = None,
        costs: tuple[float, float] | None = None,
        defer: float = 0,
    ) -> Decision:
        """See ``Gallery.verify``."""
        llr, odds = float(self.llrs(np.array(score), np.array(size))), _log_odds(prior)
        if false_accept_rate is not None and costs is not None:
            raise SameIdError("give a false-accept rate or costs, not both")
        if false_accept_rate is not None or (prior is None and costs is None):
            threshold = self.threshold(false_accept_rate, size)
            accepted = score > threshold
        else:
            offset, slope = (self._at(size, column) for column in self.lines.T)
            threshold = (_log_cost_ratio(costs) - odds - offset) / slope
            accepted = llr + odds >= _log_cost_ratio(costs)
        undecided = bool(abs(score - threshold) < self._margin(threshold, size, defer, odds))
        evidence = llr, probability(llr + odds), score, self._beyond(score, size)
        return Decision(accepted and not undecided, *evidence, undecided)

    def identify(
        self, scores: Array, sizes: Array, names: Array, k: int, prior: float | None
    ) -> list[Candidate]:
        """See ``Gallery.identify``."""
        # P(i) is in proportion to prior / M * ratio_i, and P(nobody) to 1 - prior.
        llrs = self.llrs(scores, sizes)
        odds = llrs + _log_odds(prior) - math.log(len(llrs))
        best = np.argpartition(-odds, min(k, len(odds)) - 1)[:k]
        best = best[np.lexsort((best, -odds[best]))]
        first = best[0]
        if prior is None and scores[first] <= self.threshold(None, sizes[first]):
            return []
        if odds[first] <= 0:
            return []
        total = np.exp(odds - odds[first]).sum() + np.exp(-odds[first])
        crowded = bool(len(llrs) * self.rates[0] > 1)
        return [
            Candidate(
                names[at],
                float(np.exp(odds[at] - odds[first]) / total),
                float(llrs[at]),
                float(scores[at]),
                crowded or self._beyond(scores[at], sizes[at]),
            )
            for at in best
        ]

    def describe(self) -> dict[str, Any]:
        """What the calibration rests on, and the errors that it expects, as fractions."""
        return {
            "people": self.people,
            "across_sittings": self.across_sittings,
            "least_false_accept_rate": float(self.rates[0]),
            "expected": [
                {"samples": size, "eer": eer, "frr": frr if self.rates[0] <= DEFAULT_RATE else None}
                for size, (eer, frr) in zip(self.sizes.tolist(), self.errors.tolist(), strict=True)
            ],
        }

    def threshold(self, given: float | None, size: int) -> float:
        """The score that this share of impostors exceeds, against a person of ``size`` samples."""
        rate = DEFAULT_RATE if given is None else given
        check_number("false_accept_rate", rate, positive=True, most=0.5)
        if rate < self.rates[0]:
            raise (NoDecision if given is None else SameIdError)(
                f"the calibration cannot vouch for {100 * rate:.2g}% false accepts: it compared"
                f" {1 / self.rates[0]:,.0f} pairs of different people, and that rate needs"
                f" {math.ceil(1 / rate):,}. Ask for a higher rate, or calibrate on more people"
            )
        each = [np.interp(np.log(rate), np.log(self.rates), row) for row in self.thresholds]
        return float(self._at(size, each))

    def _margin(self, threshold: float, size: int, share: float, log_odds: float) -> float:
        """The distance from the threshold within which this share of claims lies."""
        check_number("defer", share, most=0.5)
        if not share:
            return 0
        if self.quantiles is None:
            raise SameIdError(
                "this calibration kept too little to defer by; calibrate the model again"
            )
        weights = [self._at(size, row) for row in np.eye(len(self.sizes))]
        kinds = np.einsum("s,skq->kq", weights, self.quantiles)
        return float(deferral.margins(kinds, threshold, share, probability(log_odds)))

    def _beyond(self, score: float, size: int) -> bool:
        return bool(score > self._at(size, self.highest) or size > _FARTHEST_SIZE * self.sizes[-1])

    def _at(self, sizes: Any, values: Any) -> Any:
        return np.interp(np.log(sizes), np.log(self.sizes), values)


def probability(log_odds: float) -> float:
    """The probability with these log odds."""
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _joined(parts: Sequence[Rehearsal], name: str) -> Array:
    return np.concatenate([getattr(part, name) for part in parts])


def _line(targets: Array, ordered_impostors: Array) -> tuple[float, float]:
    step = -(-len(ordered_impostors) // _MOST_FITTED)
    scores = np.r_[targets, ordered_impostors[step // 2 :: step]]
    calibration = Calibration().fit(scores, np.arange(len(scores)) < len(targets))
    return calibration.intercept_, calibration.coef_[0]


def _log_odds(prior: float | None) -> float:
    if prior is None:
        return 0
    check_number("prior", prior, positive=True, most=0.999999)
    return math.log(prior / (1 - prior))


def _log_cost_ratio(costs: tuple[float, float] | None) -> float:
    if costs is None:
        return 0
    if not isinstance(costs, tuple | list) or len(costs) != 2:
        raise SameIdError(f"costs must be (that of a miss, that of a false accept), not {costs!r}")
    for cost in costs:
        check_number("each cost", cost, positive=True)
    return math.log(costs[1]) - math.log(costs[0])
