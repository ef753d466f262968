"""Folders and lists of people, as samples to enrol or to calibrate on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from sameid.core.errors import SameIdError, UnusableSamples
from sameid.core.reporting import remark
from sameid.experiment.corpus import items_of, training_protocol
from sameid.experiment.stored import check_kind, named_samples
from sameid.io.embeddings import read_embeddings
from sameid.io.files import PathLike
from sameid.io.kaldi_data import is_kaldi_data
from sameid.io.media import is_folder, kind_of_file, list_media
from sameid.io.protocol import Protocol, read_protocol
from sameid.io.tables import LINE, read_table
from sameid.scoring.gallery import Gallery

_KNOWN = "^(enrol|probe|train|world|dev|eval|$)"  # how groups and roles begin


def samples_of_one(gallery: Gallery, names: Sequence[str], embeddings: PathLike | None) -> Any:
    """``named_samples``, where a folder stands for all the files in it."""
    files = []
    for name in names:
        if embeddings is None and is_folder(Path(name)) and not kind_of_file(name):
            if not (inside := list_media(Path(name))):
                raise SameIdError(f"{name} has no recordings or images")
            files += [str(Path(name, file)) for file in inside]
        else:
            files.append(name)
    return named_samples(gallery, list(dict.fromkeys(files)), embeddings)


def listed_people(data: PathLike, column: str, wanted: str, keyed: bool = False) -> Protocol:
    """A folder of people, or a list. If that has this ``column``: the ``wanted`` rows alone."""
    path = Path(data)
    if kind_of_file(path.name):
        raise SameIdError(
            f"{path} is one sample; say whose with --name, or give a folder of people"
        )
    if is_folder(path) or is_kaldi_data(path):
        return training_protocol(path, keyed)
    if not path.exists():
        raise SameIdError(f"there is no folder or list {path}; one person's samples need --name")
    protocol, given = (
        read_protocol(path, ["path", "identity"]),
        read_table(path, ["path", "identity"]),
    )
    if column in given.columns:
        value = pl.col(column).str.to_lowercase()
        if len(odd := given.filter(~value.str.contains(_KNOWN))):
            raise SameIdError(f"{path}, line {odd[LINE][0]}: {odd[column][0]!r} is no {column}")
        lines = given.filter(value.str.starts_with(wanted))[LINE]
        if not len(lines):
            raise SameIdError(f"{path} has no row with the {column} {wanted}")
        remark(f"{path}: {len(lines)} of {len(given)} rows have the {column} {wanted}")
        protocol = protocol.where(pl.col(LINE).is_in(lines.implode()))
    protocol.check_repeats()
    return replace(protocol, table=protocol.table.unique("path", keep="first", maintain_order=True))


def listed_samples(gallery: Gallery, protocol: Protocol, embeddings: PathLike | None) -> Any:
    """The sample of each of a protocol's rows."""
    check_kind(gallery, embeddings)
    table = protocol.table
    if embeddings is None:
        return items_of(protocol, table["path"], gallery.front_end[0])
    vectors = read_embeddings(embeddings).keyed_by(table["path"], protocol.source)
    found, reasons = vectors.find(table["path"], table[LINE], protocol.source)
    if reasons:
        raise UnusableSamples(reasons)
    return found
