"""From the rows that enrol and probe to a table of scored trials."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array, Groups, take
from sameid.core.workplace import spread
from sameid.evaluation.trials import ATTEMPT
from sameid.io.protocol import NAME, Protocol
from sameid.scoring.gallery import Gallery

_FRONT = "model", "probe", "identity", "target", "score"
_BLOCK_SAMPLES = 2**10
_BLOCK_VECTORS = 2**13


def score_group(
    protocol: Protocol, group: str, gallery: Gallery, enrolment: Any, probes: Any
) -> pl.DataFrame:
    """Enrol a group in an empty gallery and score its trials: the listed ones, or else all."""
    enrolled, probed = (protocol.named(group, role) for role in ("enroll", "probe"))
    gallery.add(enrolment, enrolled[NAME])
    joined = probed[NAME] if probed[NAME].is_duplicated().any() else None
    models, sides = (
        rows.unique(NAME, keep="first", maintain_order=True) for rows in (enrolled, probed)
    )
    listed = protocol.listed(group)
    taken = {
        *_FRONT,
        "llr",
        "same_session",
        *[ATTEMPT] * bool(protocol.password),
        *([] if listed is None else listed.columns),
    }
    metadata = [pl.col(x).alias(f"probe_{x}" if x in taken else x) for x in protocol.metadata]
    left = sides.select(pl.col(NAME).alias("probe"), "identity", *metadata).cast(pl.Categorical)
    right = models.select(model="identity", template=NAME).cast(pl.Categorical)
    right = right if "template" in enrolled.columns else right.drop("template")
    if protocol.password is not None:
        left, right = (
            side.with_columns(rows[protocol.password].cast(pl.Categorical).alias(name))
            for side, rows, name in ((left, sides, "#said"), (right, models, "#enrolled"))
        )
    if listed is None:
        table = left.join(right, how="cross", maintain_order="left_right")
        scores = _scores(gallery, probes, joined)
    else:  # a trial whose sample could not be used is left out
        for side, rows in ("model", models), ("probe", sides):
            places = rows.select(pl.col(NAME).alias(side)).with_row_index(f"#{side}")
            listed = listed.join(places, side, maintain_order="left")
        at, against = listed["#model"].to_numpy(), listed["#probe"].to_numpy()
        more = listed.drop("group", "model", "probe", "#model", "#probe")
        table = left[against].hstack(right[at]).hstack(more.get_columns())
        scores = _scores(gallery, probes, joined, (at, against))
    table = table.with_columns(target=pl.col("model") == pl.col("identity"), score=scores)
    front = [*_FRONT]
    if protocol.password is not None:
        table = _with_attempts(table)
        front.append(ATTEMPT)
    if "session" in protocol.metadata:
        sittings = enrolled.filter(pl.col("session") != "").select("identity", "session")
        sitting = pl.struct(pl.col("identity", "session").cast(pl.String))
        table = table.with_columns(
            same_session=pl.col("target") & sitting.is_in(sittings.to_struct().implode())
        )
        front.append("same_session")
    return table.select(*front, pl.exclude(front))


def _with_attempts(table: pl.DataFrame) -> pl.DataFrame:
    """A target must also say the model's password."""
    matches = pl.col("#said") == pl.col("#enrolled")
    kinds = [f"{x}, {y} password" for x in ("impostor", "owner") for y in ("wrong", "right")]
    kind = (2 * pl.col("target") + matches).replace_strict(dict(enumerate(kinds)))
    table = table.with_columns(kind.cast(pl.Categorical).alias(ATTEMPT))
    return table.with_columns(target=pl.col("target") & matches).drop("#said", "#enrolled")


def _scores(
    gallery: Gallery,
    samples: Any,
    joined: pl.Series | None,
    pairs: tuple[Array, Array] | None = None,
) -> Array:
    """Of the (model, probe) ``pairs``, or of all, probe by probe. A block is read at a time."""
    probes = Groups.of(range(len(samples)) if joined is None else joined, len(samples))
    size = _BLOCK_VECTORS if isinstance(samples, np.ndarray) else _BLOCK_SAMPLES
    runs = [(run, rows) for run, rows, _ in probes.batches(size)]
    places: list[Any] = [slice(x.start * len(gallery), x.stop * len(gallery)) for x, _ in runs]
    if pairs is not None:
        order = np.argsort(pairs[1], kind="stable")
        places = np.split(order, np.searchsorted(pairs[1][order], [x.start for x, _ in runs[1:]]))
    jobs = (
        (
            take(samples, rows),
            None if joined is None else probes.codes[rows],
            None if pairs is None else (pairs[0][own], pairs[1][own] - run.start),
        )
        for (run, rows), own in zip(runs, places, strict=True)
    )
    scores = np.empty(len(gallery) * len(probes) if pairs is None else len(pairs[0]), np.float32)
    for own, block in zip(places, spread(partial(_score_block, gallery), jobs), strict=True):
        scores[own] = block
    return scores


def _score_block(gallery: Gallery, job: tuple[Any, Any, Any]) -> Array:
    samples, groups, pairs = job
    if pairs is None:
        return np.ravel(gallery.score(samples, groups), "F")
    return gallery.score_pairs(samples, pairs[0], pairs[1], groups)
