"""Any list of trials or scores as named columns of text: with a header, without, or a matrix."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io import layouts
from sameid.io.cells import LINE, SPACES, split_cells, split_line
from sameid.io.files import PathLike
from sameid.io.tables import SEPARATORS, TITLE_LINES, column_name, name_columns
from sameid.io.text import read_bytes

_WIDEST = 100_000  # columns, of a matrix
_SAMPLE_BYTES = 2**19


class _Line(NamedTuple):
    number: int
    start: int
    end: int
    text: str


def read_listing(
    path: PathLike, *, scored: bool, columns: str | None = None, option: str = "--columns"
) -> pl.DataFrame:
    """Text columns under sameid's names, and ``LINE``. Empty cells are null.

    A file that is ``scored`` must have scores, and any other must name its trials. ``columns``
    says what each column is, and ``option`` is how the user would give that.
    """
    data = read_bytes(path)
    lines = list(_sample(data, path))
    if not lines:
        raise SameIdError(f"{path} is empty")
    separators = [s for s in SEPARATORS if any(s in line.text for line in lines)] + [SPACES]
    split = {s: [(line, split_line(line.text, s)) for line in lines] for s in separators}

    def cells(separator: str, width: int, first: _Line, header: bool) -> pl.DataFrame:
        body = data[first.end if header else first.start :]
        return split_cells(body, separator, width, first.number + header, path)

    for separator, rows in split.items() if columns is None else ():
        for place, (line, row) in enumerate(rows[:TITLE_LINES], 1):
            below = [later for _, later in rows[place:]]
            names = layouts.from_header(row, below, scored)
            # Words such as "Test score" are a title, unless the rows below have as many cells.
            if names and (separator != SPACES or layouts.usual_width([row, *below]) == len(row)):
                table = cells(separator, len(row), line, True)
                return name_columns(table, names, f"{path}, line {line.number}")

    given = layouts.from_option(columns, option) if columns is not None else None
    for separator, rows in split.items():
        rows = [(line, row) for line, row in rows if any(row) and line.text[0] != "#"]
        if not rows:
            continue
        if scored and not given and (found := _matrix_header(rows)):
            line, header = found
            return _unroll(cells(separator, len(header), line, True), header, path)
        width = layouts.usual_width([_trimmed(row) for _, row in rows])
        full = [(line, row[:width]) for line, row in rows if len(_trimmed(row)) == width]
        # A first row with neither a score nor a label, above rows that have one, is a heading.
        if len(full) > 1 and any(map(layouts.is_value, full[1][1])):
            full = full[not any(map(layouts.is_value, full[0][1])) :]
        choices = [given] if given else layouts.possible([row for _, row in full], scored)
        if choices and len(choices[0]) == width and not _is_misread(separator, full):
            first = _first_row(rows, full[0][0], width, path, option, quiet=bool(given))
            table = cells(separator, width, first, False)
            return name_columns(table, layouts.choose(choices, table, str(path), option), option)
    shown = lines[min(1, len(lines) - 1)]
    example = "model,probe,score (scores look like -1234.5)" if scored else "model,probe,target"
    raise SameIdError(
        f"{path}: cannot tell the columns of line {shown.number}, {shown.text[:80]!r}; "
        + (
            f"{option} must name each of them"
            if given
            else f"add a header, or name each, as in {option} {example}"
        )
    )


def _sample(data: bytes, path: PathLike) -> Iterator[_Line]:
    """The first lines that are not blank."""
    start = found = 0
    for number, line in enumerate(io.BytesIO(data), 1):
        if len(line) > 100 * _WIDEST or max(map(line.count, b"\t;|, ")) > 2 * _WIDEST:
            raise SameIdError(f"{path}, line {number}: too long; the limit is {_WIDEST:,} columns")
        if (text := line.decode().rstrip("\n")).strip():
            found += 1
            yield _Line(number, start, start + len(line), text)
        start += len(line)
        if found == 4 * TITLE_LINES or (start > _SAMPLE_BYTES and number > 4):
            return


def _trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    return row[: max((place + 1 for place, cell in enumerate(row) if cell), default=0)]


def _is_misread(separator: str, rows: list[tuple[_Line, list[str]]]) -> bool:
    """Whether the commas of ``a b 0,5`` were taken for separators."""
    return separator == "," and all(
        len(row) == 2 and " " in row[0] and row[1].isdecimal() for _, row in rows
    )


def _first_row(
    rows: list[tuple[_Line, list[str]]],
    full: _Line,
    width: int,
    path: PathLike,
    option: str,
    *,
    quiet: bool,
) -> _Line:
    """Where the trials start. A damaged trial above the first whole one is no title."""
    for line, row in rows:
        values = sum(map(layouts.is_value, row))
        if line == full or (values and line.number == full.number - 1 and len(row) < 3 * values):
            return line
        if not quiet and len(known := layouts.known_headings(row)) > 1 and len(row) == width:
            raise SameIdError(
                f"{path}, line {line.number}: the header names only {' and '.join(known)}; "
                f"say what each column is with {option}"
            )
        if not quiet:
            warn(
                f"{path}, line {line.number}: {line.text[:60]!r} is taken for a title, and skipped"
            )
    return full


def _matrix_header(rows: list[tuple[_Line, list[str]]]) -> tuple[_Line, list[str]] | None:
    """The row that names a matrix's columns: above rows of a name and numbers only."""
    for place, (line, header) in enumerate(rows[: min(TITLE_LINES, len(rows) - 1)]):
        header = _trimmed(header)
        if len(header) < 3 or not all(header[1:]):
            continue
        below = [row for _, row in rows[place + 1 : place + 6]]
        cells = [cell for row in below for cell in row[1:]]
        if sum(map(layouts.is_number, cells)) <= 0.8 * len(cells):
            continue
        if not header[0] or (
            below[0][0] in header[1:] and len(header) > 5 and below[0][0] != header[0]
        ):
            return line, header
        if column_name(header[0]) in ("model", "probe") and len(below[0]) >= len(header):
            return line, header
    return None


def _unroll(cells: pl.DataFrame, header: list[str], path: PathLike) -> pl.DataFrame:
    """One row for each cell. Rows are probes, unless the corner says ``model``."""
    across, down = pl.Series(header[1:]), cells["0"]
    rows, columns = (
        np.tile(np.arange(len(down)), len(across)),
        np.arange(len(across)).repeat(len(down)),
    )
    sides = [(down, rows), (across, columns)]
    (probes, by_probe), (models, by_model) = sides[
        :: -1 if column_name(header[0]) == "model" else 1
    ]
    table = {"model": models.gather(by_model), "probe": _numbered(probes).gather(by_probe)}
    if models.is_duplicated().any():
        table["template"] = _numbered(models).gather(by_model)
    strangers = probes.filter(~probes.is_in(models.implode()).fill_null(False))
    if len(strangers) < len(probes):  # the names are people's
        table["identity"] = probes.gather(by_probe)
        if len(strangers):
            warn(f"{path}: {len(strangers):,} probes, first {strangers[0]!r}, match no model")
    scores = pl.concat(cells.get_columns()[1:-1])
    return pl.DataFrame({**table, "score": scores, LINE: cells[LINE].gather(rows)})


def _numbered(names: pl.Series) -> pl.Series:
    """Names made distinct: the second ``ada`` becomes ``ada#2``."""
    name = pl.col("name")
    turn = name.cum_count().over("name")
    distinct = pl.when(turn > 1).then(pl.format("{}#{}", name, turn)).otherwise(name)
    return names.to_frame("name").select(distinct).to_series()
