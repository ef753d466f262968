"""The one training loop: ``accumulate(shard)``, ``+=``, ``update``.

Shards and the order of their sum are fixed by the data, so a model's bits do not depend on where
or on how many threads the shards are worked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

from sameid.core.errors import check_count, check_number
from sameid.core.parallel import single_blas_thread
from sameid.core.reporting import stage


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


Executor = Callable[[Trainer, Sequence[Any]], Any]
"""Gives the sum of a trainer's ``accumulate`` over the shards."""


def sum_here(trainer: Trainer, shards: Sequence[Any]) -> Any:
    """The executor of this process: one shard after the other, each on all threads."""
    total = trainer.accumulate(shards[0])
    for shard in shards[1:]:
        total += trainer.accumulate(shard)
    return total


def check_schedule(max_iter: int, tol: float) -> None:
    """Refuse settings of the loop that make no sense."""
    check_count("max_iter", max_iter, 0)
    check_number("tol", tol)


def train(
    trainer: Trainer,
    shards: Sequence[Any],
    name: str,
    max_iter: int,
    tol: float,
    executor: Executor = sum_here,
) -> list[float]:
    """Iterate until the objective moves by less than ``tol``, and return its history."""
    history: list[float] = []
    with single_blas_thread(), stage(name, max_iter) as advance:
        while len(history) < max_iter:
            history.append(float(trainer.update(executor(trainer, shards))))
            advance(1)
            if len(history) > 1 and abs(history[-1] - history[-2]) < tol:
                break
    return history
