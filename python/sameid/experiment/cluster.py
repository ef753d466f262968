"""Work on dask.distributed, with the same bits as in one process.

Functions and data go out as bytes that the scheduler keeps, so whatever a lost worker held is
simply placed again. Dask is imported only when a cluster is asked for.
"""

import itertools
import logging
import os
import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any

from sameid.core.budget import memory
from sameid.core.errors import SameIdError
from sameid.core.parallel import single_blas_thread, thread_count, threads
from sameid.core.reporting import remark
from sameid.core.workplace import CLUSTER, Function, tree_sum
from sameid.experiment.fingerprint import code_version

CONNECT_SECONDS = 5
WORKER_SECONDS = 60  # how long work waits while the cluster has no worker
_MOST_LOCAL = 256
_AHEAD = 4  # jobs for each of the workers' threads
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 PB",
    # A local cluster has no dashboard, and sampling for one takes the workers' processor time.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}


@contextmanager
def cluster(client: Any) -> Iterator[None]:
    """Extract features, train and score on a Dask cluster inside the block.

    ``client`` is a ``distributed.Client``, a scheduler's address, or ``"local:N"`` for N worker
    processes on loopback. ``None`` is this process. Results are the same, bit for bit.
    """
    if client is None:
        with CLUSTER.set(None):
            yield
        return
    try:
        import dask.config
        from distributed import Client
    except ImportError:
        raise SameIdError(
            'a cluster needs Dask; in the sameid checkout, run pip install ".[dask]"'
        ) from None
    if not isinstance(client, Client | str):
        raise SameIdError(f"a cluster is a Dask client, an address or local:N, not {client!r}")
    with (
        dask.config.set(_SETTINGS),
        _connected(client) if isinstance(client, str) else nullcontext(client) as connected,
        CLUSTER.set(_Dask(connected)),
    ):
        yield


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    kind, _, count = address.partition(":")
    with _local(count) if kind == "local" else nullcontext(address) as place:
        try:
            client = Client(place, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SameIdError(
                f"cannot reach a Dask scheduler at {address} ({error}); give the address that"
                " `dask scheduler` prints, or local:N"
            ) from None
        with client:
            yield client


def _local(count: str) -> Any:
    """Worker processes that share this one's threads. Nothing listens beyond loopback."""
    from distributed import LocalCluster

    if not count.isdecimal() or not 0 < int(count) <= _MOST_LOCAL:
        raise SameIdError(f"local:N needs from 1 to {_MOST_LOCAL} workers, not {count!r}")
    try:
        return LocalCluster(
            n_workers=int(count),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            env={"SAMEID_THREADS": str(max(1, thread_count() // int(count)))},
        )
    except RuntimeError as error:
        raise SameIdError(
            f"the local workers did not start ({error}); a script must start them under"
            ' `if __name__ == "__main__":`'
        ) from None


class _Dask:
    """The ``Cluster`` of core/workplace.py."""

    def __init__(self, client: Any) -> None:
        self.client = client

        def version() -> dict[str, str]:  # sent by value, since a worker may lack sameid
            try:
                from sameid.experiment.fingerprint import code_version
            except (ImportError, ValueError) as error:
                return {"sameid": f"not usable ({error})"}
            return code_version()

        with self._watched():
            self._workers()
            for worker, theirs in client.run(version).items():
                _check_version(code_version(), theirs, f"the worker {worker}")

    def map(self, function: Function, jobs: Iterable[Any]) -> Iterator[Any]:
        with self._watched():
            shared, pending = self._placed(function), deque[Any]()
            ahead = _AHEAD * sum(self._workers().values())
            for job in jobs:
                pending.append(self._submit(_apply, code_version(), shared, _pickled(job)))
                if len(pending) > ahead:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())

    @contextmanager
    def summing(self, shards: Sequence[Any]) -> Iterator[Function]:
        def total_of(function: Function) -> Any:
            shared, workers = self._placed(function), sorted(self._workers())

            def part(at: int) -> Any:
                home = workers[at % len(workers)]
                return self._submit(_apply, code_version(), shared, placed[at], worker=home)

            return self._result(tree_sum(len(placed), part, lambda *x: self._submit(_add, *x)))

        with self._watched():
            homes = itertools.cycle(sorted(self._workers()))
            placed = [self._placed(shard, next(homes)) for shard in shards]
            yield total_of

    def _submit(self, function: Any, *arguments: Any, worker: str | None = None) -> Any:
        wish = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return self.client.submit(function, *arguments, pure=False, **wish)

    def _placed(self, value: Any, worker: str | None = None) -> Any:
        return self._submit(bytes, _pickled(value), worker=worker)

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.done():
                    return future.result()
                self._workers()

    def _workers(self) -> dict[str, int]:
        """Each worker's threads, once there is one."""
        start = time.monotonic()
        for turn in itertools.count():
            if workers := self.client.nthreads():
                break
            if not turn:
                remark("waiting for the cluster's workers")
            if time.monotonic() - start > WORKER_SECONDS:
                raise SameIdError(
                    f"the cluster has had no worker for {WORKER_SECONDS} s; start some with"
                    " `dask worker ADDRESS`, and run again"
                )
            time.sleep(0.2)
        return workers

    @contextmanager
    def _watched(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise SameIdError(
                "one task has ended several workers in turn; give each worker more memory"
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self.client.status != "running":
                raise SameIdError(
                    f"the cluster was lost ({type(error).__name__}: {error}); run again to go on"
                ) from None
            raise


def _pickled(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


def _check_version(ours: dict[str, str], theirs: dict[str, str], worker: str) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            raise SameIdError(
                f"{name} is {theirs.get(name)} on {worker}, but {version} here; all must have the"
                " same, or results would depend on who computes them"
            )


def _apply(version: dict[str, str], function: bytes, job: bytes) -> Any:
    """A task. It has one thread, as Dask expects, unless the worker sets ``SAMEID_THREADS``."""
    _check_version(version, code_version(), "a worker")
    count = thread_count() if os.environ.get("SAMEID_THREADS") else 1
    # Results stay in memory, since a worker's scratch files would be its own.
    with threads(count), single_blas_thread(), memory(2**62):
        return pickle.loads(function)(pickle.loads(job))


def _add(left: Any, right: Any) -> Any:
    total = deepcopy(left)  # a task may be run again, so it must not change its input
    total += right
    return total
