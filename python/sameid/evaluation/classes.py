"""The accuracy of predicted classes, from a table of ``identity``, ``label`` and ``predicted``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from sameid.evaluation.findings import categories
from sameid.evaluation.intervals import FEWEST_PEOPLE, Interval, Resamples

_RESAMPLES = 1000


def measure_classes(table: pl.DataFrame, label: str, by: Sequence[str] = ()) -> dict[str, Any]:
    """Overall, for each true class under the name ``label``, and for each value of ``by``."""
    table = table.with_columns((pl.col("label") == pl.col("predicted")).alias("#right"))
    columns = {label: "label"} | {name: name for name in by}
    parts = {name: _broken_down(table, column) for name, column in columns.items()}
    return _accuracies(table) | {"by": parts}


def _broken_down(table: pl.DataFrame, column: str) -> dict[str, Any]:
    values, order = categories(table[column], ranges=column != "label")
    parts = table.with_columns(values.alias("#by")).partition_by("#by", as_dict=True)
    return {value: _accuracies(parts[value,]) for value in order}


def _accuracies(table: pl.DataFrame) -> dict[str, Any]:
    each = dict(table.group_by("label").agg(pl.col("#right").mean()).sort("label").iter_rows())
    accuracy = float(table["#right"].to_numpy().mean())
    results: dict[str, Any] = {"samples": len(table), "accuracy": accuracy}
    if len(each) > 1:
        results |= {"balanced_accuracy": float(np.mean([*each.values()])), "per_class": each}
    if interval := _interval(table, accuracy):
        results["intervals"] = {"accuracy": list(interval)}
    return results


def _interval(table: pl.DataFrame, accuracy: float) -> Interval | None:
    """From resamples of the people, since one person's samples are right or wrong together."""
    people = table.group_by("identity").agg(pl.col("#right").sum(), pl.len()).sort("identity")
    if len(people) < FEWEST_PEOPLE:
        return None
    right, samples = people["#right"].to_numpy(), people["len"].to_numpy()
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(people), size=len(people)) for _ in range(_RESAMPLES))
    values = np.array([right[drawn].sum() / samples[drawn].sum() for drawn in draws])
    resamples = Resamples({"accuracy": values}, tuple(people["identity"]), 0, len(people))
    return resamples.of_rate("accuracy", accuracy, len(table))
