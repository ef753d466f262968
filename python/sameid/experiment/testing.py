"""Training systems on a corpus's train group, and scoring the trials of its other groups."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import take
from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.experiment.comparisons import score_group
from sameid.experiment.corpus import Corpus
from sameid.experiment.folds import brought_forward, each_fold, shares_ubm, training_note
from sameid.experiment.recipes import settings_of
from sameid.experiment.results import SystemRun
from sameid.features.front_end import front_end_depth
from sameid.io.protocol import Protocol, sessions_of
from sameid.io.tables import LINE
from sameid.models.fitting import Batch, fit_steps, fit_together, label_free_depth, twin_of
from sameid.models.statistics import joined
from sameid.models.system import System


@dataclass(frozen=True)
class Outcome:
    """The fitted system (after a split, one for each value), and what it scored."""

    model: System | dict[str, System]
    run: SystemRun


def train_and_test(
    corpus: Corpus, systems: list[System], split_by: str | None
) -> Iterator[tuple[System, Outcome]]:
    """Each of the systems, whose front end gave the corpus, with its outcome."""
    protocol, failures = corpus.protocol, corpus.failures
    if protocol.folded:
        yield from _test_folds(corpus, systems)
        return
    rows, start = _parts(protocol), front_end_depth(systems[0].steps)
    batch = _batch(protocol, rows[0], [corpus.samples_of(part) for part in rows], start)
    del corpus  # the features can go once the next step has used them
    if split_by is None:
        for system, parts in fit_together(systems, batch):
            yield (
                system,
                Outcome(system, replace(_test(system, protocol, parts), failures=failures)),
            )
        return
    check_split(protocol, split_by)
    for system, shared in fit_steps(systems, batch, label_free_depth):
        outcome = _test_apart(system, protocol, shared, split_by)
        yield system, replace(outcome, run=replace(outcome.run, failures=failures))


def check_split(protocol: Protocol, column: str) -> None:
    """Refuse a column that does not part the protocol into ones that can each be run."""
    value = pl.col(column).str.to_lowercase()
    for condition, fault in (
        (value == "", f"has no {column}"),
        (value.n_unique().over("identity") > 1, f"has more than one {column}"),
    ):
        if len(wrong := protocol.table.filter(condition)):
            first = wrong.row(0, named=True)
            raise SameIdError(
                f"--split-by: {protocol.source}, line {first[LINE]}: {first['identity']!r} {fault}"
            )
    for name, part in _split(protocol, column).items():
        replace(part, source=f"--split-by: {protocol.source}, where {column} is {name!r},").check(
            True
        )


def _split(protocol: Protocol, column: str) -> dict[str, Protocol]:
    """The rows of each value that is tested."""
    value = pl.col(column).str.to_lowercase()
    tested = protocol.table.filter(pl.col("group") != "train").select(value.unique().sort())
    return {name: protocol.where(value == name) for name in tested[column]}


def _parts(protocol: Protocol) -> list[pl.DataFrame]:
    """The rows that train, then those that enrol and that probe in each tested group."""
    tested = [protocol.rows(group, x) for group in protocol.tested for x in ("enroll", "probe")]
    return [protocol.rows("train"), *tested]


def _batch(protocol: Protocol, train: pl.DataFrame, parts: list[Any], depth: int) -> Batch:
    return Batch.of(parts, train["identity"], protocol.files(train["path"]), depth)


def _test_apart(system: System, protocol: Protocol, batch: Batch, column: str) -> Outcome:
    models, runs = {}, {}
    for value, own in _split(protocol, column).items():
        picks = [
            np.flatnonzero(rows[column].str.to_lowercase() == value) for rows in _parts(protocol)
        ]
        tested = [
            take(x, rows) for x, rows in zip(batch.parts[1:], picks[1:], strict=True) if len(rows)
        ]
        twins = [twin_of(system, batch.depth)]
        for twin, outputs in fit_together(twins, batch.subset(picks[0], tested)):
            models[value], runs[value] = twin, _test(twin, own, outputs)
    trials = {
        group: pl.concat(run.trials[group] for run in runs.values() if group in run.trials)
        for group in protocol.tested
    }
    curves = {
        f"{name} ({value})": x for value, run in runs.items() for name, x in run.curves.items()
    }
    notes = [f"{value}: {note}" for value, run in runs.items() for note in run.notes]
    return Outcome(
        models, SystemRun(trials, settings_of(system) | {"split_by": column}, curves, notes=notes)
    )


def _test_folds(corpus: Corpus, systems: list[System]) -> Iterator[tuple[System, Outcome]]:
    """Steps that people outside all folds can train are trained once; the rest for each fold."""
    protocol, start = corpus.protocol, front_end_depth(systems[0].steps)

    def once(system: System) -> int:
        return label_free_depth(system) if shares_ubm(protocol) else start

    outsiders = protocol.rows("train")
    batch = _batch(protocol, outsiders, [corpus.samples_of(outsiders), corpus.samples], start)
    branches: dict[int, tuple[Corpus, list[System]]] = {}
    for system, seen in fit_steps(systems, batch, once):
        everyone = seen.parts[1]
        branch = branches.setdefault(id(everyone), (replace(corpus, samples=everyone), []))
        branch[1].append(system)
    for shared, members in branches.values():
        depth, sizes = once(members[0]), []
        firsts: dict[int, Outcome] = {}
        tables: dict[int, list[pl.DataFrame]] = {id(system): [] for system in members}
        for fold, own in each_fold(protocol):
            remark(f"fold {fold}")
            rows, twins = _parts(own), [twin_of(system, depth) for system in members]
            if getattr(shared.samples, "in_memory", True):
                shared, train = brought_forward(shared, rows[0])
            else:
                train = shared.samples_of(rows[0])
            parts = [train, *map(shared.samples_of, rows[1:])]
            for twin, outputs in fit_together(twins, _batch(own, rows[0], parts, depth)):
                key, run = id(members[twins.index(twin)]), _test(twin, own, outputs)
                firsts.setdefault(key, Outcome(twin, run))
                tables[key].append(run.trials["eval"])
            sizes.append(len(rows[0]))
            del train, parts, outputs  # or two folds' samples would be held at once
        for system in members:
            first, trials = firsts[id(system)], {"eval": pl.concat(tables[id(system)])}
            notes = [*first.run.notes, training_note(protocol, sizes, depth > start)]
            run = replace(first.run, trials=trials, notes=notes, failures=corpus.failures)
            yield system, replace(first, run=run)


def _test(system: System, protocol: Protocol, parts: list[Any]) -> SystemRun:
    trials = {
        group: score_group(protocol, group, system._gallery(), *parts[1 + 2 * at : 3 + 2 * at])
        for at, group in enumerate(protocol.tested)
    }
    if "dev" in protocol.tested and not protocol.closed_set and not protocol.folded:
        _calibrate(system, protocol, parts[1:3])
    curves: dict[str, list[float]] = {}
    notes = []
    for name, step in system.named_steps.items():
        curves |= {name: step.history_} if hasattr(step, "history_") else {}
        curves |= {f"{name} {stage}": x for stage, x in getattr(step, "histories_", {}).items()}
        notes += [step.summary_] if hasattr(step, "summary_") else []
    return SystemRun(
        trials, settings_of(system), {k: x for k, x in curves.items() if x}, notes=notes
    )


def _calibrate(system: System, protocol: Protocol, dev: list[Any]) -> None:
    """Let the saved model decide, if the dev people are enough."""
    rows = pl.concat([protocol.rows("dev", role) for role in ("enroll", "probe")])
    firsts = rows["path"].is_first_distinct()
    rows, samples = rows.filter(firsts), take(joined(dev), np.flatnonzero(firsts))
    claims = rows.select("identity", *filter(None, [protocol.password])).hash_rows()
    with suppress(SameIdError):
        gallery = system._gallery().calibrate(samples, claims, sessions_of(rows))
        system.decider_ = gallery.decider
