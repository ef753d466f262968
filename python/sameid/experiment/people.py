"""From what is named on the command line to a stored model's gallery and its samples."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from sameid.core.errors import SameIdError, UnusableSamples
from sameid.experiment.corpus import items_of, training_protocol
from sameid.features.front_end import FrontEnd
from sameid.io.embeddings import read_embeddings
from sameid.io.files import PathLike
from sameid.io.kaldi_data import is_kaldi_data
from sameid.io.media import is_folder, kind_of_file, list_media
from sameid.io.protocol import Protocol, read_protocol
from sameid.io.storage import fingerprint
from sameid.io.tables import LINE, read_table
from sameid.models.system import System
from sameid.scoring.gallery import Gallery
from sameid.scoring.scorer import Scorer


def as_system(model: Any, path: PathLike) -> System | Gallery:
    """What a file held, if it can compare samples; a lone scorer as a system."""
    if isinstance(model, Scorer):
        return System(model)
    if isinstance(model, dict):
        raise SameIdError(
            f"{path} holds several models ({', '.join(map(str, model))}); save one by itself"
        )
    if not isinstance(model, System | Gallery):
        raise SameIdError(f"{path} holds a {type(model).__name__}, which cannot compare samples")
    return model


def gallery_of(model: Any, path: PathLike) -> Gallery:
    """A stored gallery, or an empty one of a stored system."""
    system = as_system(model, path)
    return system if isinstance(system, Gallery) else system.gallery()


def as_gallery(thing: Any, path: PathLike) -> Gallery:
    """What a file held, if that is a gallery."""
    if not isinstance(thing, Gallery):
        raise SameIdError(
            f"{path} holds a {type(thing).__name__}, and no gallery; make one with"
            f" sameid enroll GALLERY FILES --model {path}"
        )
    return thing


def score_alike(first: Gallery, second: Gallery) -> bool:
    """Whether two galleries have the same model."""
    return len({fingerprint([x.front_end, x.scorer, x.cohort]) for x in (first, second)}) == 1


def identity_in(gallery: Gallery, name: str) -> Hashable:
    """A typed name as the gallery has it: as an integer, or with either encoding of an accent."""
    forms: list[Hashable] = [unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
    if name.isdecimal() and str(int(name)) == name:
        forms.append(int(name))
    return next((form for form in forms if form in gallery), forms[0])


def named_samples(gallery: Gallery, names: Sequence[str], embeddings: PathLike | None) -> list[Any]:
    """The files, or else the vectors that have these keys."""
    check_kind(gallery, embeddings)
    if embeddings is None:
        return list(names)
    vectors, reasons = read_embeddings(embeddings).find(pl.Series(names))
    if reasons:
        raise UnusableSamples(reasons)
    return list(vectors)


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
        lines = given.filter(pl.col(column).str.to_lowercase().str.starts_with(wanted))[LINE]
        if not len(lines):
            raise SameIdError(f"{path} has no row with the {column} {wanted}")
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


def check_kind(gallery: Gallery, embeddings: object) -> None:
    """Refuse embeddings for a model of files, and files for a model of vectors."""
    reads_files = any(isinstance(step, FrontEnd) for step in gallery.front_end[:1])
    if reads_files != (not embeddings):
        wanted = "reads files, so leave out" if reads_files else "scores vectors; give them with"
        raise SameIdError(f"this model {wanted} --embeddings")
