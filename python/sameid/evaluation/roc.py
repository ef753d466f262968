"""The two error rates at every threshold. A trial is accepted when score >= threshold."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError, check_number
from sameid.evaluation import _loops
from sameid.scoring.deferral import margins, quantiles


class Curve(NamedTuple):
    """Operating points by rising threshold: the shares falsely accepted and falsely rejected."""

    thresholds: Array
    far: Array
    frr: Array


@dataclass(frozen=True)
class Costs:
    """An application: the prior of a target, and the price of each kind of error."""

    p_target: float = 0.01
    c_miss: float = 1.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.p_target, float | np.floating) and 1e-12 <= self.p_target < 1):
            raise SameIdError(f"p_target must lie between 0 and 1, not {self.p_target!r}")
        check_number("c_miss", self.c_miss, positive=True, most=1e12)
        check_number("c_fa", self.c_fa, positive=True, most=1e12)

    @property
    def odds(self) -> float:
        """How much more the false-accept rate weighs than the false-reject rate."""
        return self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)

    @property
    def threshold(self) -> float:
        """The best threshold for natural-log likelihood ratios."""
        return float(np.log(self.odds))

    def dcf(self, far: Array, frr: Array) -> Array:
        """The detection cost, as a share of that of the better constant answer."""
        return (frr + self.odds * far) / min(1.0, self.odds)


def softplus(values: Array) -> Array:
    """``ln(1 + exp(values))``, without overflow."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def crossing(far: Array, frr: Array) -> Array:
    """Where the straight lines through operating points (along axis 0) meet far = frr."""
    after = (frr > far).argmax(0)[None]
    x1, y1, x2, y2 = (
        np.take_along_axis(r, i, 0)[0] for i in (after - 1, after) for r in (far, frr)
    )
    return x1 + (x2 - x1) * (x1 - y1) / ((x1 - y1) - (x2 - y2))


