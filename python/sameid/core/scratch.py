"""Private folders for data that outgrow memory. A killed process's is removed by the next."""

import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_PREFIX = "sameid-scratch-"


class Scratch:
    """A new folder under ``root``, which lasts as long as this object."""

    def __init__(self, root: Path) -> None:
        from filelock import FileLock

        live_folders(root)
        self.folder = root / f"{_PREFIX}{secrets.token_hex(8)}"
        lock = FileLock(self.folder.with_suffix(".lock"), thread_local=False)
        lock.acquire()  # before there is a folder, so that nobody takes it for abandoned

        def remove(folder: Path = self.folder) -> None:
            _remove(folder)
            lock.release()

        self.close = when_dropped(self, remove)
        self.folder.mkdir(0o700)


class ScratchFile:
    """The name of a new file in the scratch folder. The file lasts as long as this object."""

    def __init__(self) -> None:
        self._scratch = SCRATCH.get() or _temporary(tempfile.gettempdir(), os.getpid())
        self.path = path = self._scratch.folder / secrets.token_hex(8)
        when_dropped(self, lambda: path.unlink(missing_ok=True))


SCRATCH: ContextVar[Scratch | None] = ContextVar("scratch", default=None)
"""In place of one in the system's temporary folder."""


@cache
def _temporary(root: str, process: int) -> Scratch:
    return Scratch(Path(root))


def when_dropped(owner: object, action: Callable[[], None]) -> Callable[[], object]:
    """Act once: when called, when ``owner`` is freed, or at exit. A forked child never does."""
    process = os.getpid()
    return weakref.finalize(owner, lambda: action() if os.getpid() == process else None)


def live_folders(root: Path) -> list[Path]:
    """The scratch folders whose processes live. The others are removed."""
    from filelock import FileLock, Timeout

    live = []
    for folder in root.glob(f"{_PREFIX}{'?' * 16}"):
        with suppress(OSError):  # another user's
            try:
                with FileLock(folder.with_suffix(".lock"), blocking=False):
                    _remove(folder)
            except Timeout:
                live.append(folder)
    return live


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(PermissionError):  # Windows keeps a file that is still locked
        folder.with_suffix(".lock").unlink(missing_ok=True)
