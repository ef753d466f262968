"""A stored model or gallery, with the names and samples that are typed for it."""

import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

from sameid.core.errors import SameIdError, UnusableSamples
from sameid.features.front_end import front_end_depth
from sameid.io.files import PathLike
from sameid.io.storage import stored_digest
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
    return len({stored_digest([x.front_end, x.scorer, x.cohort]) for x in (first, second)}) == 1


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
    import polars as pl  # a fifth of the time that verifying a file takes

    from sameid.io.embeddings import read_embeddings

    vectors, reasons = read_embeddings(embeddings).find(pl.Series(names))
    if reasons:
        raise UnusableSamples(reasons)
    return list(vectors)


def check_kind(gallery: Gallery, embeddings: object) -> None:
    """Refuse embeddings for a model of files, and files for a model of vectors."""
    reads_files = bool(front_end_depth(gallery.front_end))
    if reads_files != (not embeddings):
        wanted = "reads files, so leave out" if reads_files else "scores vectors; give them with"
        raise SameIdError(f"this model {wanted} --embeddings")
