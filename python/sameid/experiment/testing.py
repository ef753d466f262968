"""Training systems on a corpus's train group, and scoring the trials of its other groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from sameid.core.arrays import Array, take
from sameid.core.errors import SameIdError
from sameid.experiment.corpus import Corpus
from sameid.experiment.recipes import settings_of
from sameid.experiment.results import SystemRun
from sameid.features.front_end import FrontEnd
from sameid.io.protocol import Protocol
from sameid.io.tables import LINE
from sameid.models.gmm import GMM
from sameid.models.system import System, fit_steps, fit_together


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
    rows, start = _parts(protocol), int(isinstance(systems[0].steps[0], FrontEnd))
    samples, people = [corpus.samples_of(part) for part in rows], rows[0]["identity"].to_numpy()
    del corpus  # the features can go once the next step has used them
    if split_by is None:
        for system, parts in fit_together(systems, samples, people, start):
            yield (
                system,
                Outcome(system, replace(_test(system, protocol, parts), failures=failures)),
            )
        return
    check_split(protocol, split_by)
    for system, parts in fit_steps(systems, samples, people, start, _shared_steps):
        outcome = _test_apart(system, protocol, parts, split_by)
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


def _shared_steps(system: System) -> int:
    """How many steps serve all values of a split: the front end and the UBM."""
    shared = (n for n, step in enumerate(system.steps, 1) if isinstance(step, FrontEnd | GMM))
    return max(shared, default=0)


def _test_apart(system: System, protocol: Protocol, parts: list[Any], column: str) -> Outcome:
    shared, models, runs = _shared_steps(system), {}, {}
    for value, own in _split(protocol, column).items():
        picks = [
            np.flatnonzero(rows[column].str.to_lowercase() == value) for rows in _parts(protocol)
        ]
        samples = [take(part, rows) for part, rows in zip(parts, picks, strict=True) if len(rows)]
        twin = clone(system)
        twin.steps = *system.steps[:shared], *twin.steps[shared:]
        for _, outputs in fit_together([twin], samples, own.rows("train")["identity"], shared):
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


def _test(system: System, protocol: Protocol, parts: list[Any]) -> SystemRun:
    rows, trials = _parts(protocol), {}
    for number, group in enumerate(protocol.tested):
        enrol, probe = 1 + 2 * number, 2 + 2 * number
        gallery = system._gallery().add(parts[enrol], rows[enrol]["identity"])
        scores = gallery.score(parts[probe])
        trials[group] = _trial_table(protocol, gallery.identities, rows[enrol], rows[probe], scores)
    curves: dict[str, list[float]] = {}
    notes = []
    for name, step in system.named_steps.items():
        curves |= {name: step.history_} if hasattr(step, "history_") else {}
        curves |= {f"{name} {stage}": x for stage, x in getattr(step, "histories_", {}).items()}
        notes += [step.summary_] if hasattr(step, "summary_") else []
    return SystemRun(
        trials, settings_of(system), {k: x for k, x in curves.items() if x}, notes=notes
    )


def _trial_table(
    protocol: Protocol, models: Array, enrolment: pl.DataFrame, probes: pl.DataFrame, scores: Array
) -> pl.DataFrame:
    """A row for each entry of the ``(models, probes)`` scores, probe by probe."""
    front = ["model", "probe", "identity", "target", "score"]
    taken = {*front, "llr", "same_session"}
    metadata = [pl.col(x).alias(f"probe_{x}" if x in taken else x) for x in protocol.metadata]
    sides = probes.select(pl.col("path").alias("probe"), "identity", *metadata).cast(pl.Categorical)
    names = pl.DataFrame({"model": models.tolist()}).cast(pl.Categorical)
    table = sides.join(names, how="cross", maintain_order="left_right").with_columns(
        target=pl.col("model") == pl.col("identity"), score=np.ravel(scores, "F")
    )
    if "session" in protocol.metadata:
        sittings = enrolment.filter(pl.col("session") != "").select("identity", "session")
        sitting = pl.struct(pl.col("identity", "session").cast(pl.String))
        table = table.with_columns(
            same_session=pl.col("target") & sitting.is_in(sittings.to_struct().implode())
        )
        front.append("same_session")
    return table.select(*front, pl.exclude(front))
