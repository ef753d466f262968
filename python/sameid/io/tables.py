"""Tables with a header, as people and spreadsheets save them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.cells import FORMULA, split_cells, split_line
from sameid.io.cells import LINE as LINE
from sameid.io.files import PathLike, writing
from sameid.io.text import read_text

SEPARATORS = "\t;|,"
TITLE_LINES = 50
"""How far down a file its header is looked for."""
_MOST_CELLS = 10**9  # of a Parquet file, which can be tiny and yet fill any memory


def column_name(heading: str) -> str:
    """A heading in the form that the code uses: ``" Left Eye X"`` is ``left_eye_x``."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def read_table(path: PathLike, required: Collection[str]) -> pl.DataFrame:
    """Every column as stripped text, and ``LINE``. Empty cells are ``""``; empty rows are dropped.

    The header is the first line that has all ``required`` names, under any usual separator.
    """
    text = read_text(path)
    skipped, separator = _find_header(text.split("\n", TITLE_LINES)[:TITLE_LINES], required, path)
    header, _, body = text.split("\n", skipped)[-1].partition("\n")
    names = [column_name(heading) for heading in split_line(header, separator)]
    cells = split_cells(body.encode(), separator, len(names), skipped + 2, path)
    table = name_columns(cells, names, f"{path}, line {skipped + 1}")
    return table.with_columns(pl.col(pl.String).fill_null(""), pl.col(LINE).cast(pl.Int64))


def name_columns(cells: pl.DataFrame, names: Sequence[str], place: str) -> pl.DataFrame:
    """Give ``split_cells``' columns these names, dropping those that have none."""
    for name, count in Counter([*names, LINE]).items():
        if name and count > 1:
            raise SameIdError(f"{place}: two columns are named {name!r}")
    named = [cells.to_series(number).alias(name) for number, name in enumerate(names) if name]
    return pl.DataFrame([*named, cells[LINE]])


def _find_header(lines: list[str], required: Collection[str], path: PathLike) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    best: list[str] = []
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            names = [column_name(cell) for cell in split_line(line, separator)]
            if set(required) <= set(names):
                return number, separator
            if len(set(required) & set(names)) > len(set(required) & set(best)):
                best = names
    missing = [name for name in required if name not in best]
    raise SameIdError(
        f"{path} has no column {' or '.join(map(repr, missing))}; "
        f"its header must name {', '.join(required)}"
    )


def is_parquet(path: PathLike) -> bool:
    """By its name."""
    return Path(path).suffix.lower() in (".parquet", ".pq")


def read_parquet(path: PathLike) -> pl.DataFrame:
    """With the file's own names and types."""
    try:
        with Path(path).open("rb") as stream:
            table = pl.scan_parquet(stream)
            if table.select(pl.len()).collect().item() * len(table.collect_schema()) > _MOST_CELLS:
                raise SameIdError(f"{path} has more cells than the limit of {_MOST_CELLS:,}")
            return table.collect()
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or error
        raise SameIdError(f"cannot read {path}: {reason}") from None


def write_table(table: pl.DataFrame, path: PathLike, *, overwrite: bool) -> None:
    """Write Parquet if the name says so, and else CSV, a block of rows at a time.

    In CSV, no text is a formula to a spreadsheet. ``read_table`` undoes that.
    """
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    with writing(path, overwrite=overwrite) as partial, partial.open("wb") as stream:
        if is_parquet(path):
            try:
                table.lazy().with_columns(text).sink_parquet(stream)
            except pl.exceptions.ComputeError as error:  # how it reports a full disk
                raise OSError(str(error)) from None
        else:
            guarded = text.str.replace(f"^({FORMULA})", "'${1}").replace("", None)
            names = {name: re.sub(f"^(?={FORMULA})", "'", name) for name in table.columns}
            table.lazy().with_columns(guarded).rename(names).sink_csv(stream)
