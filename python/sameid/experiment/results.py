"""From an experiment's scores to its folder: calibration, fusion, results and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.evaluation.findings import Findings, Questions, check_columns, compare
from sameid.evaluation.report import render_page
from sameid.evaluation.summary import CLOSED_SET
from sameid.experiment.combine import Combiner
from sameid.experiment.folds import accuracy, cross_calibrated
from sameid.experiment.run_folder import FUSION, RunFolder
from sameid.scoring.labels import both_kinds
from sameid.scoring.rules import Rule

_GROUPS = "dev", "eval"
_ACCURACY = (
    "accuracy {accuracy:.2%}, standard error {accuracy_error:.2%}; each fold's threshold is from"
    " the other folds"
)

Trials = dict[str, pl.DataFrame]


@dataclass
class SystemRun:
    """What one system gave.

    ``trials`` maps ``dev``, ``eval`` or both to a table of ``model``, ``probe``, ``identity``,
    ``target``, ``score``, optionally ``same_session``, and metadata. Systems are joined by those
    names. ``curves`` maps a step to its training objective at each iteration, and ``failures`` a
    group to ``{"failed": n, "samples": total}``. ``notes`` are shown with the system's results.
    ``search`` lists the settings that were tried, each with its ``dev_eer``.
    """

    trials: Trials
    settings: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    search: list[dict[str, Any]] = field(default_factory=list)


def write_results(
    folder: RunFolder,
    runs: Mapping[str, SystemRun],
    *,
    title: str,
    notes: Sequence[str] = (),
    by: Sequence[str] = (),
    quality: Sequence[str] = (),
    rule: Rule | None = None,
    closed_set: bool = False,
    listed: bool = False,
    folded: bool = False,
) -> dict[str, Any]:
    """Write ``NAME/scores-{dev,eval}.csv``, ``report.html`` and ``results.json``; return the last.

    Thresholds, calibration and fusion are learnt on dev. A measure that the trials cannot give
    is left out, and the system's ``notes`` say why. ``listed`` trials are ranked only where
    probes meet most models. ``folded`` ones have no dev: each fold learns from the others.
    ``rule`` fuses in place of logistic regression.
    """
    if FUSION in runs and len(runs) > 1:
        raise SameIdError(f"the name {FUSION!r} is kept for the fusion of all systems")
    check_columns([*by, *quality], [t for run in runs.values() for t in run.trials.values()])
    systems = {
        name: Findings(settings=r.settings, curves=r.curves, notes=[*r.notes])
        for name, r in runs.items()
    }
    if folded:
        trials = _learn_across_folds(runs, rule, systems)
    else:
        trials = _learn_on_dev(runs, quality, rule, systems)
    for name, system in systems.items():
        system.measure(trials[name], Questions(by=by, always_rank=not listed, calibrated=False))
        if folded:
            system.groups["eval"].results |= (found := accuracy(trials[name]["eval"]))
            system.notes.insert(0, _ACCURACY.format(**found))
    pairs = compare(systems)
    results = {name: results_entry(systems[name], runs.get(name), closed_set) for name in systems}
    page = render_page(systems, pairs, title, [*notes, *[CLOSED_SET] * closed_set])

    folder.write_results(trials, page, results)
    return results


def _learn_on_dev(
    runs: Mapping[str, SystemRun],
    quality: Sequence[str],
    rule: Rule | None,
    systems: dict[str, Findings],
) -> dict[str, Trials]:
    """Each system's calibrated trials, and those of their fusion, which joins ``systems``."""
    trials = {name: _calibrate(name, runs[name].trials, quality, systems[name]) for name in runs}
    usable = {name: run.trials for name, run in runs.items() if _can_learn(run.trials)}
    if len(usable) > 1:
        systems[FUSION] = Findings()
        trials[FUSION] = _fuse(usable, quality, rule, systems[FUSION])
    if len(runs) > 1:
        for name in runs if len(usable) < 2 else runs.keys() - usable.keys():
            systems[name].notes.append("not fused: fusion needs dev trials from two systems")
    return trials


def _learn_across_folds(
    runs: Mapping[str, SystemRun], rule: Rule | None, systems: dict[str, Findings]
) -> dict[str, Trials]:
    """The same for pair lists."""
    tables, trials = {name: run.trials["eval"] for name, run in runs.items()}, {}
    for name, table in tables.items():
        with systems[name].noting():
            trials[name] = {"eval": table.with_columns(cross_calibrated({name: table})["llr"])}
    if len(tables) > 1:
        with systems.setdefault(FUSION, Findings()).noting():
            trials[FUSION] = {"eval": cross_calibrated(tables, rule).with_columns(score="llr")}
    return trials


def _can_learn(trials: Trials) -> bool:
    return "dev" in trials and both_kinds(trials["dev"]["target"].to_numpy())


def _calibrate(name: str, trials: Trials, quality: Sequence[str], findings: Findings) -> Trials:
    """The tables, with the column ``llr`` if dev allows it."""
    with findings.noting():
        if not _can_learn(trials):
            warn("no threshold, HTER or calibration: those need dev trials of both kinds")
            return trials
        if "eval" not in trials:
            warn("no eval trials: HTER and Cllr are measured where they were fitted, and flatter")
        combiner = Combiner({name: trials["dev"]}, quality)
        findings.settings = {**findings.settings, "calibration": combiner.describe()}
        return {g: t.with_columns(combiner.apply({name: t})["llr"]) for g, t in trials.items()}


def _fuse(
    runs: Mapping[str, Trials], quality: Sequence[str], rule: Rule | None, findings: Findings
) -> Trials:
    groups = {g: {name: t[g] for name, t in runs.items() if g in t} for g in _GROUPS}
    with findings.noting():
        combiner = Combiner(groups["dev"], quality, rule=rule)
    findings.settings = combiner.describe()
    fused = {}
    for group, tables in groups.items():
        if tables:
            with findings.noting(f"{group}: "):
                fused[group] = combiner.apply(tables).with_columns(score="llr")
    return fused


def results_entry(findings: Findings, run: SystemRun | None, closed_set: bool) -> dict[str, Any]:
    """One system's part of ``results.json``."""
    entry: dict[str, Any] = {name: group.results for name, group in findings.groups.items()}
    for group, counts in (run.failures if run else {}).items():
        failed, samples = int(counts["failed"]), int(counts["samples"])
        entry.setdefault(group, {}).update(
            failures_to_acquire=failed, failure_to_acquire_rate=failed / max(samples, 1)
        )
        if failed:
            findings.notes.append(f"{group}: {failed} of {samples} samples could not be used")
    if run and run.search:
        entry["search"] = run.search
    return entry | {"closed_set": closed_set, "notes": findings.notes}
