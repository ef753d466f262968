"""Lines of text to cells, and cells to numbers and labels."""

import csv
import io
import re
from itertools import islice

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.files import PathLike

LINE = "#line"
"""The added column that holds each row's line number, from 1."""

SPACES = " "
"""The separator that stands for any run of white space."""

FORMULA = r"'*[=+\-@\t\r]"
"""A spreadsheet would run text that starts so; an apostrophe in front keeps it text."""

_SPELLINGS = {
    True: "1 +1 1.0 1,0 1.00 target tgt tar true yes genuine client same match mated positive",
    False: "0 -1 0.0 0,0 0.00 -1.0 -1,0 -1.00 nontarget non-target non_target imp impostor "
    "imposter false no different nonmatch non-match nonmated non-mated negative",
}
LABELS = {word: label for label, words in _SPELLINGS.items() for word in words.split()}
"""Each usual spelling of a label, in lower case, and whether it means a target."""


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells, as ``split_cells`` would give them."""
    if separator == SPACES:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [re.sub(f"^'(?={FORMULA})", "", cell.strip()) for cell in cells]


def split_cells(
    data: bytes, separator: str, width: int, first_line: int, path: PathLike
) -> pl.DataFrame:
    """UTF-8 lines as the stripped text columns ``"0"``, ``"1"``, ..., and ``LINE``.

    Empty cells are null, and empty rows are dropped. A row of more than ``width`` is refused.
    """
    if width > 50 and width * data.count(b"\n") > 10 * len(data) + 10**7:
        raise SameIdError(f"{path} has {width:,} columns, but most of its lines have far fewer")
    names = [str(number) for number in range(width)]
    if b'"' in data and separator != SPACES:
        table = _split_quoted(data, separator, names, first_line, path)
    else:
        table = _split_plain(data, separator, names, first_line, path)
    if separator != SPACES and any(blank in data for blank in (b" ", b"\t", b"\xa0", b'"')):
        table = table.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    if separator != SPACES and b"'" in data:
        table = table.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "${1}"))
    if table["0"].has_nulls():
        table = table.filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))
    return table


def _split_plain(
    data: bytes, separator: str, names: list[str], first_line: int, path: PathLike
) -> pl.DataFrame:
    def numbered(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_row_index(LINE, first_line).select(*names, LINE)

    if separator != SPACES or b"\t" not in data:
        try:
            table = pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                quote_char=None,
                schema=dict.fromkeys(names, pl.String),
                missing_columns="insert",
                raise_if_empty=False,
            )
        except pl.exceptions.ComputeError, pl.exceptions.SchemaError:
            pass  # some row is too long: what follows is slower, but can tell which
        else:
            if separator != SPACES or not any(column.has_nulls() for column in table):
                return numbered(table)
    if separator != SPACES:
        return _split_quoted(data, separator, names, first_line, path)
    cells = pl.read_lines(data).to_series().str.extract_all(r"\S+")
    if (long := cells.list.len() > len(names)).any():
        row = long.arg_true()[0]
        raise SameIdError(
            f"{path}, line {first_line + row}: {len(cells[row])} cells where the other lines have "
            f"{len(names)}; names with spaces need a CSV file"
        )
    return numbered(cells.list.to_struct(fields=names).struct.unnest())


def _split_quoted(
    data: bytes, separator: str, names: list[str], first_line: int, path: PathLike
) -> pl.DataFrame:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width = len(names)

    def row(cells: list[str]) -> list[str | int]:
        line = first_line - 1 + reader.line_num
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise SameIdError(
                f"{path}, line {line}: {len(cells)} cells under {width} headings; "
                f"put a cell that holds {separator!r} in double quotes"
            )
        return [*cells[:width], *[""] * (width - len(cells)), line]

    schema = pl.Schema({**dict.fromkeys(names, pl.String), LINE: pl.UInt32})
    parts = [pl.DataFrame(schema=schema)]
    try:
        while rows := [row(cells) for cells in islice(reader, 2**18 // width + 1)]:
            parts.append(pl.DataFrame(rows, schema=schema, orient="row"))
    except csv.Error as error:
        raise SameIdError(f"{path}, line {first_line - 1 + reader.line_num}: {error}") from None
    return pl.concat(parts).with_columns(pl.col(pl.String).replace("", None))


def to_numbers(cells: pl.Series) -> pl.Series:
    """Float64, from decimal points or decimal commas. Anything else is null."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    cells = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
    commas = cells.filter(cells.str.contains(",", literal=True))
    # Among plain whole numbers, 1,234 may be a thousand and more; among points, it surely is.
    thousands = len(commas) < cells.count() and commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()
    if not thousands and not cells.str.contains(".", literal=True).any():
        cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def to_labels(cells: pl.Series) -> pl.Series:
    """True for a target and false for a non-target, in any usual spelling. The rest is null."""
    spellings = cells.head(1000).unique().drop_nulls().to_list()
    if len(spellings) <= 4:  # nearly always; comparing with each beats hashing every cell
        masks = [cells == spelling for spelling in spellings]
        labels = [LABELS.get(spelling.lower()) for spelling in spellings]
        if spellings and None not in labels and sum(mask.sum() for mask in masks) == len(cells):
            chosen = [mask for mask, label in zip(masks, labels, strict=True) if label]
            return pl.select(pl.any_horizontal(*chosen, cells.is_null())).to_series()
    return cells.str.to_lowercase().replace_strict(LABELS, default=None, return_dtype=pl.Boolean)
