"""The bytes of a text file, plain or packed."""

import codecs
import gzip
import io
import tarfile
import zlib
from pathlib import Path
from typing import IO

from sameid.core.errors import SameIdError
from sameid.io.files import PathLike

LARGEST = 8 * 2**30
"""The most bytes of text that are read: about 100 million named trials."""


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, with plain line ends."""
    return read_bytes(path).decode()


def read_bytes(path: PathLike) -> bytes:
    """Valid UTF-8 with plain line ends and no byte-order mark.

    A name that ends in ``.gz`` is unpacked, and so is the one file of a ``.tar.gz``.
    """
    try:
        data = _unpack(Path(path)).removeprefix(codecs.BOM_UTF8)
        if not data.isascii():
            data.decode()
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SameIdError(f"cannot read {path}: {reason}") from None
    except UnicodeDecodeError as error:
        raise _not_text(path, error.start) from None
    if b"\0" in data:
        raise _not_text(path, data.index(0))
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _not_text(path: PathLike, byte: int) -> SameIdError:
    return SameIdError(f"{path} is not UTF-8 text (byte {byte}); save it as 'CSV UTF-8'")


def _unpack(path: Path) -> bytes:
    _check_size(path.stat().st_size, path)
    if path.name.lower().endswith((".tar.gz", ".tgz")):
        with tarfile.open(path) as archive:
            members = [member for member in archive if member.isfile()]
            if len(members) != 1 or not (packed := archive.extractfile(members[0])):
                raise SameIdError(f"{path} holds {len(members)} files; unpack the one you mean")
            _check_size(members[0].size, path)
            return packed.read()
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as stream:
            return _drain(stream, path)
    if path.is_file():
        return path.read_bytes()
    with path.open("rb") as pipe:
        return _drain(pipe, path)


def _drain(stream: IO[bytes] | gzip.GzipFile, path: Path) -> bytes:
    data = io.BytesIO()
    while data.write(stream.read(2**22)):
        _check_size(data.tell(), path)
    return data.getvalue()


def _check_size(size: int, path: Path) -> None:
    if size > LARGEST:
        raise SameIdError(f"{path} holds over {LARGEST / 2**30:g} GiB of text; split it")
