"""Plots. Each draws on the Matplotlib axes ``ax``, or on new ones, and returns the axes.

Where several systems fit in one plot, pass a mapping from their names to their evaluations.
``ax.figure.savefig("det.pdf")`` exports one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sameid.core.arrays import as_numbers
from sameid.core.errors import SameIdError
from sameid.evaluation.identification import Ranking
from sameid.evaluation.measures import Evaluation
from sameid.scoring.labels import as_labels

Systems = Evaluation | Mapping[str, Evaluation]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_KINDS = ("different people", "#d55e00"), ("same person", "#0072b2")
_PERCENTS = np.array([0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95, 99])


def det(systems: Systems, ax: Axes | None = None) -> Axes:
    """The detection error trade-off, on normal deviate scales. A dot marks a given threshold."""
    ax = _axes(ax, "False accepts (%)", "False rejects (%)")
    lowest, highest = np.array([0.01, 0.01]), 0.55
    for found, style in _each(systems):
        _, far, frr = found.roc.curve()
        ax.plot(*ndtri(np.clip([far, frr], 1e-12, 1 - 1e-12)), **style)
        lowest = np.minimum(lowest, [1 / found.nontargets, 1 / found.targets])
        highest = max(highest, 0.995 if found.eer > 0.5 else 0.85 if found.eer > 0.15 else 0)
        if found.far is not None and found.frr is not None:
            ax.plot(ndtri(found.far), ndtri(found.frr), "o", color=style["color"])
        if found.eer_hull == 0:
            style = {"transform": ax.transAxes, "color": "0.4"}
            ax.text(0.03, 0.03, "A system without errors has no curve", **style)
    ax.axline((0, 0), slope=1, color="0.7", linewidth=0.8, linestyle=":")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_ticks(ndtri(_PERCENTS / 100), [f"{percent:g}" for percent in _PERCENTS])
    left, bottom = ndtri(np.maximum(lowest * 0.8, 8e-6))
    ax.set(xlim=(left, ndtri(highest)), ylim=(bottom, ndtri(highest)))
    return _legend(ax, "upper right")


def roc(systems: Systems, ax: Axes | None = None) -> Axes:
    """Acceptance of targets against the logarithm of the false-accept rate."""
    ax = _axes(ax, "False accepts (%)", "Targets accepted (%)")
    for found, style in _each(systems):
        _, far, frr = found.roc.curve()
        ax.plot(100 * far[far > 0], 100 * (1 - frr[far > 0]), **style)
    return _legend(_logarithmic(ax), "lower right")


def distributions(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Histograms of the two kinds of trial, each of area 1, and the threshold if there is one."""
    ax = _axes(ax, "Score", "Density")
    kinds = evaluation.roc.nontargets, evaluation.roc.targets
    low, high = _span(kinds)
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(evaluation.targets), 15, 60)) + 1)
    if high - low > 1 and all((k[:: len(k) // 100 + 1] % 1 == 0).all() for k in kinds):
        step = np.ceil(edges[1] - edges[0])  # as many whole scores in each bar
        edges = np.floor(low) - 0.5 + step * np.arange((high - low) // step + 3)
    for scores, (label, colour) in zip(kinds, _KINDS, strict=True):
        counts = np.diff(scores.searchsorted(evaluation.roc.as_thresholds(edges)))
        density = counts / len(scores) / (edges[1] - edges[0])
        ax.stairs(density, edges, fill=True, alpha=0.55, color=colour, label=label)
    if evaluation.threshold is not None:
        ax.axvline(evaluation.threshold, color="0.2", linestyle="--", lw=1, label="threshold")
    ax.set(yticks=[], ylim=(0, 1.25 * ax.get_ylim()[1]))
    return _legend(ax, "upper right")


def calibration(systems: Systems, ax: Axes | None = None) -> Axes:
    """The detection cost of Bayes decisions at each prior (solid), and its minimum (dotted)."""
    ax = _axes(ax, "Prior log odds of a target", "Detection cost")
    log_odds = np.linspace(-7, 5, 121)
    odds = np.exp(-log_odds)
    for found, style in _each(systems):
        far, frr = found.llr_roc.rates(-log_odds)
        ax.plot(log_odds, (frr + odds * far) / odds.clip(max=1), **style)
        hull = found.llr_roc.hull
        least = (hull.frr[:, None] + odds * hull.far[:, None]).min(0) / odds.clip(max=1)
        ax.plot(log_odds, least, ":", color=style["color"])
    ax.axhline(1, color="0.5", linewidth=0.8)
    ax.set(xlim=(-7, 5), ylim=(0, 1.2))
    return _legend(ax, "upper center")


def cmc(systems: Systems, ax: Axes | None = None) -> Axes:
    """The cumulative match characteristic: the share of probes found by each rank."""
    ax = _axes(ax, "Rank", "Probes identified (%)")
    last = max(10, *(len(_ranking(found).cmc()) for found, _ in _each(systems)))
    ranks = np.unique(np.geomspace(1, last, 200).round().astype(int))
    for found, style in _each(systems):
        ax.plot(ranks, 100 * _ranking(found).cmc().take(ranks - 1, mode="clip"), **style)
    return _legend(_logarithmic(ax), "lower right")


def open_set(systems: Systems, ax: Axes | None = None) -> Axes:
    """Probes accepted at rank 1, against the strangers' probes that raise an alarm."""
    ax = _axes(ax, "False alarms (%)", "Detected and identified (%)")
    for found, style in _each(systems):
        ranking = _ranking(found)
        strangers = np.sort(ranking.rivals[~ranking.enrolled])
        if not len(strangers):
            raise SameIdError("an open-set plot needs probes of people who are not enrolled")
        cuts = np.unique(strangers[-np.geomspace(len(strangers), 1, 100).astype(int)])
        rates = [(ranking.false_alarm_rate(cut), ranking.detection_rate(cut)) for cut in cuts]
        ax.plot(*100 * np.array(rates).T, **style)
    return _legend(_logarithmic(ax), "lower right")


def epc(dev: Systems, test: Systems, ax: Axes | None = None) -> Axes:
    """The expected performance curve: HTER on ``test``, at the best thresholds on ``dev``."""
    ax = _axes(ax, "Weight of false accepts", "HTER (%)")
    weights = np.linspace(0.02, 0.98, 49)
    for (tuned, _), (found, style) in zip(_each(dev), _each(test), strict=True):
        ax.plot(weights, 100 * found.roc.epc(tuned.roc, weights), **style)
    ax.set(xlim=(0, 1), ylim=(0, max(0.1, 1.15 * ax.get_ylim()[1])))
    return _legend(ax, "upper center")


def deferral(systems: Systems, ax: Axes | None = None) -> Axes:
    """HTER among the decided trials, against the share of the least sure that are left undecided.

    Both kinds of trial weigh alike. The threshold is the evaluation's, or else that of the EER.
    """
    ax = _axes(ax, "Trials deferred (%)", "HTER of the rest (%)")
    for found, style in _each(systems):
        threshold = found.eer_threshold if found.threshold is None else found.threshold
        deferred, errors = found.roc.deferral(threshold, np.linspace(0, 0.3, 61))
        ax.plot(100 * deferred, 100 * errors, **style)
    ax.set(xlim=(0, 30), ylim=(0, max(0.1, ax.get_ylim()[1])))
    return _legend(ax, "upper right")


def scatter(
    scores: ArrayLike,
    labels: ArrayLike,
    names: Sequence[str] = ("first system", "second system"),
    ax: Axes | None = None,
) -> Axes:
    """One system's scores against another's, ``(N, 2)``: up to 1,500 trials of each kind."""
    pairs = as_numbers(scores, "scores")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise SameIdError(f"scores must have the shape (trials, 2), not {pairs.shape}")
    targets = as_labels(labels, (len(pairs),))
    ax = _axes(ax, _plain(names[0]), _plain(names[1]))
    random = np.random.default_rng(0)
    kinds = [np.flatnonzero(kind) for kind in (~targets, targets)]
    shown = [pairs[random.choice(rows, min(1500, len(rows)), replace=False)] for rows in kinds]
    for points, (label, colour) in zip(shown, _KINDS, strict=True):
        ax.plot(*points.T, ".", color=colour, alpha=0.45, ms=4, mew=0, label=label, rasterized=True)
    x, y = (_span([np.sort(points[:, axis]) for points in shown]) for axis in (0, 1))
    ax.set(xlim=x, ylim=y)
    return _legend(ax, "upper left")


def training(objective: Sequence[float], ax: Axes | None = None) -> Axes:
    """A model's training objective after each iteration."""
    ax = _axes(ax, "Iteration", "Objective")
    ax.plot(range(1, len(objective) + 1), objective, ".-", color=_COLOURS[0])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return ax


def _axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=across, ylabel=up, axisbelow=True)
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _each(systems: Systems) -> Iterator[tuple[Evaluation, dict[str, Any]]]:
    named = systems if isinstance(systems, Mapping) else {"": systems}
    for number, (name, found) in enumerate(named.items()):
        turn, colour = divmod(number, len(_COLOURS))
        style = ("-", "--", "-.")[turn % 3]
        yield found, {"label": _plain(name), "color": _COLOURS[colour], "linestyle": style}


def _plain(name: str) -> str:
    """A name that Matplotlib shows as it is, not as mathematics or as a hidden line."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    text = text if len(text) <= 32 else f"{text[:15]}…{text[-16:]}"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def _legend(ax: Axes, place: Any) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=place, fontsize="small", edgecolor="none", markerscale=2.5)
    return ax


def _logarithmic(ax: Axes) -> Axes:
    """For a percentage against a logarithmic axis."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, -0.5), min(top, 100 + (100 - bottom) / 50))
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    return ax


def _ranking(evaluation: Evaluation) -> Ranking:
    if evaluation.ranking is None:
        raise SameIdError("this plot needs ranks: give evaluate probes=, or a matrix of scores")
    return evaluation.ranking


def _span(ordered: Sequence[Any]) -> tuple[float, float]:
    """A range for sorted sets of scores that a few failed comparisons do not stretch."""
    low = min(float(scores[len(scores) // 200]) for scores in ordered)
    high = max(float(scores[-1 - len(scores) // 200]) for scores in ordered)
    margin = max(0.08 * (high - low), 1e-5 * abs(high)) or 0.5
    return low - margin, high + margin
