"""From the rows that enrol and probe to a table of scored trials."""

from typing import Any

import numpy as np
import polars as pl

from sameid.io.protocol import NAME, Protocol
from sameid.scoring.gallery import Gallery

_FRONT = "model", "probe", "identity", "target", "score"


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
    taken = {*_FRONT, "llr", "same_session", *([] if listed is None else listed.columns)}
    metadata = [pl.col(x).alias(f"probe_{x}" if x in taken else x) for x in protocol.metadata]
    left = sides.select(pl.col(NAME).alias("probe"), "identity", *metadata).cast(pl.Categorical)
    right = models.select(model="identity", template=NAME).cast(pl.Categorical)
    right = right if "template" in enrolled.columns else right.drop("template")
    if listed is None:
        table = left.join(right, how="cross", maintain_order="left_right")
        scores = np.ravel(gallery.score(probes, joined), "F")
    else:  # a trial whose sample could not be used is left out
        for side, rows in ("model", models), ("probe", sides):
            places = rows.select(pl.col(NAME).alias(side)).with_row_index(f"#{side}")
            listed = listed.join(places, side, maintain_order="left")
        at, against = listed["#model"].to_numpy(), listed["#probe"].to_numpy()
        more = listed.drop("group", "model", "probe", "#model", "#probe")
        table = left[against].hstack(right[at]).hstack(more.get_columns())
        scores = gallery.score_pairs(probes, at, against, joined)
    table = table.with_columns(target=pl.col("model") == pl.col("identity"), score=scores)
    front = [*_FRONT]
    if "session" in protocol.metadata:
        sittings = enrolled.filter(pl.col("session") != "").select("identity", "session")
        sitting = pl.struct(pl.col("identity", "session").cast(pl.String))
        table = table.with_columns(
            same_session=pl.col("target") & sitting.is_in(sittings.to_struct().implode())
        )
        front.append("same_session")
    return table.select(*front, pl.exclude(front))
