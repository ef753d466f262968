"""Tables of trials: what identifies one, how tables are joined, and who the people are.

A table has one row for each trial, and some of the columns ``model``, ``probe``, ``identity`` (the
probe's true person), ``target``, ``score`` and ``llr``. Any others are metadata.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError

ATTEMPT = "attempt"
"""The column that says whether the person and the password of a trial are right."""
_KEY = "model", "probe", "template", "identity", "side"
_PREFIXES = r"^([^/\\]*)", r"^([^-]*)", r"^([^_]*)", r"^(.*)[/\\]", r"^(.*)-", r"^(.*)_"


def is_named(table: pl.DataFrame) -> bool:
    """Whether the trials say what was compared, as a bare list of scores and labels does not."""
    return {"model", "probe"} <= set(table.columns)


def trial_key(tables: Iterable[pl.DataFrame]) -> list[str]:
    """The columns that tell trials apart in all these tables."""
    shared = set(_KEY).intersection(*(table.columns for table in tables))
    return [name for name in _KEY if name in shared]


def describe(table: pl.DataFrame, row: int = 0) -> str:
    """One trial, for a message."""
    return " against ".join(repr(table[name][row]) for name in _KEY[:2])


def count_repeats(table: pl.DataFrame, key: list[str]) -> int:
    """The number of rows that repeat an earlier trial."""
    if _all_differ(table.select(key).hash_rows().to_numpy()):  # far cheaper than comparing names
        return 0
    return len(table) - table.n_unique(key)


def _all_differ(hashes: Array) -> bool:
    ordered = np.sort(hashes)
    return not (ordered[1:] == ordered[:-1]).any()


def distinct(table: pl.DataFrame, key: list[str], column: str, name: str) -> pl.DataFrame:
    """One row for each trial. Repeats must agree in ``column``."""
    if not is_named(table):
        raise SameIdError(
            f"{name} does not name its trials, so it cannot be joined to another file"
        )
    if not count_repeats(table, key):
        return table
    table = table.unique([*key, column], keep="first", maintain_order=True)
    clashes = table.filter(pl.len().over(key) > 1)
    if len(clashes):
        raise SameIdError(
            f"{name} has the trial {describe(clashes)} more than once, with different {column}s; "
            "give each trial a name of its own"
        )
    return table


def align(tables: Mapping[str, pl.DataFrame]) -> tuple[pl.DataFrame, Array]:
    """Every trial of any system, and the scores ``(trials, systems)``, NaN where one has none."""
    key = trial_key(tables.values())
    text = pl.col(pl.Categorical, pl.Enum).cast(pl.String)
    parts = [distinct(t.with_columns(text), key, "score", name) for name, t in tables.items()]
    stacked = pl.concat(
        [part.drop("score", "llr", strict=False) for part in parts], how="diagonal_relaxed"
    )
    if all(part.select(key).equals(parts[0].select(key)) for part in parts[1:]):
        rows = np.tile(np.arange(len(parts[0])), len(parts))
    else:
        first = stacked.select(pl.struct(key).is_first_distinct()).to_series()
        numbered = stacked.filter(first).select(key).with_row_index("#row")
        found = stacked.select(key).join(numbered, key, maintain_order="left", nulls_equal=True)
        rows = found["#row"].to_numpy()
    scores = np.full((int(rows.max(initial=0)) + bool(len(rows)), len(parts)), np.nan)
    systems = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    scores[rows, systems] = np.concatenate([part["score"].to_numpy() for part in parts])
    trials = pl.DataFrame([_first_given(column, rows, len(scores)) for column in stacked])
    if "target" in stacked.columns:
        differs = stacked["target"] != trials["target"].gather(rows)
        if differs.any():
            trial = describe(stacked.filter(differs))
            raise SameIdError(f"the systems disagree on whether {trial} is a target trial")
    return trials, scores


def _first_given(column: pl.Series, rows: Array, count: int) -> pl.Series:
    """For each of ``count`` trials, the first of its values that is not null."""
    given = column.is_not_null().arg_true().to_numpy().astype(np.int64)
    places = np.full(count, len(column))
    np.minimum.at(places, rows[given], given)
    return column.extend_constant(None, 1).gather(places)


def probes_of(table: pl.DataFrame) -> pl.Series:
    """What tells the probes apart: the name, with the person and the side where given."""
    names = [name for name in ("probe", "identity", "side") if name in table.columns]
    return table.select(names).hash_rows()


def gallery_probes(table: pl.DataFrame) -> pl.Series | None:
    """The probes, if they meet most models, once each, so that ranks mean something."""
    if not is_named(table):
        return None
    probes = probes_of(table)
    models = table.select(
        name for name in ("model", "template") if name in table.columns
    ).hash_rows()
    # Under a half is enough, for lists that compare only people of one sex.
    full = len(table) >= 0.4 * models.n_unique() * probes.n_unique()
    return probes if full and _all_differ(3 * models.to_numpy() + probes.to_numpy()) else None


def people_of(table: pl.DataFrame) -> tuple[pl.Series, pl.Series, bool]:
    """Each trial's enrolled person and probe's person, and whether those are certain.

    They come from the ``identity`` column, or else from the start of each name (``id10270/...``),
    if that agrees with every label. Failing both, whatever target trials link is one person.
    """
    target = table["target"]
    if "identity" in table.columns:
        # Categories stay, since text takes four times their memory.
        model, identity = table.select("model", "identity").with_columns(
            pl.exclude(pl.Categorical).cast(pl.String)
        )
        same = model == identity  # with passwords, one person has non-target trials too
        if same.equals(target) or (ATTEMPT in table.columns and same.filter(target).all()):
            return model, identity, True
    model, probe = table["model"].cast(pl.String), table["probe"].cast(pl.String)
    for pattern in _PREFIXES:
        for rows in 1000, len(table):  # most patterns fail on the first rows
            first, second = (s.head(rows).str.extract(pattern) for s in (model, probe))
            first, second = first.fill_null(model.head(rows)), second.fill_null(probe.head(rows))
            if not (first == second).equals(target.head(rows)):
                break
        else:
            return first, second, True

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A name on both sides is one sample, unless a non-target trial shows them to be mere numbers.
    if ((model == probe) & ~target).any():
        model, probe = "m" + model, "p" + probe
    nodes = pl.concat([model, probe]).rank("dense").to_numpy().reshape(2, -1)
    links = nodes[:, target.to_numpy()]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(int(nodes.max()) + 1,) * 2)
    people = connected_components(graph, directed=False)[1][nodes]
    return pl.Series(people[0]), pl.Series(people[1]), False
