"""Score files: sameid's CSV, Kaldi's, VoxSRC's, NIST's and Bob's, and similarity matrices."""

from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.evaluation.trials import count_repeats, describe, distinct, is_named, trial_key
from sameid.io.cells import LINE, to_numbers
from sameid.io.files import PathLike, writing
from sameid.io.listing import read_listing
from sameid.io.tables import is_parquet, write_table
from sameid.io.trials import read_trials, refuse_rows, with_labels

_ORDER = "model", "probe", "identity", "target", "score", "llr"
_FAILED = r"(?i)^(|-|na|n/a|#n/a|null|none)$"
_SKIP = "pass --skip-missing to leave such trials out"


def read_scores(
    path: PathLike,
    key: PathLike | None = None,
    *,
    columns: str | None = None,
    key_columns: str | None = None,
    distances: bool = False,
    skip_missing: bool = False,
) -> pl.DataFrame:
    """``score``, and what the files give of ``model``, ``probe``, ``identity``, ``target``,
    ``llr`` and metadata.

    A ``key`` is a labelled list of trials: the result has its rows, joined by name. ``columns``
    and ``key_columns``, such as ``"model,probe,score"``, settle a layout that is not recognised.
    ``distances`` are negated. With ``skip_missing``, trials that have no score are left out with a
    warning, not refused.
    """
    table = read_listing(path, scored=True, columns=columns)
    if "score" not in table.columns:
        raise SameIdError(f"--columns must name a score column for {path}")
    if "probe_attack_type" in table.columns:
        if attacks := table["probe_attack_type"].count():
            warn(f"{path}: {attacks:,} presentation attacks are left out")
        table = table.filter(pl.col("probe_attack_type").is_null()).drop("probe_attack_type")
    table = _with_numbers(with_labels(table, path), path, skip_missing).drop(LINE)
    if distances:
        table = table.with_columns(-pl.col("score"))
    if key is not None:
        trials = read_trials(key, key_columns, option="--key-columns")
        if "target" not in trials.columns:
            raise SameIdError(f"{key} has no labels, so it cannot serve as the key")
        names = trial_key([table, trials])
        table = table.drop(set(trials.columns) - set(names), strict=False)
        in_step = is_named(table) and table.select(names).equals(trials.select(names))
        if in_step and not count_repeats(table, names):
            return trials.drop(LINE).hstack(table.drop(names))
        table = _join(table, trials, path, key, skip_missing)
    if is_named(table) and (repeats := count_repeats(table, trial_key([table]))):
        warn(f"{key or path}: {repeats:,} lines repeat the names of another; all are counted")
    return table


def _with_numbers(table: pl.DataFrame, path: PathLike, skip_missing: bool) -> pl.DataFrame:
    for name in [name for name in ("score", "llr") if name in table.columns]:
        numbers = to_numbers(table[name])
        failed = ~numbers.is_finite().fill_null(False)
        if count := failed.sum():
            unread = numbers.is_null() & ~table[name].fill_null("").str.contains(_FAILED)
            advice = "write numbers like -1234.5, with one kind of decimal mark"
            refuse_rows(table, unread, name, path, advice)
            if not skip_missing:
                refuse_rows(table, failed, name, path, _SKIP)
            warn(f"{path}: {count:,} of {len(table):,} trials have no {name}, and are left out")
            table, numbers = table.filter(~failed), numbers.filter(~failed)
        table = table.with_columns(numbers.alias(name))
    return table


def _join(
    scores: pl.DataFrame, trials: pl.DataFrame, path: PathLike, key: PathLike, skip_missing: bool
) -> pl.DataFrame:
    names = trial_key([scores, trials])
    scores = distinct(scores, names, "score", str(path))
    distinct(trials, names, "target", str(key))
    joined = trials.join(scores, names, how="left", maintain_order="left")
    missing = joined.filter(pl.col("score").is_null())
    if len(missing) == len(joined):
        example = f": it has {describe(scores)}" if len(scores) else ""
        raise SameIdError(
            f"no trial of {key}, such as {describe(trials)}, is in {path}{example}. "
            "The names must be the same; if model and probe are swapped, say so with --columns"
        )
    if len(missing):
        problem = (
            f"{path} has no score for {len(missing):,} of the {len(trials):,} trials of {key}, "
            f"first {describe(missing)} (line {missing[LINE][0]})"
        )
        if not skip_missing:
            raise SameIdError(f"{problem}; {_SKIP}")
        warn(f"{problem}; they are left out")
    joined = joined.drop(LINE).drop_nulls("score")
    if unused := len(scores) - len(joined) + count_repeats(joined, names):
        warn(f"{path}: {unused:,} trials are not in {key}, and are left out")
    return joined


def write_scores(table: pl.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write ``model``, ``probe`` and ``score`` as Kaldi's lines; all columns to CSV or Parquet."""
    if Path(path).suffix.lower() == ".csv" or is_parquet(path):
        first = [name for name in _ORDER if name in table.columns]
        write_table(table.select(*first, pl.exclude(*first, LINE)), path, overwrite=overwrite)
        return
    if Path(path).suffix.lower() in (".gz", ".tgz"):
        raise SameIdError(f"scores are written as plain text; choose another name than {path}")
    for name in "model", "probe":
        if name not in table.columns:
            raise SameIdError(f"these trials have no {name} names; write them to a .csv file")
        text = table[name].cast(pl.String)
        if (spaced := text.str.contains(r"\s|^$")).any():
            raise SameIdError(
                f"the {name} {text.filter(spaced)[0]!r} cannot stand in a list that spaces "
                "separate; write the scores to a .csv file"
            )
    with writing(path, overwrite=overwrite) as partial:
        lines = table.select("model", "probe", "score")
        lines.write_csv(partial, include_header=False, separator=" ", quote_style="never")
