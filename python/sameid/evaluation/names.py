"""The names that go with trials, as numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError

_BLOCK_TRIALS = 2**22


def encode(values: Any, name: str, shape: tuple[int, ...], axis: int) -> tuple[Array, pl.Series]:
    """Int32 codes that broadcast to the scores' ``shape``, and the distinct names as text.

    There is one value for each trial or, for a matrix of scores, for each place along ``axis``.
    """
    try:
        typed = isinstance(values, pl.Series | np.ndarray) and str(values.dtype) != "object"
        series = pl.Series(values if typed else list(values), strict=False)
    except TypeError, ValueError:
        series = None
    wanted = shape[axis] if len(shape) == 2 else shape[0]
    if series is None or series.dtype.is_nested() or series.dtype == pl.Object:
        raise SameIdError(f"{name} must be a flat list of text or integers")
    if len(series) != wanted:
        raise SameIdError(f"scores of the shape {shape} need {wanted} {name}, not {len(series)}")
    if series.has_nulls():
        raise SameIdError(f"{name}: entry {series.is_null().arg_max()} is missing")
    distinct = series.unique()
    numbers = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    codes = np.empty(wanted, np.int32)
    for part in blocks(wanted, max(_BLOCK_TRIALS, 4 * len(distinct))):
        codes[part] = series[part].replace_strict(distinct, numbers)
    return codes[:, None] if len(shape) == 2 and axis == 0 else codes, distinct.cast(pl.String)


@dataclass(frozen=True)
class People:
    """Each trial's enrolled person and probe's person, as indices into the sorted ``names``."""

    models: Array
    identities: Array
    names: pl.Series

    @classmethod
    def of(cls, models: Any, identities: Any, shape: tuple[int, ...]) -> People:
        """Number the people of both sides alike, whatever the order of the trials."""
        sides = [encode(models, "models", shape, 0), encode(identities, "identities", shape, 1)]
        names = pl.concat([distinct for _, distinct in sides]).unique().sort()
        for codes, distinct in sides:
            places = names.search_sorted(distinct).to_numpy()
            for part in blocks(len(codes), _BLOCK_TRIALS):
                codes[part] = places[codes[part]]
        first, second = (np.broadcast_to(codes, shape) for codes, _ in sides)
        return cls(first, second, names)