class Roc:
    """Sorted ``targets`` and ``nontargets``, and all that follows from them. Ties are one step.

    ``evaluate`` makes one from checked, contiguous scores and Boolean labels, both ``(N,)``.
    """

    def __init__(self, scores: Array, labels: Array) -> None:
        ordered = np.empty_like(scores)
        count = _loops.split(scores, labels.view(np.uint8), ordered)
        self.targets, self.nontargets = ordered[:count], ordered[count:]
        self.targets.sort()
        self.nontargets.sort()
        vertices, wins = _loops.sweep(self.targets, self.nontargets)
        self.auc = wins / (len(self.targets) * len(self.nontargets))
        self._highest = max(self.targets[-1], self.nontargets[-1])
        thresholds = self.targets[vertices[:, 0].clip(max=count - 1)]
        thresholds[0] = min(self.targets[0], self.nontargets[0])
        thresholds[-1] = np.nextafter(self._highest, np.inf)
        self.hull = Curve(thresholds, *self.rates(thresholds))

    def rates(self, thresholds: ArrayLike) -> tuple[Array, Array]:
        """The false-accept and false-reject rates at these thresholds."""
        accepted, missed = self._errors(thresholds)
        return accepted / len(self.nontargets), missed / len(self.targets)

    def curve(self, points: int | None = 1000) -> Curve:
        """The ROC or DET curve in about so many points, dense in the tails; None gives all."""
        scores = np.concatenate([_spread(kind, points) for kind in (self.targets, self.nontargets)])
        thresholds = np.unique(np.concatenate([scores, np.nextafter(scores, np.inf)]))
        return Curve(thresholds, *self.rates(thresholds))

    def deferral(self, threshold: float, shares: ArrayLike) -> tuple[Array, Array]:
        """The shares that are really deferred, and the HTER of the other trials.

        Those nearest the threshold are deferred, with both kinds weighing alike.
        """
        kinds = np.array([quantiles(self.targets), quantiles(self.nontargets)])
        reach = margins(kinds, threshold, shares)
        (accepted, missed), (far, passed) = (self.rates(threshold + x) for x in (-reach, reach))
        targets, others = 1 - passed + missed, 1 - accepted + far  # those decided
        errors = missed / np.maximum(targets, 1e-12) + far / np.maximum(others, 1e-12)
        return 1 - (targets + others) / 2, errors / 2

    def equal_error(self) -> tuple[float, float, float]:
        """The interpolated EER, the HTER where the two rates are nearest, and that threshold."""
        # Searching for the last score at which frr <= far leaves the crossing just above it.
        last = max(
            kind[count - 1]
            for kind in (self.targets, self.nontargets)
            if (count := bisect_right(kind, 0, key=self._imbalance))
        )
        thresholds = np.array([last, np.nextafter(last, np.inf)])
        far, frr = self.rates(thresholds)
        nearest = int(self._imbalance(thresholds[1]) < -self._imbalance(last))
        hter = float(far[nearest] + frr[nearest]) / 2
        return float(crossing(far, frr)), hter, self._centred(thresholds[nearest])

    def least_cost(self, costs: Costs) -> tuple[float, float]:
        """The minimum detection cost, and its threshold."""
        dcf = costs.dcf(self.hull.far, self.hull.frr)
        return float(dcf.min()), self._centred(self.hull.thresholds[dcf.argmin()])

    def threshold_at(self, far: float) -> float:
        """The lowest threshold at which the false-accept rate is at most ``far``."""
        check_number("far", far, most=1)
        allowed = int(far * len(self.nontargets) * (1 + 1e-12))
        if allowed >= len(self.nontargets):
            return float(self.hull.thresholds[0])
        return float(np.nextafter(self.nontargets[-1 - allowed], np.inf))

    def acceptance_at(self, far: float) -> float:
        """The share of targets accepted when the false-accept rate is at most ``far``."""
        return float(1 - self.rates(self.threshold_at(far))[1])

    def cllr(self) -> float:
        """The cost in bits of taking the scores for natural-log likelihood ratios."""
        nats = 0.0
        for sign, kind in (-1.0, self.targets), (1.0, self.nontargets):
            for rows in blocks(len(kind), 2**13):
                nats += softplus(np.multiply(kind[rows], sign, dtype=float)).sum() / len(kind)
        return float(nats / np.log(4))

    def min_cllr(self) -> float:
        """Cllr after the best order-preserving calibration."""
        # An edge of the hull with the shares t and n of each kind has the likelihood ratio t / n.
        t, n = np.diff(self.hull.frr), -np.diff(self.hull.far)
        mixed = (t > 0) & (n > 0)
        t, n = t[mixed], n[mixed]
        return float((t * np.log1p(n / t) + n * np.log1p(t / n)).sum() / np.log(4))

    def epc(self, dev: Roc, weights: ArrayLike) -> Array:
        """The expected performance curve: the HTER here, at thresholds chosen on ``dev``.

        For each weight w, between 0 and 1, the threshold minimises ``w far + (1 - w) frr``.
        """
        thresholds = [dev.least_cost(Costs(1 - w))[1] for w in np.asarray(weights, float)]
        return np.mean(self.rates(thresholds), axis=0)

    def as_thresholds(self, thresholds: ArrayLike) -> Array:
        """Thresholds in the scores' own precision, as NumPy takes them in ``scores >= 0.7``."""
        with np.errstate(over="ignore"):
            return np.asarray(thresholds, self.targets.dtype)

    def _errors(self, thresholds: ArrayLike) -> tuple[Any, Any]:
        cuts = self.as_thresholds(thresholds)
        accepted = len(self.nontargets) - self.nontargets.searchsorted(cuts)
        return accepted, self.targets.searchsorted(cuts)

    def _imbalance(self, threshold: float) -> int:
        """``frr - far``, scaled to a whole number so that equality is exact."""
        accepted, missed = self._errors(threshold)
        return int(missed) * len(self.nontargets) - int(accepted) * len(self.targets)

    def _centred(self, threshold: Any) -> float:
        """The same decisions, from the middle of the gap between scores: it carries over best."""
        places = [(kind, kind.searchsorted(threshold)) for kind in (self.targets, self.nontargets)]
        below = [kind[place - 1] for kind, place in places if place > 0]
        above = [kind[place] for kind, place in places if place < len(kind)]
        if not below or not above:
            return float(threshold)
        middle = max(below) / 2 + min(above) / 2
        return float(middle if max(below) < middle <= min(above) else min(above))


def _spread(ordered: Array, points: int | None) -> Array:
    """Some of the sorted scores: evenly by rank, and by the logarithm of rank from each end."""
    if points is None or len(ordered) <= points // 4:
        return ordered
    tail = np.geomspace(1, len(ordered), max(2, points // 10)).round().astype(int)
    even = np.linspace(0, len(ordered) - 1, max(2, points // 10)).astype(int)
    return ordered[np.concatenate([tail - 1, even, -tail])]
