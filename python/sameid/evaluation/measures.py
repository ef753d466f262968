"""Every measure of one system on one set of trials (El Shafey 2014, 2.6)."""

import math
import numbers
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, Identities, as_numbers
from sameid.core.errors import SameIdError, check_count, warn
from sameid.evaluation.identification import Ranking
from sameid.evaluation.intervals import FEWEST_PEOPLE, Interval, Resamples, resample
from sameid.evaluation.roc import Costs, Roc, crossing
from sameid.scoring.labels import as_labels


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What ``evaluate`` found. Rates are fractions; a measure that was not asked for is None.

    ``eer`` is where the straight-line ROC crosses the diagonal, as papers print it;
    ``eer_nearest`` is the HTER at ``eer_threshold``, where the two rates are closest; and
    ``eer_hull`` lies on the ROC's convex hull. ``far``, ``frr``, ``hter`` and the open-set
    ``detection_rate`` and ``false_alarm_rate`` are at ``threshold``. ``actual_dcf`` and ``cllr``
    (bits) take the scores for natural-log likelihood ratios. ``intervals`` maps measures to their
    95% intervals. ``roc`` and ``ranking`` give the curves.
    """

    targets: int
    nontargets: int
    eer: float
    eer_nearest: float
    eer_hull: float
    eer_threshold: float
    p_target: float
    min_dcf: float
    min_dcf_threshold: float
    actual_dcf: float
    cllr: float
    min_cllr: float
    auc: float
    threshold: float | None = None
    far: float | None = None
    frr: float | None = None
    hter: float | None = None
    rank1: float | None = None
    detection_rate: float | None = None
    false_alarm_rate: float | None = None
    people: int | None = None
    intervals: dict[str, Interval] = field(default_factory=dict, repr=False)
    roc: Roc = field(repr=False, compare=False)
    llr_roc: Roc = field(repr=False, compare=False)
    ranking: Ranking | None = field(default=None, repr=False, compare=False)
    resamples: Resamples | None = field(default=None, repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """The numbers that were measured, ready for JSON."""
        found = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        found["intervals"] = {name: list(ends) for name, ends in self.intervals.items()} or None
        return {name: value for name, value in found.items() if value is not None}


def evaluate(
    scores: ArrayLike,
    labels: ArrayLike,
    p_target: float = 0.01,
    *,
    c_miss: float = 1.0,
    c_fa: float = 1.0,
    threshold: float | None = None,
    llrs: ArrayLike | None = None,
    probes: Identities | None = None,
    models: Identities | None = None,
    identities: Identities | None = None,
    resamples: int = 1000,
    random_state: int = 0,
) -> Evaluation:
    """Measure ``scores`` ``(N,)``, higher for more alike, with ``labels`` true for the same person.

    ``p_target``, ``c_miss`` and ``c_fa`` define the detection cost. ``threshold``, chosen on other
    trials, adds the error rates there. ``llrs`` are the same scores calibrated, if ``actual_dcf``
    and ``cllr`` are to come from those. ``probes`` names each trial's probe, and adds ranks.
    ``models`` and ``identities`` name its enrolled person and the probe's true person, and add
    intervals from ``resamples`` draws of people.

    Scores and labels may also be matrices ``(models, probes)``. Ranks then need no ``probes``,
    ``models`` names the rows and ``identities`` the columns.
    """
    costs = Costs(p_target, c_miss, c_fa)
    check_count("resamples", resamples, 100)
    check_count("random_state", random_state, 0)
    if (models is None) != (identities is None):
        raise SameIdError("intervals need both models and identities: the people of each trial")
    values = _as_scores(scores, "scores")
    targets = np.ascontiguousarray(as_labels(labels, values.shape))
    ratios = values if llrs is None else _as_scores(llrs, "llrs")
    if ratios.shape != values.shape:
        raise SameIdError(f"llrs have the shape {ratios.shape}, but the scores {values.shape}")

    roc = Roc(values.ravel(), targets.ravel())
    result = _verification(
        roc, roc if llrs is None else Roc(ratios.ravel(), targets.ravel()), costs
    )
    if roc.auc < 0.5:
        warn(
            f"targets mostly score below non-targets (AUC {roc.auc:.3f}): the scores or the labels "
            "look reversed. Negate distances (--distances), so that higher means more alike"
        )
    codes = None
    if probes is not None or values.ndim == 2:
        codes, count = _probe_codes(probes, values.shape)
        ranking = Ranking.of(values, targets, codes, count)
        result = replace(result, ranking=ranking, rank1=float(ranking.cmc()[0]))
    if threshold is not None:
        result = _at_threshold(result, threshold)
    if models is None:
        return result

    from sameid.evaluation.names import People  # Polars loads only when there are names

    people = People.of(models, identities, values.shape)
    hits = None
    if codes is not None:
        owners = np.zeros(count, np.int32)
        owners[np.broadcast_to(codes, values.shape)[targets]] = people.models[targets]
        hits = owners[ranking.enrolled], ranking.ranks[ranking.enrolled] == 1
    drawn = resample(
        roc,
        values.ravel(),
        ratios.ravel(),
        targets.ravel(),
        people,
        costs=costs,
        threshold=result.threshold,
        hits=hits,
        count=resamples,
        seed=random_state,
    )
    if drawn is None:
        warn(f"no confidence intervals: fewer than {FEWEST_PEOPLE} people have target trials")
    intervals = _intervals(result, drawn, costs) if drawn else {}
    return replace(result, people=len(people.names), resamples=drawn, intervals=intervals)


def _as_scores(scores: ArrayLike, name: str) -> Array:
    values = as_numbers(scores, name)
    if values.ndim not in (1, 2):
        raise SameIdError(
            f"{name} must have the shape (N,) or (models, probes), not {values.shape}"
        )
    limit = min(float(np.finfo(values.dtype).max), 1e290)  # leaves room to add them up
    if values.size and not -limit < values.min() <= values.max() < limit:
        place = np.unravel_index((np.abs(values) < limit).argmin(), values.shape)
        where = ", ".join(map(str, place))
        raise SameIdError(f"{name}[{where}] is {values[place]}; remove or mend that trial")
    return np.require(values, requirements=["C", "A"])


def _probe_codes(probes: Identities | None, shape: tuple[int, ...]) -> tuple[Array, int]:
    if probes is None:
        return np.arange(shape[1], dtype=np.int32), shape[1]
    from sameid.evaluation.names import encode

    codes, names = encode(probes, "probes", shape, 1)
    return codes, len(names)


def _verification(roc: Roc, llr_roc: Roc, costs: Costs) -> Evaluation:
    eer, eer_nearest, eer_threshold = roc.equal_error()
    min_dcf, min_dcf_threshold = roc.least_cost(costs)
    return Evaluation(
        targets=len(roc.targets),
        nontargets=len(roc.nontargets),
        eer=eer,
        eer_nearest=eer_nearest,
        eer_hull=float(crossing(roc.hull.far, roc.hull.frr)),
        eer_threshold=eer_threshold,
        p_target=float(costs.p_target),
        min_dcf=min_dcf,
        min_dcf_threshold=min_dcf_threshold,
        actual_dcf=float(costs.dcf(*llr_roc.rates(costs.threshold))),
        cllr=llr_roc.cllr(),
        min_cllr=llr_roc.min_cllr(),
        auc=roc.auc,
        roc=roc,
        llr_roc=llr_roc,
    )


def _at_threshold(result: Evaluation, threshold: float) -> Evaluation:
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise SameIdError(f"threshold must be a finite number, not {threshold!r}")
    far, frr = map(float, result.roc.rates(threshold))
    result = replace(result, threshold=float(threshold), far=far, frr=frr, hter=(far + frr) / 2)
    if result.ranking is None:
        return result
    cut = float(result.roc.as_thresholds(threshold))
    return replace(
        result,
        detection_rate=result.ranking.detection_rate(cut),
        false_alarm_rate=result.ranking.false_alarm_rate(cut),
    )


def _intervals(result: Evaluation, drawn: Resamples, costs: Costs) -> dict[str, Interval]:
    both = 4 / (1 / result.targets + 1 / result.nontargets)
    trials = {"far": result.nontargets, "frr": result.targets, "eer": both, "hter": both}
    if result.ranking is not None:
        trials["rank1"] = int(result.ranking.enrolled.sum())
    intervals = {
        name: drawn.of_rate(name, getattr(result, name), trials[name])
        if name in trials
        else drawn.of_cost(name, getattr(result, name))
        for name in drawn.values
    }
    # Even with no error at all, these trials could vouch for no lower cost.
    unseen = np.array([drawn.of_rate("eer", 0, trials[rate]).high for rate in ("far", "frr")])
    floors = {
        "min_dcf": costs.dcf(*unseen),
        "actual_dcf": costs.dcf(*unseen),
        "cllr": unseen.mean(),
    }
    for name, floor in floors.items():
        high = max(intervals[name].high, float(floor))
        intervals[name] = intervals[name]._replace(
            high=min(high, 1.0) if name == "min_dcf" else high
        )
    return intervals
