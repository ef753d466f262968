"""Protocols whose samples have a class or a password in one of their columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io.protocol import Protocol
from sameid.io.tables import LINE

_MISSING = "", "na", "n/a", "nan", "null"
_DEALT = "train", "dev", "train", "eval"


def with_classes(protocol: Protocol, name: str, skip_missing: bool) -> Protocol:
    """With this column as its ``label``. A list without dev or eval is split by person."""
    column = protocol.column(name, "--predict")
    protocol = replace(_spelt_alike(protocol, column), label=column)
    missing = pl.col(column).str.to_lowercase().is_in(_MISSING)
    if count := len(lines := protocol.table.filter(missing)[LINE]):
        fault = f"{protocol.source}, line {lines[0]}: there is no {column}"
        fault += f" (nor on {count - 1} more)" * (count > 1)
        if not skip_missing or count == len(protocol.table):
            raise SameIdError(f"{fault}; fill it in, or pass --skip-missing to leave such rows out")
        warn(f"{fault}, so the sample is left out")
    protocol = protocol.where(~missing)
    key = [protocol.sample_names, "identity", "group", column]  # roles and templates mean nothing
    table = protocol.table.unique(key, keep="first", maintain_order=True)
    if not protocol.tested:
        table = _split_by_person(table, column)
    table = table.with_columns(role=pl.lit("")).drop("template", strict=False)
    return replace(protocol, table=table)


def with_passwords(protocol: Protocol, name: str) -> Protocol:
    """With a model for each password of each person, and this column as its ``password``."""
    column = protocol.column(name, "--password")
    protocol = _spelt_alike(protocol, column)
    if len(wrong := protocol.table.filter(pl.col("group") != "train", pl.col(column) == "")):
        raise SameIdError(
            f"{protocol.source}, line {wrong[LINE][0]}: there is no {column}; every tested sample"
            " needs its password"
        )
    if protocol.trials is not None or "template" in protocol.table.columns:
        raise SameIdError("--password makes its own templates and trials; leave the protocol's out")
    template = pl.when(role="enroll").then(pl.format("{}: {}", "identity", column))
    table = protocol.table.with_columns(template=template.otherwise(pl.lit("")))
    return replace(protocol, table=table, password=column)


def _spelt_alike(protocol: Protocol, column: str) -> Protocol:
    """Values that differ only in letter case, width or a final stop take the commonest spelling."""
    plain = pl.col(column).str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    usual = pl.col(column).mode(maintain_order=True).first().over(plain)
    return replace(protocol, table=protocol.table.with_columns(usual))


def _split_by_person(table: pl.DataFrame, column: str) -> pl.DataFrame:
    """Half the people of each class train, and a quarter each go to dev and eval."""
    people = table.group_by("identity").agg(pl.col(column).min()).sort("identity")
    people = people[np.random.default_rng(0).permutation(len(people))]
    turn = pl.int_range(pl.len()).over(column) % len(_DEALT)
    groups = people.select("identity", group=turn.replace_strict(dict(enumerate(_DEALT))))
    return table.update(groups, on="identity")
