"""Similarity matrices: a header of names, then rows of a name and its scores."""

import numpy as np
import polars as pl

from sameid.core.errors import warn
from sameid.io import layouts
from sameid.io.cells import LINE
from sameid.io.files import PathLike
from sameid.io.tables import column_name

_WIDEST_LIST = 5  # cells in a line of trials with no header


def matrix_header(row: list[str], below: list[list[str]]) -> list[str] | None:
    """The corner and the columns' names, if this row heads a matrix."""
    cells = [cell for later in below for cell in later[1:]]
    if len(row) < 2 or sum(map(layouts.is_number, cells)) <= 0.8 * len(cells):
        return None
    first = below[0][0]
    if row[0] == first and len(row) + 1 == len(below[0]) and len(row) > _WIDEST_LIST:
        row = ["", *row]  # written with no corner, as R does
    corner, *names = row
    if len(names) < 2 or not all(names) or layouts.known_headings(names):
        return None
    no_trial = len(row) > _WIDEST_LIST or not any(map(layouts.is_value, row))
    square = first in names and first != corner and no_trial
    return row if square or column_name(corner) in ("", "model", "probe") else None


def unroll(cells: pl.DataFrame, header: list[str], path: PathLike) -> pl.DataFrame:
    """One trial for each cell. Rows are probes, unless the corner says ``model``."""
    down, across = cells["0"], pl.Series(header[1:])
    columns, rows = np.indices((len(across), len(down)), np.uint32).reshape(2, -1)
    if column_name(header[0]) == "model":
        models, by_model, probes, by_probe = down, rows, across, columns
    else:
        models, by_model, probes, by_probe = across, columns, down, rows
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
