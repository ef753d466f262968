"""Calibration and fusion of tables of trials."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, warn
from sameid.evaluation.trials import align, describe, is_named, probes_of, trial_key
from sameid.io.cells import to_numbers
from sameid.scoring.fusion import Fusion, compound_llrs
from sameid.scoring.labels import both_kinds
from sameid.scoring.rules import Rule

_FEW_TARGETS = 30


class Combiner:
    """Learns from the labelled trials of one or more systems to give log-likelihood ratios.

    ``quality`` names numeric columns that the calibration may depend on. ``rule`` takes the place
    of logistic regression.
    """

    def __init__(
        self,
        tables: Mapping[str, pl.DataFrame],
        quality: Sequence[str] = (),
        prior: float = 0.5,
        rule: Rule | None = None,
    ) -> None:
        self.names = list(tables)
        trials, scores = _side_by_side(tables)
        labels, used = trials["target"].to_numpy(), np.ones(len(trials), bool)
        if "same_session" in trials.columns:
            apart = ~trials["same_session"].fill_null(False).to_numpy()
            if all(both_kinds(labels[apart & ~np.isnan(column)]) for column in scores.T):
                used = apart
            else:
                warn(
                    "too few dev trials cross sessions, so calibration uses those within one "
                    "too: expect more errors in a new session"
                )
        if (count := labels[used].sum()) < _FEW_TARGETS:
            warn(f"calibration rests on only {count} same-person trials")
        self._typical = {
            name: typical
            for name in quality
            if name in trials.columns and (typical := _numbers(trials, name).median()) is not None
        }
        measures = self._quality(trials.filter(used))
        self._fusion = Fusion(scores[used], labels[used], measures, prior, rule)

    def apply(self, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        """Every trial that any of the systems scored, with its ``llr`` and no ``score``."""
        trials, scores = _side_by_side(tables)
        given = np.full((len(trials), len(self.names)), np.nan)
        given[:, [self.names.index(name) for name in tables]] = scores
        for name, missing in zip(self.names, np.isnan(given).T, strict=True):
            if missing.any():
                warn(
                    f"{name} lacks {missing.sum():,} of {len(trials):,} trials, such as "
                    f"{describe(trials, int(missing.argmax()))}; they rest on the other systems"
                )
        return trials.with_columns(llr=self._fusion.transform(given, self._quality(trials)))

    def describe(self) -> dict[str, Any]:
        """The offset and each system's weight, for a trial that all of them scored; or the rule."""
        calibration = self._fusion.calibration(tuple(range(len(self.names))))
        if calibration is None:
            return {}
        if isinstance(calibration, Rule):
            return {
                "rule": calibration.kind,
                "confidence": calibration.confidence,
                "quality": [*self._typical],
            }
        weights = dict(zip(self.names, calibration.coef_.tolist(), strict=True))
        return {"offset": calibration.intercept_, "weights": weights, "quality": [*self._typical]}

    def _quality(self, trials: pl.DataFrame) -> Array | None:
        """The quality measures ``(N, Q)``. An empty cell counts as the training median."""
        columns = [_numbers(trials, name).fill_null(x) for name, x in self._typical.items()]
        return np.column_stack(columns) if columns else None


def compound(trials: pl.DataFrame, p_known: float) -> pl.DataFrame:
    """Replace ``llr`` by compound ratios. Every probe must have met every model once."""
    if not is_named(trials):
        raise SameIdError("compound ratios need trials that name their model and probe")
    rows, columns = (s.rank("dense").to_numpy() - 1 for s in (trials["model"], probes_of(trials)))
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    if shape[0] * shape[1] != len(trials) or trials.n_unique(trial_key([trials])) != len(trials):
        raise SameIdError(
            f"compound ratios need each probe against each model, once: {shape[0]:,} models and "
            f"{shape[1]:,} probes, but {len(trials):,} trials"
        )
    matrix = np.full(shape, np.nan)
    matrix[rows, columns] = trials["llr"]
    return trials.with_columns(llr=compound_llrs(matrix, p_known)[rows, columns])


def _side_by_side(tables: Mapping[str, pl.DataFrame]) -> tuple[pl.DataFrame, Array]:
    if len(tables) > 1:
        return align(tables)
    (table,) = tables.values()
    return table.drop("score", "llr", strict=False), table.select("score").to_numpy()


def _numbers(trials: pl.DataFrame, name: str) -> pl.Series:
    if name not in trials.columns:
        raise SameIdError(f"calibration learnt from the column {name!r}, which these trials lack")
    text = trials[name].cast(pl.String).fill_null("")
    numbers = to_numbers(text)
    wrong = (text != "") & ~numbers.is_finite().fill_null(False)
    if wrong.any():
        raise SameIdError(
            f"the quality measure {name!r} holds {text.filter(wrong)[0]!r}, no number"
        )
    return numbers
