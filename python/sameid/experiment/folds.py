"""Pair lists in folds: what each fold trains on, and accuracy at the other folds' threshold."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.experiment.combine import Combiner
from sameid.experiment.corpus import Corpus
from sameid.io.protocol import Protocol
from sameid.models.statistics import Statistics
from sameid.scoring.rules import Rule

_ENOUGH_OUTSIDERS = 200  # samples, to train one UBM for all folds


def each_fold(protocol: Protocol) -> Iterator[tuple[int, Protocol]]:
    """Each fold as an ordinary protocol, whose train group has none of the fold's people."""
    assert protocol.trials is not None
    table = protocol.table.with_columns(template="path")
    for (fold,), trials in protocol.trials.group_by("fold", maintain_order=True):
        sides = [
            table.filter(pl.col("path").is_in(trials[side].implode()), group="eval").with_columns(
                role=pl.lit(role)
            )
            for side, role in (("model", "enroll"), ("probe", "probe"))
        ]
        train = table.filter(~pl.col("identity").is_in(pl.concat(sides)["identity"].implode()))
        train = train if protocol.cross_trains else train.filter(group="train")
        parts = pl.concat([train.with_columns(group=pl.lit("train")), *sides])
        yield int(fold), replace(protocol, table=parts, trials=trials)


def shares_ubm(protocol: Protocol) -> bool:
    """Whether the people outside all folds are enough to train the UBM once."""
    return not protocol.cross_trains or len(protocol.rows("train")) >= _ENOUGH_OUTSIDERS


def brought_forward(corpus: Corpus, rows: pl.DataFrame) -> tuple[Corpus, Any]:
    """The corpus, which the old one no longer describes, and the samples of these rows.

    Statistics are too large to copy for each fold, so they are swapped to the front in place.
    """
    samples = corpus.samples
    if not isinstance(samples, Statistics):
        return corpus, corpus.samples_of(rows)
    arrays = [x for x in (samples.counts, samples.sums, samples.squares) if x is not None]
    positions = dict(corpus.positions)
    paths = sorted(positions, key=positions.__getitem__)
    for place, path in enumerate(rows["path"]):
        other, displaced = positions[path], paths[place]
        for array in arrays:
            array[[place, other]] = array[[other, place]]
        paths[place], paths[other] = path, displaced
        positions[path], positions[displaced] = place, other
    return replace(corpus, positions=positions), samples[: len(rows)]


def training_note(protocol: Protocol, sizes: list[int], shared_ubm: bool) -> str:
    """Which samples and labels training saw."""
    outsiders = protocol.rows("train")
    outside = f"{len(outsiders):,} samples of {outsiders['identity'].n_unique():,}"
    if not protocol.cross_trains:
        return f"training saw only the background: {outside} people, with their labels"
    return (
        f"each fold trained on all {min(sizes):,} to {max(sizes):,} samples, with their labels, of"
        " the people whom none of its pairs names"
        + f"; the UBM, only on the {outside} people who are in no fold" * shared_ubm
        + ". model.h5 is the first fold's"
    )


def cross_calibrated(tables: Mapping[str, pl.DataFrame], rule: Rule | None = None) -> pl.DataFrame:
    """The trials with ``llr``, each fold's by a calibration or fusion of the other folds."""
    parts = []
    for fold in next(iter(tables.values()))["fold"].unique(maintain_order=True):
        others = {x: t.filter(pl.col("fold") != fold) for x, t in tables.items()}
        combiner = Combiner(others, rule=rule)
        parts.append(combiner.apply({x: t.filter(fold=fold) for x, t in tables.items()}))
    return pl.concat(parts)


def accuracy(trials: pl.DataFrame) -> dict[str, Any]:
    """The mean accuracy of the folds and its standard error, as LFW's View 2 defines them."""
    scores, labels, folds = (trials[name].to_numpy() for name in ("score", "target", "fold"))
    each = []
    for fold in np.unique(folds):
        own = folds == fold
        accepted = scores[own] >= _best_threshold(scores[~own], labels[~own])
        each.append(float(np.mean(accepted == labels[own])))
    error = float(np.std(each, ddof=1) / np.sqrt(len(each)))
    return {"accuracy": float(np.mean(each)), "accuracy_error": error, "fold_accuracies": each}


def _best_threshold(scores: Array, labels: Array) -> float:
    """The one with the fewest errors, midway between two scores."""
    values, places = np.unique(scores.astype(float), return_inverse=True)
    # Raising it past a value rejects that value's targets, and stops accepting its non-targets.
    errors = np.r_[0, np.bincount(places, np.where(labels, 1, -1)).cumsum()]
    return float(np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf][errors.argmin()])
