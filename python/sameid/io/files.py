"""Writing a file whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sameid.core.errors import SameIdError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, overwrite: bool) -> None:
    """Refuse a path that cannot or may not be written. Call it before long work."""
    path = Path(path)
    if path.is_dir():
        raise SameIdError(f"{path} is a folder; give the name of a file")
    if not path.parent.is_dir():
        raise SameIdError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not overwrite:
        raise SameIdError(f"{path} exists; to replace it, pass --force (overwrite=True in Python)")


@contextmanager
def writing(path: PathLike, *, overwrite: bool, private: bool = False) -> Iterator[Path]:
    """Give a temporary file to fill, which takes the place of ``path`` if the block succeeds.

    A ``private`` file can be read by its owner alone, from its first byte on.
    """
    check_writable(path, overwrite)
    target = Path(path).resolve()
    partial = target.with_name(f".{_tag(target)}{secrets.token_hex(6)}.partial")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        check_writable(path, overwrite)
        partial.replace(target)
    except OSError as error:
        raise SameIdError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(target: Path) -> None:
    """Delete what killed writers of this file have left. No writer may be at work."""
    for partial in target.parent.glob(f".{_tag(target)}*.partial"):
        partial.unlink(missing_ok=True)


def _tag(target: Path) -> str:
    return hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
