"""All that is said of systems from their tables of trials: for JSON, the terminal and the page."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, SameIdWarning, near, warn
from sameid.evaluation.comparison import Difference, paired_test, relative_common_error
from sameid.evaluation.measures import Evaluation, evaluate
from sameid.evaluation.roc import Costs
from sameid.evaluation.trials import align, gallery_probes, is_named, people_of, probes_of
from sameid.scoring.labels import both_kinds

_MOST_VALUES = 1000  # of a column that results are broken down by
_FEW_VALUES = 12  # beyond this, numbers are cut into quarters and text gets no intervals


@dataclass(frozen=True)
class Questions:
    """What to measure."""

    costs: Costs = field(default_factory=Costs)
    threshold: float | None = None
    fars: Sequence[float] = (0.01, 0.001)
    by: Sequence[str] = ()
    intervals: bool = True
    always_rank: bool = False
    """Whether to rank probes even if they meet few of the models."""
    calibrated: bool = True
    """Whether scores with no ``llr`` column may be taken for log-likelihood ratios."""


@dataclass
class Group:
    """One system on one group of trials. ``evaluation`` is None if a kind of trial is lacking."""

    trials: pl.DataFrame
    evaluation: Evaluation | None
    results: dict[str, Any]


@dataclass
class Findings:
    """One system: its groups (``dev``, ``eval`` or both), and what should be known about it."""

    groups: dict[str, Group] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    settings: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        """Keep the block's warnings as notes."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SameIdWarning)
            yield
        self.notes += dict.fromkeys(f"{prefix}{warning.message}" for warning in caught)

    def measure(self, trials: Mapping[str, pl.DataFrame], questions: Questions) -> None:
        """Evaluate each group, at the threshold of equal error on dev unless one is given."""
        threshold = questions.threshold
        for name in (name for name in ("dev", "eval") if name in trials):
            table = trials[name]
            if name == "dev" and threshold is None and both_kinds(table["target"].to_numpy()):
                with warnings.catch_warnings(action="ignore", category=SameIdWarning):
                    threshold = evaluate(table["score"], table["target"]).eer_threshold
            with self.noting(f"{name}: " if len(trials) > 1 else ""):
                self.groups[name] = _measure(table, questions, threshold)


def check_columns(wanted: Sequence[str], tables: Sequence[pl.DataFrame]) -> None:
    """Refuse a metadata column that no table has."""
    known = dict.fromkeys(name for table in tables for name in table.columns if name[:1] != "#")
    for name in wanted:
        if name not in known:
            raise SameIdError(f"the trials have no column {name!r}{near(name, known)}")


def _measure(table: pl.DataFrame, questions: Questions, threshold: float | None) -> Group:
    if not both_kinds(table["target"].to_numpy()):
        warn(f"no EER: there are no {'non-target' if table['target'].any() else 'target'} trials")
        return Group(table, None, _one_kind(table, threshold))
    named = table
    if questions.intervals and not is_named(table):
        warn("no confidence intervals: the trials do not name their people")
    elif questions.intervals:
        models, identities, certain = people_of(table)
        named = table.with_columns(models.alias("#model"), identities.alias("#identity"))
        if not certain:
            warn("people are inferred from the target trials; if some are split, intervals shrink")
    probes = probes_of(table) if questions.always_rank else gallery_probes(table)
    evaluation = _evaluate(named, questions.costs, threshold, probes)
    results = evaluation.as_dict()
    if not questions.calibrated and "llr" not in table.columns:
        for name in "cllr", "actual_dcf":
            del results[name]
            results.get("intervals", {}).pop(name, None)
    results["acceptance_at_far"] = {
        f"{far:g}": evaluation.roc.acceptance_at(far)
        for far in questions.fars
        if far * evaluation.nontargets >= 1
    }
    if columns := [name for name in questions.by if name in table.columns]:
        shared = evaluation.eer_threshold if threshold is None else threshold
        results["by"] = {name: _break_down(named, name, questions, shared) for name in columns}
    return Group(table, evaluation, results)


def _evaluate(
    table: pl.DataFrame, costs: Costs, threshold: float | None, probes: pl.Series | None = None
) -> Evaluation:
    return evaluate(
        table["score"],
        table["target"],
        **asdict(costs),
        threshold=threshold,
        llrs=table.get_column("llr", default=None),
        probes=probes,
        models=table.get_column("#model", default=None),
        identities=table.get_column("#identity", default=None),
    )


def _one_kind(table: pl.DataFrame, threshold: float | None) -> dict[str, Any]:
    targets = int(table["target"].sum())
    results: dict[str, Any] = {"targets": targets, "nontargets": len(table) - targets}
    if threshold is not None and len(table):
        accepted = float(np.mean(table["score"].to_numpy() >= threshold))
        results |= {"frr": 1 - accepted} if targets else {"far": accepted}
    return results


