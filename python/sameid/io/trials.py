"""Lists of trials, with or without labels."""

import polars as pl

from sameid.core.errors import SameIdError
from sameid.evaluation.trials import is_named
from sameid.io.cells import LINE, to_labels
from sameid.io.files import PathLike
from sameid.io.listing import read_listing


def read_trials(
    path: PathLike, columns: str | None = None, *, option: str = "--columns"
) -> pl.DataFrame:
    """``model``, ``probe``, ``LINE``, a Boolean ``target`` if given, and any metadata as text.

    Kaldi's, VoxCeleb's and NIST's lists and CSV files are recognised. ``columns``, such as
    ``"target,model,probe"``, settles what is not; messages call it ``option``.
    """
    table = read_listing(path, scored=False, columns=columns, option=option)
    if not is_named(table):
        raise SameIdError(f"{option} must name a model and a probe column for {path}")
    return with_labels(table.drop("score", "llr", strict=False), path)


def with_labels(table: pl.DataFrame, path: PathLike) -> pl.DataFrame:
    """Check the names in a listing, and make its labels Boolean."""
    if table.is_empty():
        raise SameIdError(f"{path} has no trials")
    for name in {"model", "probe", "identity"}.intersection(table.columns):
        refuse_rows(table, table[name].is_null(), name, path, "every trial needs one")
    if "target" in table.columns:
        labels = to_labels(table["target"])
        refuse_rows(table, labels.is_null(), "target", path, "use target and nontarget, or 1 and 0")
        if (table["target"] == "0").any():
            unsure = table["target"] == "-1"
            refuse_rows(table, unsure, "target", path, "other lines use 0 for a non-target")
        table = table.with_columns(target=labels)
    elif {"model", "identity"} <= set(table.columns):
        people = pl.col("model", "identity")
        if any(table.select((people.str.len_bytes() > people.str.len_chars()).any()).row(0)):
            table = table.with_columns(people.str.normalize())  # an accent has two encodings
        table = table.with_columns(target=pl.col("model") == pl.col("identity"))
    if "same_session" in table.columns:
        table = table.with_columns(same_session=to_labels(table["same_session"]))
    return table


def refuse_rows(
    table: pl.DataFrame, wrong: pl.Series, column: str, path: PathLike, advice: str
) -> None:
    """If any row is ``wrong``, refuse the file, naming the first such line and its cell."""
    if count := wrong.sum():
        first = table.filter(wrong).bottom_k(1, by=LINE).row(0, named=True)
        what = "label" if column == "target" else column
        cell = "missing" if first[column] is None else repr(first[column][:60])
        more = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise SameIdError(f"{path}, line {first[LINE]}: the {what} is {cell}{more}; {advice}")
