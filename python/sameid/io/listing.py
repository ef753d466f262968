"""Any list of trials or scores as named columns of text: with a header, without, or a matrix."""

import io
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io import layouts
from sameid.io.cells import LINE, SPACES, split_cells, split_line
from sameid.io.files import PathLike
from sameid.io.matrices import matrix_header, unroll
from sameid.io.tables import SEPARATORS, TITLE_LINES, is_parquet, name_columns, read_parquet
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
    given = None if columns is None else layouts.from_option(columns, option)
    if is_parquet(path):
        return _from_parquet(path, scored, given, option)
    data = read_bytes(path)
    lines = list(_first_lines(data, path))
    if not lines:
        raise SameIdError(f"{path} is empty")
    separators = [s for s in SEPARATORS if any(s in line.text for line in lines)] + [SPACES]
    readings = [_Reading(path, data, lines, separator, option) for separator in separators]
    for reading in [] if given else readings:
        if (table := reading.with_header(scored)) is not None:
            return table
    for reading in readings:
        if scored and not given and (table := reading.as_matrix()) is not None:
            return table
        if (table := reading.without_header(scored, given)) is not None:
            return table
    shown = lines[min(1, len(lines) - 1)]
    example = "model,probe,score (scores look like -1234.5)" if scored else "model,probe,target"
    advice = f"add a header, or name each, as in {option} {example}"
    raise SameIdError(
        f"{path}: cannot tell the columns of line {shown.number}, {shown.text[:80]!r}; "
        + (f"{option} must name each of them" if given else advice)
    )


def _from_parquet(
    path: PathLike, scored: bool, given: list[str] | None, option: str
) -> pl.DataFrame:
    """As the same table in CSV would be read, with its rows for lines."""
    table = read_parquet(path)
    try:
        cells = table.select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
    except pl.exceptions.PolarsError:
        raise SameIdError(f"{path}: a list of trials holds only text, numbers and labels") from None
    below = [list(row) for row in cells.head(TITLE_LINES).fill_null("").rows()]
    names = given or layouts.from_header(table.columns, below, scored)
    if not names or len(names) != table.width:
        raise SameIdError(f"{path} has the columns {table.columns}; say what each is with {option}")
    return name_columns(cells.with_columns(pl.row_index(LINE) + 1), names, str(path))


def _first_lines(data: bytes, path: PathLike) -> Iterator[_Line]:
    """Enough lines to tell the layout by, without the blank ones."""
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


class _Reading:
    """A file under one separator. Each way to read it gives None if its first lines do not fit."""

    def __init__(
        self, path: PathLike, data: bytes, lines: list[_Line], separator: str, option: str
    ) -> None:
        self.path, self.data, self.separator, self.option = path, data, separator, option
        rows = {line: _trimmed(split_line(line.text, separator)) for line in lines}
        self.rows = {line: row for line, row in rows.items() if row}

    def with_header(self, scored: bool) -> pl.DataFrame | None:
        for line, row, below in self._possible_headers():
            row = row[1:] if self.separator == SPACES and row[0] == "#" else row
            names = layouts.from_header(row, below, scored)
            # Words such as "Test score" are a title, unless the rows below have as many cells.
            if names and (self.separator != SPACES or _usual_width([row, *below]) == len(row)):
                cells = self._cells(len(names), line.end, line.number + 1)
                return name_columns(cells, names, f"{self.path}, line {line.number}")
        return None

    def as_matrix(self) -> pl.DataFrame | None:
        for line, row, below in self._possible_headers():
            if header := matrix_header(row, below[:5]):
                return unroll(
                    self._cells(len(header), line.end, line.number + 1), header, self.path
                )
        return None

    def without_header(self, scored: bool, given: list[str] | None) -> pl.DataFrame | None:
        rows = {line: row for line, row in self.rows.items() if not line.text.startswith("# ")}
        width = _usual_width(list(rows.values()))
        whole = {line: row for line, row in rows.items() if len(row) == width}
        if not whole or (self.separator == "," and all(map(_has_decimal_comma, whole.values()))):
            return None
        # A first row with neither a score nor a label, above one that has some, is a heading.
        heading = None
        if [any(map(layouts.is_value, row)) for row in whole.values()][:2] == [False, True]:
            heading = next(iter(whole))
            del whole[heading]
        choices = [given] if given else layouts.possible(list(whole.values()), scored)
        if not choices or len(choices[0]) != width:
            return None
        if heading and not given and len(layouts.known_headings(rows[heading])) > 1:
            known = " and ".join(layouts.known_headings(rows[heading]))
            raise SameIdError(
                f"{self.path}, line {heading.number}: the header names only {known}; "
                f"say what each column is with {self.option}"
            )
        if heading and given:
            del rows[heading]
        first = self._skip_titles(rows, next(iter(whole)))
        cells = self._cells(width, first.start, first.number)
        names = layouts.choose(choices, cells, str(self.path), self.option)
        return name_columns(cells, names, self.option)

    def _possible_headers(self) -> Iterator[tuple[_Line, list[str], list[list[str]]]]:
        rows = list(self.rows.values())
        for place, line in enumerate(list(self.rows)[:TITLE_LINES]):
            yield line, rows[place], rows[place + 1 :]

    def _cells(self, width: int, start: int, first_line: int) -> pl.DataFrame:
        return split_cells(self.data[start:], self.separator, width, first_line, self.path)

    def _skip_titles(self, rows: dict[_Line, list[str]], whole: _Line) -> _Line:
        """Where the trials start. A damaged trial just above the first whole one is no title."""
        for line, row in rows.items():
            values = sum(map(layouts.is_value, row))
            if line == whole or (line.number == whole.number - 1 and 3 * values >= len(row)):
                break
            warn(f"{self.path}, line {line.number}: {line.text[:60]!r} is taken for a title")
        return line


def _trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the end."""
    return row[: max((place + 1 for place, cell in enumerate(row) if cell), default=0)]


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells in a row; of equals, that of the later row."""
    widths = Counter(len(row) for row in reversed(rows))
    return max(widths, key=widths.__getitem__, default=0)


def _has_decimal_comma(row: list[str]) -> bool:
    """Whether this is ``a b 0,5``, split at its comma."""
    return len(row) == 2 and " " in row[0] and row[1].isdecimal()
