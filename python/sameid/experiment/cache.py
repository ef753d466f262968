"""What ``run`` and ``train`` remember: features, statistics, and the state of each training.

An entry is one file, named by the fingerprint of its inputs: raw arrays, a JSON manifest with their
checksums, and the manifest's length and checksum. It appears by a rename, is checked whenever it
is looked up, and holds nothing that is executed.
"""

import json
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from sameid.core import native
from sameid.core.arrays import blocks
from sameid.core.budget import as_bytes
from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.core.scratch import SCRATCH, Scratch, live_folders
from sameid.core.stores import Rows, Stored, kept, raw_bytes
from sameid.core.workplace import CACHE
from sameid.experiment.fingerprint import code_version, fingerprint

_TRAILER = struct.Struct("<Q16s")
_CHECKED_BYTES = 2**20
_STARTED = "started"


def cache_folder() -> Path:
    """``$XDG_CACHE_HOME/sameid``."""
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (home if home.is_absolute() else Path.home() / ".cache") / "sameid"


def cache_limit() -> int:
    """The bytes to which the cache is cut back, before and after each run."""
    return as_bytes(os.environ.get("SAMEID_CACHE_SIZE") or "20G", "SAMEID_CACHE_SIZE")


def cache_size() -> int:
    """The bytes that its entries take."""
    return sum(size for _, size, _ in _entries(cache_folder()))


@contextmanager
def caching(wanted: bool = True) -> Iterator[None]:
    """Use the cache inside the block. What is ``Stored`` there must not be used after it."""
    if not wanted or CACHE.get() is not None:
        yield
        return
    folder, limit = cache_folder(), cache_limit()
    with _writing(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        _trim(folder, limit)
        scratch = Scratch(folder)
        (scratch.folder / _STARTED).touch()
    version = fingerprint([code_version(), Path(native.__file__)])
    try:
        with CACHE.set(FileCache(folder, scratch.folder, version)), SCRATCH.set(scratch):
            yield
    finally:
        scratch.close()
        _trim(folder, limit)


@dataclass(frozen=True)
class FileCache:
    """Entries lie in ``folder``, and are written in ``scratch``. A cluster's workers get a copy."""

    folder: Path
    scratch: Path
    version: str

    def key(self, *inputs: Any) -> str:
        return fingerprint([self.version, inputs])

    def get(self, key: str, *, read: bool = False) -> Any:
        path = self.folder / f"{key}.entry"
        try:
            with path.open("rb") as file:
                os.utime(file.fileno())  # it is in use, and the last to be cleared
                return _decode(_manifest(file, key), file, path, read)
        except FileNotFoundError:
            return None
        except OSError, _Damaged:
            remark(f"the cache entry {path.name} is damaged, and is computed again")
            return None

    def put(self, key: str, value: Any) -> Any:
        path, partial = self.folder / f"{key}.entry", self.scratch / secrets.token_hex(8)
        if not self.scratch.is_dir():
            raise SameIdError(
                f"cannot find this run's folder in the cache {self.folder}. It must stay until the"
                " run ends, and a cluster's workers must see it under that name: point"
                " XDG_CACHE_HOME to shared storage, or pass --no-cache"
            )
        with _writing(self.folder):
            with partial.open("xb") as file:
                described = _encode(value, file, path)
                manifest = json.dumps(described).encode()
                file.write(manifest + _TRAILER.pack(len(manifest), _seal(key, manifest)))
            partial.replace(path)
        return _decode(described, None, path, False)


class _Damaged(Exception):
    """A checksum fails."""


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SameIdError(
            f"cannot write to the cache {folder}: {error.strerror or error}. Make room, point"
            " XDG_CACHE_HOME elsewhere, or pass --no-cache"
        ) from None


def _seal(key: str, manifest: bytes) -> bytes:
    return xxh3_128_digest(key.encode() + manifest)


def _manifest(file: IO[bytes], key: str) -> Any:
    end = file.seek(-_TRAILER.size, os.SEEK_END)
    length, seal = _TRAILER.unpack(file.read())
    file.seek(max(end - length, 0))
    if length > end or _seal(key, manifest := file.read(length)) != seal:
        raise _Damaged
    return json.loads(manifest)


def _encode(value: Any, file: IO[bytes], path: Path) -> Any:
    """JSON values, in which the arrays that go to ``file`` are described."""
    match value:
        case list():
            return [_encode(item, file, path) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), file, path)}
        case dict():
            return {"dict": {key: _encode(item, file, path) for key, item in value.items()}}
        case Rows():
            return {
                "rows": [_encode(np.asarray(value[x]), file, path) for x in blocks(len(value), 256)]
            }
        case np.ndarray() | Stored():
            array = np.asarray(value)
            stored = Stored.written(array, file, path)
            # BLAS's bits depend on the order in memory, so that is restored too.
            form = "stored" if isinstance(value, Stored) else "F" if array.flags.fnc else "C"
            return {"array": [stored.offset, array.shape, array.dtype.str, stored.digest, form]}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, file: IO[bytes] | None, path: Path, read: bool) -> Any:
    """The reverse. Arrays are checked against the ``file``, if it is given."""
    match value:
        case list():
            return [_decode(item, file, path, read) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, file, path, read))
        case {"dict": items}:
            return {key: _decode(item, file, path, read) for key, item in items.items()}
        case {"rows": parts}:
            return Rows(_decode(parts, file, path, read))
        case {"array": [offset, shape, dtype, digest, form]}:
            stored = Stored(str(path), offset, tuple(shape), np.dtype(dtype), digest)
            if file is None:
                return stored
            array = np.empty(shape, dtype) if read else None
            _check(stored, file, array)
            if array is None:
                return stored
            return kept(array) if form == "stored" else np.asarray(array, order=form)
    return value


def _check(stored: Stored, file: IO[bytes], out: Any) -> None:
    """Read an array's bytes, into ``out`` if that is given."""
    checksum = xxh3_128()
    file.seek(stored.offset)
    for part in blocks(stored.nbytes, _CHECKED_BYTES):
        checksum.update(data := file.read(part.stop - part.start))
        if len(data) < part.stop - part.start:
            raise _Damaged
        if out is not None:
            raw_bytes(out)[part] = data
    if checksum.hexdigest() != stored.digest:
        raise _Damaged


def _entries(folder: Path) -> list[tuple[float, int, Path]]:
    """The time of last use, the size and the path of each, from the oldest."""
    found = []
    for path in folder.glob("*.entry"):
        with suppress(FileNotFoundError):  # another run has just cleared it
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def _trim(folder: Path, limit: int) -> None:
    """Remove the least recently used entries, but none that a run under way may have used."""
    starts = [float("inf")]
    for scratch in live_folders(folder):
        with suppress(FileNotFoundError):  # it is only just starting
            starts.append((scratch / _STARTED).stat().st_mtime)
    entries = _entries(folder)
    excess = sum(size for _, size, _ in entries) - limit
    for used, size, path in entries:
        if excess <= 0 or used >= min(starts):
            break
        path.unlink(missing_ok=True)
        excess -= size
