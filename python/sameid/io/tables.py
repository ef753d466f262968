"""Tables with a header, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.files import PathLike, writing

LINE = "#line"
"""The added column that holds each row's line number, from 1."""

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
# A spreadsheet would run text that starts so; an apostrophe in front keeps it text.
_FORMULA = r"'*[=+\-@\t\r]"


def column_name(heading: str) -> str:
    """A heading in the form that the code uses: ``" Left Eye X"`` is ``left_eye_x``."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, with plain line ends."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SameIdError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SameIdError(
            f"{path} is not UTF-8 text (byte {error.start}); save it as 'CSV UTF-8'"
        ) from None


def read_table(path: PathLike, required: Collection[str]) -> pl.DataFrame:
    """Every column as stripped text, and ``LINE``. Empty cells are ``""``; empty rows are dropped.

    The header is the first line that has all ``required`` names, under any usual separator.
    """
    text = read_text(path)
    skipped, separator = _find_header(text.split("\n", _TITLE_LINES)[:_TITLE_LINES], required, path)
    reader = csv.reader(
        io.StringIO(text.split("\n", skipped)[-1]),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    rows, lines = [], []
    try:
        names = [column_name(heading) for heading in next(reader)]
        for cells in reader:
            line = skipped + reader.line_num
            if any(cell.strip() for cell in cells[len(names) :]):
                raise SameIdError(
                    f"{path}, line {line}: {len(cells)} cells under {len(names)} headings; "
                    f"put a cell that holds {separator!r} in double quotes"
                )
            if any(cell.strip() for cell in cells):
                rows.append((cells + [""] * len(names))[: len(names)])
                lines.append(line)
    except csv.Error as error:
        raise SameIdError(f"{path}, line {skipped + reader.line_num}: {error}") from None
    for name in names:
        if name and names.count(name) > 1:
            raise SameIdError(f"{path}, line {skipped + 1}: two columns are named {name!r}")
    columns = {name: [row[i] for row in rows] for i, name in enumerate(names) if name}
    table = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    cleaned = pl.all().str.strip_chars().str.replace(f"^'({_FORMULA})", "${1}")
    return table.select(cleaned).with_columns(pl.Series(LINE, lines, pl.Int64))


def _find_header(lines: list[str], required: Collection[str], path: PathLike) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    best: list[str] = []
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            names = [column_name(cell.strip().strip('"')) for cell in line.split(separator)]
            if set(required) <= set(names):
                return number, separator
            if len(set(required) & set(names)) > len(set(required) & set(best)):
                best = names
    missing = [name for name in required if name not in best]
    raise SameIdError(
        f"{path} has no column {' or '.join(map(repr, missing))}; "
        f"its header must name {', '.join(required)}"
    )


def write_table(table: pl.DataFrame, path: PathLike, *, overwrite: bool) -> None:
    """Write CSV in which no text is a formula to a spreadsheet. ``read_table`` undoes that."""
    guarded = table.with_columns(pl.col(pl.String).str.replace(f"^({_FORMULA})", "'${1}"))
    with writing(path, overwrite=overwrite) as partial:
        guarded.write_csv(partial)
