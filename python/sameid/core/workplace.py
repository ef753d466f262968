"""Where work runs, and what is remembered of it. Both are handed in by the layers above."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, Protocol

from sameid.core.arrays import blocks
from sameid.core.reporting import remark, stage
from sameid.core.stores import kept

Function = Callable[[Any], Any]
FAN_IN = 8


class Cache(Protocol):
    """Nested plain values and arrays, by the fingerprint of what they were computed from."""

    def key(self, *inputs: Any) -> str:
        """The fingerprint of the inputs, and of the code."""

    def get(self, key: str, *, read: bool = False) -> Any:
        """The value, or None. Its arrays are ``Stored``, unless they are to be ``read`` now."""

    def put(self, key: str, value: Any) -> Any:
        """Write the value, and give it as ``get`` would."""


class Cluster(Protocol):
    """Other processes."""

    def map(self, function: Function, jobs: Iterable[Any]) -> Iterator[Any]:
        """As the built-in."""

    def summing(self, shards: Sequence[Any]) -> AbstractContextManager[Function]:
        """Place the shards. The block gets what sums a function of each, by ``tree_sum``."""


CACHE: ContextVar[Cache | None] = ContextVar("cache", default=None)
CLUSTER: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def is_plain() -> bool:
    """Whether work runs in this process, and is not remembered."""
    return CACHE.get() is None and CLUSTER.get() is None


@contextmanager
def plainly() -> Iterator[None]:
    """Use neither cache nor cluster inside the block."""
    with CACHE.set(None), CLUSTER.set(None):
        yield


def tree_sum(count: int, part: Callable[[int], Any], add: Callable[[Any, Any], Any]) -> Any:
    """The sum of ``part(0) ... part(count - 1)``, in an order that ``count`` alone decides.

    Runs of ``FAN_IN`` are added from the left, then runs of those, and so on. One process holds a
    sum for each level, and a cluster adds the runs side by side.
    """
    return _sum_of(range(count), part, add)


def _sum_of(numbers: range, part: Callable[[int], Any], add: Callable[[Any, Any], Any]) -> Any:
    # A recursive closure would be a cycle, and hold the shards until the next collection.
    if len(numbers) < 2:
        return part(numbers.start)
    step = 1
    while step * FAN_IN < len(numbers):
        step *= FAN_IN
    return reduce(add, (_sum_of(numbers[run], part, add) for run in blocks(len(numbers), step)))


def spread(
    function: Function, jobs: Iterable[Any], here: Callable[..., Iterator[Any]] = map
) -> Iterator[Any]:
    """``map`` on the cluster if there is one, and else by ``here``."""
    cluster = CLUSTER.get()
    return here(function, jobs) if cluster is None else cluster.map(function, jobs)


def computed(
    function: Function,
    jobs: Sequence[Any],
    name: str,
    here: Callable[..., Iterator[Any]] = map,
    lasting: Callable[[Any, Any], bool] | None = None,
) -> list[Any]:
    """The result for each batch of samples: from the cache or ``spread``, and within the budget.

    A result stays out of the cache unless ``lasting(job, result)``.
    """
    results, reused, total = [], 0, sum(map(len, jobs))
    work = partial(_recalled, CACHE.get(), function, lasting)
    with stage(name, total) as advance:
        for job, (result, known) in zip(jobs, spread(work, jobs, here), strict=True):
            results.append(kept(result))
            reused += known * len(job)
            advance(len(job))
    if reused:
        remark(f"{name}: {reused:,} of {total:,} from the cache")
    return results


def _recalled(
    cache: Cache | None, function: Function, lasting: Callable[[Any, Any], bool] | None, job: Any
) -> tuple[Any, bool]:
    if cache is None:
        return function(job), False
    key = cache.key(function, job)
    if (known := cache.get(key)) is not None:
        return known, True
    result = function(job)
    return cache.put(key, result) if lasting is None or lasting(job, result) else result, False
