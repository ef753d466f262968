"""How many threads work, and the parallel loop for Python code."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from sameid.core.errors import SameIdError, check_count

_chosen: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use ``count`` threads for the calls that this Python thread makes inside the block.

    Results are the same, bit for bit, for any count.
    """
    check_count("the number of threads", count)
    with _chosen.set(int(count)):
        yield


def thread_count() -> int:
    """The count from ``threads``, else ``SAMEID_THREADS``, else what affinity and quota allow."""
    if chosen := _chosen.get():
        return chosen
    if text := os.environ.get("SAMEID_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise SameIdError(f"SAMEID_THREADS must be a whole number from 1 up, not {text!r}")
        return int(text)
    return _usable_processors()


@cache
def _usable_processors() -> int:
    from joblib import cpu_count  # honours the affinity mask and the cgroup quota

    return cpu_count()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like ``map``, on all threads and only a little ahead.

    Each call inside gets one thread, and the caller's other choices, such as the memory budget.
    """
    count = thread_count()
    if count == 1 or (isinstance(items, list | range) and len(items) < 2):
        yield from map(function, items)
        return

    def alone(item: Item) -> Result:
        with threads(1):
            return function(item)

    pool, context = ThreadPoolExecutor(count), contextvars.copy_context()
    try:
        yield from pool.map(lambda x: context.copy().run(alone, x), items, buffersize=4 * count)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is seen)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """The limit is the whole process's: the first block in sets it, the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None


_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_hold, "lock", threading.Lock()))


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold NumPy's and SciPy's BLAS to one thread: their sums depend on the count."""
    with _hold.lock:
        if not _hold.holders:
            _hold.limit = _blas().limit(limits=1)
        _hold.holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.holders -= 1
            if not _hold.holders:
                _hold.limit.restore_original_limits()