def _break_down(
    table: pl.DataFrame, column: str, questions: Questions, threshold: float
) -> dict[str, dict[str, Any]]:
    """For each value of a column: its own EER, and its error rates at the shared threshold."""
    values, order = categories(table[column])
    needed = ["score", "target", *["#model", "#identity"] * (len(order) <= _FEW_VALUES)]
    parts = table.select(*(name for name in needed if name in table.columns), values.alias("#by"))
    tables = parts.partition_by("#by", as_dict=True)
    results = {}
    for value in order:
        part = tables[value,]
        results[value] = _one_kind(part, threshold)
        if both_kinds(part["target"].to_numpy()):
            with warnings.catch_warnings(action="ignore", category=SameIdWarning):
                found = _evaluate(part, questions.costs, threshold)
            rates = "eer", "far", "frr", "hter"
            results[value] = {
                name: getattr(found, name) for name in ("targets", "nontargets", *rates)
            }
            if found.intervals:
                results[value]["intervals"] = {name: list(found.intervals[name]) for name in rates}
    return results


def categories(column: pl.Series, ranges: bool = True) -> tuple[pl.Series, list[str]]:
    """Each row's category, and the categories in order. Many numbers become four ``ranges``."""
    text = column.cast(pl.String).fill_null("")
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
    table = pl.DataFrame({"text": text, "number": numbers})
    numeric = (numbers.is_not_null() | (text == "")).all()
    if ranges and numeric and numbers.n_unique() > _FEW_VALUES:
        known = numbers.drop_nulls().to_numpy()
        edges = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
        quarter = pl.Series(edges.searchsorted(numbers.to_numpy())).set(numbers.is_null(), None)
        ordered = pl.col("text").sort_by("number")
        spans = pl.format("{} to {}", ordered.first(), ordered.last()).over("quarter")
        table = table.with_columns(quarter=quarter).with_columns(
            text=pl.when(pl.col("quarter").is_not_null()).then(spans).otherwise(pl.lit(""))
        )
    table = table.with_columns(pl.col("text").replace("", "(empty)"))
    order = (
        table.group_by("text").agg(pl.col("number").min()).sort("number", "text", nulls_last=True)
    )
    if len(order) > _MOST_VALUES:
        raise SameIdError(
            f"column {column.name!r} has {len(order)} values; results are broken down by "
            f"{_MOST_VALUES} at most"
        )
    return table["text"], order["text"].to_list()


@dataclass(frozen=True)
class Pair:
    """Two systems on the trials that both scored: ``scores`` ``(N, 2)`` and ``labels`` ``(N,)``."""

    names: tuple[str, str]
    scores: Array
    labels: Array
    common_error: float
    test: Difference | None


def main_group(systems: Mapping[str, Findings]) -> tuple[str, dict[str, Evaluation]]:
    """The group that systems are judged on (eval, or else dev), and their evaluations there."""
    for group in "eval", "dev":
        found = {
            name: evaluation
            for name, system in systems.items()
            if group in system.groups and (evaluation := system.groups[group].evaluation)
        }
        if found:
            break
    return group, found


def compare(systems: Mapping[str, Findings]) -> list[Pair]:
    """Compare each two systems, and add the outcome to the later one's results as ``versus``."""
    group, evaluations = main_group(systems)
    if len(evaluations) < 2:
        return []
    names = list(evaluations)
    try:
        trials, scores = align({name: systems[name].groups[group].trials for name in names})
    except SameIdError as error:
        systems[names[-1]].notes.append(f"the systems are not compared trial by trial: {error}")
        return []
    labels = trials["target"].to_numpy()
    cuts = [
        float(e.roc.as_thresholds(e.eer_threshold if e.threshold is None else e.threshold))
        for e in evaluations.values()
    ]
    wrong = (scores >= cuts) != labels[:, None]
    pairs = []
    for i, j in combinations(range(len(names)), 2):
        shared = ~np.isnan(scores[:, [i, j]]).any(1)
        if not both_kinds(labels[shared]):
            continue
        first, second = evaluations[names[i]], evaluations[names[j]]
        paired = (
            first.resamples and second.resamples and first.resamples.pairs_with(second.resamples)
        )
        pair = Pair(
            (names[i], names[j]),
            scores[:, [i, j]][shared],
            labels[shared],
            relative_common_error(wrong[:, [i, j]][shared]),
            paired_test(first, second) if paired else None,
        )
        outcome = {"shared_trials": len(pair.labels), "relative_common_error": pair.common_error}
        versus = systems[names[j]].groups[group].results.setdefault("versus", {})
        versus[names[i]] = outcome | {"eer_difference": second.eer - first.eer}
        if pair.test:
            versus[names[i]] |= {"interval": list(pair.test.interval), "p_value": pair.test.p_value}
        pairs.append(pair)
    return pairs
