"""How much memory there is for data, and how much of it is taken."""

import os
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError

_LEAST = 10**6  # a smaller size has surely lost its unit

_budget: ContextVar[int | None] = ContextVar("memory", default=None)
_held: dict[int, int] = {}
_total = 0


@contextmanager
def memory(size: int | str | None) -> Iterator[None]:
    """Work within ``size`` inside the block: bytes, or text such as ``"4G"``.

    Features and statistics may fill a quarter of it, and the rest of them go to disk. The
    default, ``None``, is half of what the machine or container has. No result depends on it.
    """
    with _budget.set(None if size is None else as_bytes(size, "the memory budget")):
        yield


def as_bytes(size: object, name: str) -> int:
    """From a number of bytes, or text such as ``500M``, ``1.5 GB`` or ``2GiB``."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d*)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    count = 0
    if match:
        count = int(
            float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
        )
    if count < _LEAST:
        raise SameIdError(f"{name} must be a size from 1M up, such as 500M or 4G, not {size!r}")
    return count


def budget() -> int:
    """The one in force, in bytes."""
    return _budget.get() or machine_memory() // 2


def fits(size: int) -> bool:
    """Whether ``size`` more bytes of data may stay in memory."""
    return _total + size <= budget() // 4


def counted(array: Array) -> Array:
    """The array, whose memory counts against the budget until it is freed."""
    global _total
    owner = array.base if isinstance(array.base, np.ndarray) else array
    if id(owner) not in _held:
        _held[id(owner)] = owner.nbytes
        _total += owner.nbytes
        weakref.finalize(owner, _release, id(owner))
    return array


def _release(key: int) -> None:
    global _total
    size = _held.pop(key)
    _total -= size


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """In bytes: the physical memory, or the tightest limit of this process's control groups."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total)
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    groups = root / "proc/self/cgroup"
    listed = groups.read_text() if groups.exists() else ""
    for controller, own in re.findall(r"(?m)^\d+:(memory|):(/.*)", listed):
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in Path(own), *Path(own).parents:
            file = root / "sys/fs/cgroup" / controller / group.relative_to("/") / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                limits.append(int(text))
    return min(limits)
