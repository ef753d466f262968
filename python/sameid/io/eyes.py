"""The eye columns of a protocol."""

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.cells import LINE, to_numbers

EYES = "left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"
_BOB = dict(zip(("leye_x", "leye_y", "reye_x", "reye_y"), EYES, strict=True))


def with_eyes(table: pl.DataFrame, source: object) -> pl.DataFrame:
    """The eye columns, if any, checked, under sameid's names and with decimal points."""
    table = table.rename({x: _BOB[x] for x in table.columns if _BOB.get(x, x) not in table.columns})
    missing = [name for name in EYES if name not in table.columns]
    if len(missing) == len(EYES):
        return table
    if missing:
        raise SameIdError(f"{source} has some eye columns, but not {' or '.join(missing)}")
    given = table.select(pl.any_horizontal(pl.col(EYES) != "")).to_series()
    for name in EYES:
        numbers = to_numbers(table[name].replace("", None))
        if len(wrong := table.filter(given & ~numbers.is_finite().fill_null(False))):
            raise SameIdError(
                f"{source}, line {wrong[LINE][0]}: {name} is {wrong[name][0]!r}; give all four eye"
                " columns as numbers, or leave all four empty"
            )
        table = table.with_columns(numbers.cast(pl.String).fill_null(""))
    return table
