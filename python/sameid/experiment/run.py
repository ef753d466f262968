"""A whole experiment: train on train, then enrol and score dev and eval."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, near
from sameid.core.reporting import remark
from sameid.experiment.corpus import Corpus, open_protocol
from sameid.experiment.recipes import configure, recipe, settings_of
from sameid.experiment.results import SystemRun, write_results
from sameid.features.front_end import FrontEnd
from sameid.io.files import PathLike, check_writable
from sameid.io.protocol import Protocol
from sameid.io.storage import save
from sameid.models.system import System, fit_together, share_step

_MARK = ".sameid-run"  # in a folder that a run has written, and may write again


def run(
    data: PathLike,
    out: PathLike,
    systems: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    background: PathLike | None = None,
    allow_overlap: bool = False,
    skip_unreadable: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Do what ``sameid run`` does, and return the content of ``results.json``.

    ``data`` is a protocol or a folder of people. ``systems`` are recipes or TOML files, and
    ``settings`` such as ``{"gmm.n_components": 64}`` apply to each system that has the step.
    """
    protocol = open_protocol(data, background, allow_overlap)
    chosen = _choose(systems, settings or {}, "speech")
    folder = _claim(Path(out), list(chosen), Path(data).is_dir(), overwrite)
    remark(_summary(protocol))
    branches = [
        (Corpus.extract(protocol, front_end, skip_unreadable), branch)
        for front_end, branch in share_step(list(chosen.values()), 0)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    if Path(data).is_dir():
        protocol.write(folder / "protocol.csv")
    runs = {}
    while branches:
        for system, outcome in _train_and_score(*branches.pop(0)):
            runs[next(name for name in chosen if chosen[name] is system)] = outcome
    for name, system in chosen.items():
        (folder / name).mkdir(exist_ok=True)
        save(system, folder / name / "model.h5", overwrite=True)
    ordered = {name: runs[name] for name in chosen}
    return write_results(
        folder, ordered, title=str(data), notes=[_summary(protocol)], closed_set=protocol.closed_set
    )


def _choose(names: Sequence[str], settings: Mapping[str, Any], kind: str) -> dict[str, System]:
    """The unfitted systems, by the names of their folders."""
    systems: dict[str, System] = {}
    for given in names or ["default"]:
        name = Path(given).stem
        if name in systems or name == "fusion":
            raise SameIdError(
                f"the name {name!r} is taken; give each system once, under its own name"
            )
        systems[name] = recipe(given, kind)
    for key, value in settings.items():
        step = key.partition(".")[0]
        takers = [x for x in systems.values() if step in x.named_steps or step == "norm"]
        if not takers:
            known = {setting: None for x in systems.values() for setting in settings_of(x)}
            raise SameIdError(f"no chosen system has the setting {key!r}{near(key, known)}")
        for system in takers:
            configure(system, {key: value})
    for name, system in systems.items():
        system._check_settings()
        if not isinstance(system.steps[0], FrontEnd):
            raise SameIdError(
                f"the system {name} must begin with a step that reads files, such as [mfcc]"
            )
    return systems


def _claim(folder: Path, names: Sequence[str], writes_protocol: bool, overwrite: bool) -> Path:
    """Refuse to replace files that no run has written."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise SameIdError(f"{existing} is a file; --out needs a folder")
    own = [
        f"{x}/{file}"
        for x in [*names, "fusion"]
        for file in ("model.h5", "scores-dev.csv", "scores-eval.csv")
    ]
    for name in ["results.json", "report.html", *["protocol.csv"] * writes_protocol, *own]:
        if (folder / name).exists():
            check_writable(folder / name, overwrite or (folder / _MARK).exists())
    return folder


def _summary(protocol: Protocol) -> str:
    parts = [
        f"{group}: {len(rows)} samples of {rows['identity'].n_unique()} people"
        for group in ("train", *protocol.tested)
        for rows in [protocol.rows(group)]
    ]
    return "; ".join(parts)


def _train_and_score(corpus: Corpus, systems: list[System]) -> Iterator[tuple[System, SystemRun]]:
    protocol, failures = corpus.protocol, corpus.failures
    rows = [protocol.rows("train")]
    rows += [
        protocol.rows(group, role) for group in protocol.tested for role in ("enroll", "probe")
    ]
    fitted = fit_together(
        systems, [corpus.samples_of(x) for x in rows], rows[0]["identity"], start=1
    )
    del corpus  # the features can go once the next step has used them
    for system, parts in fitted:
        trials = {}
        for number, group in enumerate(protocol.tested):
            enrol, probe = 1 + 2 * number, 2 + 2 * number
            gallery = system._gallery().add(parts[enrol], rows[enrol]["identity"])
            scores = gallery.score(parts[probe])
            trials[group] = _trial_table(
                protocol, gallery.identities, rows[enrol], rows[probe], scores
            )
        steps = system.named_steps.items()
        curves = {name: list(step.history_) for name, step in steps if hasattr(step, "history_")}
        yield system, SystemRun(trials, settings_of(system), curves, failures)


def _trial_table(
    protocol: Protocol, models: Array, enrolment: pl.DataFrame, probes: pl.DataFrame, scores: Array
) -> pl.DataFrame:
    """A row for each entry of the ``(models, probes)`` scores, probe by probe."""
    taken = {"model", "probe", "target", "score", "llr", "same_session"}
    metadata = [pl.col(x).alias(f"probe_{x}" if x in taken else x) for x in protocol.metadata]
    sides = probes.select(pl.col("path").alias("probe"), "identity", *metadata)
    names = pl.DataFrame({"model": models.tolist()})
    table = sides.cast(pl.Categorical).join(
        names.cast(pl.Categorical), how="cross", maintain_order="left_right"
    )
    table = table.with_columns(
        target=pl.col("model") == pl.col("identity"), score=np.ravel(scores, "F")
    )
    front = ["model", "probe", "identity", "target", "score"]
    if "session" in protocol.metadata:
        sittings = enrolment.filter(pl.col("session") != "").select("identity", "session")
        seen = pl.struct(pl.col("identity", "session").cast(pl.String)).is_in(
            sittings.to_struct().implode()
        )
        table = table.with_columns(same_session=pl.col("target") & seen)
        front.append("same_session")
    return table.select(*front, pl.exclude(front))
