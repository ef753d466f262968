"""Scoring a list of trials with a stored model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from sameid.core.errors import SameIdError, UnusableSamples, check_choice, near
from sameid.experiment.corpus import training_protocol
from sameid.experiment.stored import check_kind
from sameid.io.back_end import flattened
from sameid.io.embeddings import Embeddings, is_embeddings, read_embeddings
from sameid.io.files import PathLike
from sameid.io.media import file_of
from sameid.io.tables import LINE, read_table
from sameid.io.text import read_text
from sameid.io.trials import read_trials
from sameid.models.plda import PLDA
from sameid.models.system import System
from sameid.scoring.cohort import check_method
from sameid.scoring.scorer import Scorer

_DENSE_BLOCK = 2**24  # scores


def score_trials(
    model: Any,
    trials: PathLike,
    embeddings: Sequence[PathLike] = (),
    *,
    enroll: PathLike | None = None,
    cohort: PathLike | None = None,
    norm: str | None = None,
    top: int | None = None,
    columns: str | None = None,
) -> pl.DataFrame:
    """The trials in their order, with a ``score`` each; what ``sameid score`` writes.

    Names are keys of the ``embeddings``, or else files beside the list that names them. With
    ``enroll``, a trial's first name is a person of that list. ``cohort`` and ``norm`` replace the
    system's own normalisation.
    """
    system = System(model) if isinstance(model, Scorer) else model
    if not isinstance(system, System):
        raise SameIdError(f"scoring needs a system or a scorer, not a {type(model).__name__}")
    if norm not in (None, "none"):
        check_method(str(norm), top)
    elif top is not None:
        raise SameIdError("--top belongs to --norm as, which needs --cohort")
    if (cohort is None) != (norm in (None, "none")):
        raise SameIdError(
            "--cohort and --norm go together; --norm none alone turns the model's own off"
        )
    check_kind(system.gallery(), embeddings)
    table = read_trials(trials, columns)
    vectors = Embeddings.joined([read_embeddings(x) for x in embeddings]) if embeddings else None

    models, probes = (
        table.select(x, LINE).unique(x, keep="first", maintain_order=True)
        for x in ("model", "probe")
    )
    members = models.select(pl.col("model").alias("identity"), pl.col("model").alias("path"), LINE)
    if enroll is not None:
        members = _members(enroll, models, trials)
    enrolled = _samples(members["path"], members[LINE], enroll or trials, vectors)
    probed = _samples(probes["probe"], probes[LINE], trials, vectors)

    if norm is not None:
        system = System(*system.steps)
    gallery = system.enroll(enrolled, members["identity"])
    if cohort is not None:
        samples, people = _cohort(Path(cohort), vectors)
        gallery = gallery.normalize(
            samples, str(norm), people if norm in ("t", "zt") else None, top
        )
    rows = _positions(table["model"], pl.Series(gallery.identities.tolist()))
    places = _positions(table["probe"], probes["probe"])
    if len(gallery) * len(probes) <= min(8 * len(table), _DENSE_BLOCK):  # the same bits, but faster
        scores = gallery.score(probed)[rows, places]
    else:
        scores = gallery.score_pairs(probed, rows, places)
    return table.with_columns(score=scores)


def set_length_norm(model: Any, kind: str) -> None:
    """Change the length normalisation of a model's PLDA, which Kaldi's files do not record."""
    check_choice("--length-norm", kind, ["model", "simple", "none"])
    if isinstance(model, System) and model.norm is not None and model.norm.cohort_ is not None:
        raise SameIdError(
            "--length-norm would not fit this system's cohort; train it with that setting"
        )
    if type(plda := flattened(model)[-1]) is not PLDA:
        raise SameIdError(f"--length-norm is for PLDA, not for {type(plda).__name__}")
    plda.set_params(length_norm=None if kind == "none" else kind)


def _positions(names: pl.Series, known: pl.Series) -> Any:
    return names.cast(pl.String).cast(pl.Enum(known.cast(pl.String))).to_physical().to_numpy()


def _samples(
    names: pl.Series, lines: pl.Series, source: PathLike, vectors: Embeddings | None
) -> Any:
    """The vectors or the files that a list names."""
    found: Any
    if vectors is not None:
        found, reasons = vectors.find(names.cast(pl.String), lines, str(source))
    else:
        found = [y if file_of(y := Path(source).parent / x).exists() else Path(x) for x in names]
        reasons = {
            i: f"{source}, line {lines[i]}: there is no file {x}"
            for i, x in enumerate(found)
            if not file_of(x).exists()
        }
    if reasons:
        listed = dict(list(reasons.items())[:20])
        raise UnusableSamples(listed, f"and {len(reasons) - 20:,} more" * (len(reasons) > 20))
    return found


def _members(path: PathLike, models: pl.DataFrame, trials: PathLike) -> pl.DataFrame:
    """``identity``, ``path`` and ``LINE`` for the people that the trials name."""
    if Path(path).suffix.lower() in (".csv", ".tsv"):
        members = read_table(path, ["identity", "path"])
        if "role" in members.columns:
            members = members.filter(pl.col("role").str.to_lowercase().str.starts_with("enrol"))
    else:  # Kaldi's spk2utt: a person, then their samples
        words = enumerate((line.split() for line in read_text(path).split("\n")), 1)
        rows = [(line[0], name, number) for number, line in words for name in line[1:]]
        members = pl.DataFrame(
            rows, {"identity": pl.String, "path": pl.String, LINE: pl.Int64}, orient="row"
        )
    wanted = models["model"].cast(pl.String)
    if len(unknown := models.filter(~wanted.is_in(members["identity"].implode()))):
        name, line = unknown.row(0)
        swapped = (
            "; each of its lines must start with the person" if name in members["path"] else ""
        )
        hint = swapped or near(name, members["identity"].unique(maintain_order=True))
        raise SameIdError(f"{trials}, line {line}: {name!r} is not a person of {path}{hint}")
    members = members.unique(["identity", "path"], keep="first", maintain_order=True)
    return members.filter(pl.col("identity").is_in(wanted.implode()))


def _cohort(path: Path, vectors: Embeddings | None) -> tuple[Any, pl.Series | None]:
    """The samples and people of a folder or a train group, or a whole file of vectors."""
    if vectors is not None and is_embeddings(path):
        return read_embeddings(path).vectors, None
    protocol = training_protocol(path, keyed=vectors is not None)
    table = protocol.table
    samples = (
        protocol.files(table["path"])
        if vectors is None
        else _samples(table["path"], table[LINE], path, vectors)
    )
    return samples, table["identity"]
