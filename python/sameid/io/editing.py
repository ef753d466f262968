"""Changing a stored gallery or system, one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from sameid.core.errors import SameIdError
from sameid.io.files import PathLike, check_writable, remove_partials
from sameid.io.models import load
from sameid.io.storage import is_own, save


@contextmanager
def edit(path: PathLike, *, default: Any = None) -> Iterator[Any]:
    """Lock a file, load it for the block, and save it if the block ends without an error.

    Other editors wait; readers see the old file or the new one. If there is no such file, the
    block gets ``default``, if that is given.
    """
    if default is None and not Path(path).exists():
        raise SameIdError(f"cannot read {path}: there is no such file")
    with locked(path):
        thing = load(path) if Path(path).exists() else default
        if thing is not default and not is_own(path):
            raise SameIdError(f"{path} is another toolkit's file; convert it before you edit it")
        yield thing
        save(thing, path, overwrite=True)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep other editors of a file waiting. The lock ends with the process, however that ends."""
    check_writable(path, overwrite=True)
    target = Path(path).resolve()
    with FileLock(target.with_name(f".{target.name}.lock")):
        remove_partials(target)  # a killed writer's may hold people who are removed later
        yield
