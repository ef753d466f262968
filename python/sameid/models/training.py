"""The one training loop: ``accumulate(shard)``, ``+=``, ``update``.

Shards and the order of their sum are fixed by the data, so a model's bits do not depend on where
or on how many threads the shards are worked. ``accumulate`` changes neither its shard nor the
trainer's public attributes, and those are all that the next iteration depends on. So they are what
a cluster's workers are sent, and what a checkpoint holds.
"""

import operator
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

from sameid.core.errors import check_count, check_number
from sameid.core.parallel import single_blas_thread
from sameid.core.reporting import remark, stage
from sameid.core.stores import held
from sameid.core.workplace import CACHE, CLUSTER, Function, tree_sum

CHECKPOINT_SECONDS = 1  # iterations that are quicker share a checkpoint


@dataclass
class Sums:
    """Base of what a shard gives: every field is a plain sum over shards."""

    def __iadd__(self, other: Self) -> Self:
        for field in fields(self):
            vars(self)[field.name] += getattr(other, field.name)
        return self


class Trainer(Protocol):
    """A model in training."""

    def accumulate(self, shard: Any, /) -> Any:
        """The E-step on one shard."""

    def update(self, sums: Any, /) -> float:
        """The M-step. Returns the objective, per sample, of the parameters that it replaced."""


def public_state(trainer: object) -> dict[str, Any]:
    """A ``__getstate__`` for trainers whose private attributes are derived on first use."""
    return {name: value for name, value in vars(trainer).items() if not name.startswith("_")}


def check_schedule(max_iter: int, tol: float) -> None:
    """Refuse settings of the loop that make no sense."""
    check_count("max_iter", max_iter, 0)
    check_number("tol", tol)


def train(
    trainer: Trainer, shards: Sequence[Any], name: str, max_iter: int, tol: float
) -> list[float]:
    """Iterate until the objective moves by less than ``tol``, and return its history."""

    def finished() -> bool:
        return len(history) >= max_iter or (
            len(history) > 1 and abs(history[-1] - history[-2]) < tol
        )

    checkpoint = _Checkpoint(trainer, (shards, max_iter, tol))
    history = checkpoint.restore()
    if finished():
        if history:
            remark(f"{name}: from the cache")
        return history
    if history:
        remark(f"{name}: resuming after iteration {len(history)}")
    cluster = CLUSTER.get()
    summing = _summing_here if cluster is None else cluster.summing
    with single_blas_thread(), stage(name, max_iter) as advance, summing(shards) as total_of:
        advance(len(history))
        while not finished():
            history.append(float(trainer.update(total_of(trainer.accumulate))))
            checkpoint.save(history, finished())
            advance(1)
    return history


@contextmanager
def _summing_here(shards: Sequence[Any]) -> Iterator[Function]:
    """One shard after the other, each on all threads."""
    near = held(shards)
    yield lambda function: tree_sum(len(near), lambda at: function(near[at]), operator.iadd)


class _Checkpoint:
    """A trainer's state in the cache, if there is one, by its start and what it is trained on."""

    def __init__(self, trainer: Trainer, task: Any) -> None:
        self.trainer, self.cache, self.time = trainer, CACHE.get(), time.monotonic()
        self.key = "" if self.cache is None else self.cache.key(trainer, task)

    def restore(self) -> list[float]:
        """Move the trainer to where it was saved, and return its history so far."""
        if self.cache is None or (saved := self.cache.get(self.key, read=True)) is None:
            return []
        _restore(self.trainer, saved["state"])
        return saved["history"]

    def save(self, history: list[float], final: bool) -> None:
        if self.cache is not None and (final or time.monotonic() - self.time >= CHECKPOINT_SECONDS):
            self.cache.put(self.key, {"history": history, "state": _state(self.trainer)})
            self.time = time.monotonic()


def _state(trainer: object) -> dict[str, Any]:
    """Its public attributes, and those of any trainer among them."""
    parts = public_state(trainer).items()
    return {name: _state(x) if hasattr(x, "accumulate") else x for name, x in parts}


def _restore(trainer: object, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if hasattr(inner := getattr(trainer, name, None), "accumulate"):
            _restore(inner, value)
        else:
            setattr(trainer, name, value)
