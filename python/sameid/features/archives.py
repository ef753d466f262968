"""Files inside a zip, named as if it were a folder: ``photos.zip/ada/1.jpg``."""

import io
import os
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import IO

from sameid.core.errors import SameIdError

LARGEST_MEMBER = 2**30
"""In bytes, unpacked."""

_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError


def split_archive(path: Path) -> tuple[Path, str] | None:
    """The zip that a path leads into and the rest of the path, or None for an ordinary one."""
    for place in (path, *path.parents) if ".zip" in str(path).lower() else ():
        if place.suffix.lower() == ".zip" and place.is_file():
            return place, "/".join(path.parts[len(place.parts) :])
    return None


def members(archive: Path) -> list[str]:
    """The names of a zip's files."""
    return [name for name in _opened(archive).namelist() if not name.endswith("/")]


def open_file(path: Path) -> IO[bytes]:
    """An ordinary file or a zip's member, to read. Nothing is unpacked to disk."""
    inside = split_archive(path)
    if inside is None or not inside[1]:
        if path.exists() and not path.is_file():
            raise SameIdError("it is not a file")
        return path.open("rb")
    archive, name = _opened(inside[0]), inside[1]
    try:
        if (size := archive.getinfo(name).file_size) <= LARGEST_MEMBER:
            with archive.open(name) as member:
                return io.BytesIO(member.read(size + 1))
    except KeyError:
        raise SameIdError("the zip has no such file") from None
    except _DAMAGE as error:
        raise SameIdError(f"cannot unpack it: {error}") from None
    raise SameIdError(f"it unpacks to {size:,} bytes; the limit is {LARGEST_MEMBER:,}")


def _opened(archive: Path) -> zipfile.ZipFile:
    status = archive.stat()
    # A forked process would share the position in the file, so each opens its own.
    return _open(archive.absolute(), (status.st_mtime_ns, status.st_size, os.getpid()))


@lru_cache(4)
def _open(archive: Path, version: object) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(archive)
    except (*_DAMAGE, OSError) as error:
        raise SameIdError(f"{archive} is not a whole zip file: {error}") from None
