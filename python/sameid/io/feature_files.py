"""The front end for features that another toolkit has computed."""

import os
import re
from collections import Counter
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, as_matrix, check_finite
from sameid.core.errors import SameIdError, UnusableSamples, check_choice, near
from sameid.features.front_end import FrontEnd, as_items, attempt_each, standardise
from sameid.io import kaldi
from sameid.io.arrays import plain_array, read_arrays
from sameid.io.files import PathLike
from sameid.io.htk import is_htk, read_htk
from sameid.io.media import KEYED_ENTRY, file_of, kind_of_file

_PILOT_FILES = 64
_ARRAYS = b"\x93NUMPY", b"PK\x03\x04", b"\x89HDF"
_KALDI_OBJECT = re.compile(rb"\0B|\s*\[")
_KALDI_ARCHIVE = re.compile(rb"[^\s\0]+ (\0B|\s*\[)")


class FeatureFiles(FrontEnd):
    """Files of features to ``(frames, D)`` arrays. Arrays may stand in for files.

    A sample is an HTK file; a NumPy, HDF5 or Kaldi file of one matrix; or one entry of Kaldi's, as
    ``feats.scp:key``, ``feats.ark:key`` or ``feats.ark:offset``. Every frame is kept.

    derivatives
        How many orders of them to append, as ``MFCC`` computes them.
    normalize
        What is removed from each recording: the ``"mean"`` of every feature, their
        ``"mean-variance"``, or ``None``.

    Fitted: ``width_``, the files' D. Files of another are then refused by name.
    """

    def __init__(self, *, derivatives: int = 0, normalize: str | None = None) -> None:
        self.derivatives = derivatives
        self.normalize = normalize

    @staticmethod
    def entries(path: PathLike) -> dict[str, str]:
        """Each key of a Kaldi ark or scp file, with the sample that stands for its matrix."""
        return dict(_entries(Path(path)))

    def fit(self, X: Any, y: object = None) -> Self:
        """Fix ``width_``: the commonest in a sample of the files."""
        self._check_settings()
        items = _as_recordings(X)
        for some in items[:: len(items) // _PILOT_FILES + 1], items:
            widths, failures = attempt_each(lambda x: _frames(x).shape[1], some, "headers")
            if widths:
                self.width_: int = Counter(widths).most_common(1)[0][0]
                return self
        raise UnusableSamples(failures, "found 0 recordings to fit on, and at least 1 is needed")

    def check(self, X: Any) -> dict[int, str]:
        self._check_settings()
        return attempt_each(_check_exists, _as_recordings(X), "headers")[1]

    def extract(self, X: Any) -> tuple[list[Array], dict[int, str]]:
        self._check_settings()
        prepare = partial(self._prepared, getattr(self, "width_", None))
        return attempt_each(prepare, _as_recordings(X), "features")

    def _check_settings(self) -> None:
        check_choice("derivatives", self.derivatives, range(4))
        check_choice("normalize", self.normalize, ["mean", "mean-variance", None])

    def _prepared(self, width: int | None, item: Any) -> Array:
        frames = _frames(item)
        if width not in (None, frames.shape[1]):
            raise SameIdError(
                f"it has {frames.shape[1]} features a frame, and the model {width}; the shape must"
                " be (frames, features), from the front end of the training data"
            )
        if self.derivatives:
            columns = frames.shape[1]
            frames = np.tile(frames.astype(np.float32), self.derivatives + 1)
            native.fill_derivatives(frames, columns)
        if self.normalize is not None:
            standardise(frames := np.array(frames), self.normalize)
        return frames


def holds_features(path: Path) -> bool:
    """Whether a file's first bytes are those of a form that ``FeatureFiles`` reads."""
    if not os.access(path, os.R_OK) or not path.is_file():
        return False
    head = _head(path)
    of_kaldi = _KALDI_OBJECT.match(head) or _KALDI_ARCHIVE.match(head)
    return head.startswith(_ARRAYS) or bool(of_kaldi) or is_htk(path)


def _as_recordings(X: Any) -> list[Any]:
    return [X] if getattr(X, "ndim", 0) == 2 else as_items(X)


def _check_exists(item: Any) -> None:
    if isinstance(item, str | os.PathLike) and not os.path.isfile(file_of(item)):  # noqa: PTH113
        raise SameIdError("there is no such file")


def _frames(item: Any) -> Array:
    """One recording, checked."""
    _check_exists(item)
    try:
        values = _read(os.fsdecode(item)) if isinstance(item, str | os.PathLike) else item
    except OSError as error:
        raise SameIdError(str(error.strerror).lower()) from None
    if isinstance(values, np.ndarray) and not values.size:
        raise SameIdError("there are no frames in it")
    if isinstance(values, np.ndarray) and values.ndim == 1:
        raise SameIdError(
            f"it is one vector of {len(values)}, not (frames, features); embeddings go in one file,"
            " with --embeddings"
        )
    frames = as_matrix(values, "the features")
    check_finite(frames, "the features")
    return frames


def resolved(name: str) -> str:
    """A sample that is named by a key, as the file and offset that hold it; any other as it is."""
    path, keyed = file_of(name), KEYED_ENTRY.fullmatch(name)
    if not keyed or path == Path(name):
        return name
    if path.suffix.lower() == ".ark" and kaldi.split_entry(name)[0] == keyed[1]:
        return name
    if keyed[2] not in (entries := _entries(path)):
        raise SameIdError(f"there is no such key{near(keyed[2], entries)}")
    return entries[keyed[2]]


def _read(name: str) -> Array:
    if (path := file_of(name)) != Path(name):
        return _read_entry(resolved(name))
    if path.suffix.lower() in (".ark", ".scp") or _KALDI_ARCHIVE.match(_head(path)):
        if len(entries := _entries(path)) != 1:
            raise SameIdError(
                f"it holds {len(entries)} matrices; name one as {path.name}:KEY, or list their"
                " people in a Kaldi data directory"
            )
        return _read_entry(*entries.values())
    return _read_file(path)


def _read_entry(entry: str) -> Array:
    """What a line of an scp points to, which may be a whole file of any form."""
    whole = file_of(entry) == Path(entry) and Path(entry).is_file()
    return _read_file(Path(entry)) if whole else kaldi.read_entry(entry)


def _read_file(path: Path) -> Array:
    head = _head(path)
    if head.startswith(_ARRAYS):
        return plain_array(read_arrays(path))
    if is_htk(path):
        return read_htk(path)
    if _KALDI_OBJECT.match(head):
        return kaldi.read_array(path)
    if kind_of_file(path.name) in ("speech", "face"):
        raise SameIdError(
            "this model reads features, not audio or images; compute them as for its training data"
        )
    raise SameIdError("it is cut short, or no file of features from HTK, Kaldi, NumPy or Bob")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _entries(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise SameIdError(f"cannot read {path}: there is no such file")
    status = path.stat()
    return _index(path.absolute(), (status.st_mtime_ns, status.st_size, Path.cwd()))


@lru_cache(64)
def _index(path: Path, version: object) -> dict[str, str]:
    index: dict[str, str] = {}
    listed = kaldi.scp_entries if path.suffix.lower() == ".scp" else kaldi.ark_entries
    for key, entry, *_ in listed(path):
        if index.setdefault(key, entry) != entry:
            raise SameIdError(f"{path}: the key {key!r} stands more than once")
    return index
