"""Fitting several systems at once, so that the steps they share are trained and applied once."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from sklearn.base import clone

from sameid.core.arrays import Array, Groups, Identities, take
from sameid.core.parallel import single_blas_thread
from sameid.core.reporting import remark
from sameid.core.stores import Rows
from sameid.core.workplace import CACHE, plainly
from sameid.models.chain import Chain, thawed
from sameid.models.gmm import GMM
from sameid.models.statistics import Statistics, joined

if TYPE_CHECKING:
    from sameid.models.system import System


@dataclass(frozen=True)
class Batch:
    """Samples that have been through the first ``depth`` steps. ``parts[0]`` trains.

    ``labels`` has the person of each training sample. ``items`` are those samples as the user gave
    them, for a step that makes altered copies; the copies follow the ``real`` samples.
    """

    parts: list[Any]
    labels: Array
    items: Any
    real: int
    depth: int = 0

    @classmethod
    def of(cls, parts: list[Any], identities: Identities, items: Any, depth: int = 0) -> Batch:
        """With the identities checked."""
        people = Groups.of(identities, len(parts[0]))
        labels = people.codes  # scikit-learn cannot sort labels of mixed types
        if len(set(map(type, people.labels))) == 1:
            labels = np.array(people.labels)[people.codes]
        return cls(parts, labels, items, len(labels), depth)

    def subset(self, rows: Array, others: Sequence[Any] = ()) -> Batch:
        """Some of the real training samples, and ``others`` as the remaining parts."""
        parts = [take(self.parts[0], rows), *others]
        items = None if self.items is None else take(self.items, rows)
        return Batch(parts, self.labels[rows], items, len(rows), self.depth)


def fit_together(systems: Sequence[System], batch: Batch) -> Iterator[tuple[System, list[Any]]]:
    """Fit the rest of each system, and yield it with all the parts as its scorer sees them."""
    for system in systems:
        system._check_settings()
    for system, seen in fit_steps(systems, batch, lambda x: len(x.steps) - 1):
        scorer, samples = system.steps[-1], seen.parts[0]
        if "items" in inspect.signature(scorer.fit).parameters:  # it has systems of its own to fit
            scorer.fit(samples, seen.labels, system.steps[:-1], seen.items)
        else:
            scorer.fit(samples, seen.labels)
        if system.norm is not None:
            system.norm.fit(thawed(scorer), samples[: seen.real], seen.labels[: seen.real])
        yield system, seen.parts


def fit_steps[Steps: Chain](
    systems: Sequence[Steps], batch: Batch, stop: Callable[[Steps], int]
) -> Iterator[tuple[Steps, Batch]]:
    """Fit each system's transformers up to ``stop``, and yield it with their output.

    The batch's list of parts is emptied once no step needs it, to free their memory.
    """
    depth = batch.depth
    yield from ((system, batch) for system in systems if stop(system) <= depth)
    branches = share_step([system for system in systems if stop(system) > depth], depth)
    for number, (step, branch) in enumerate(branches, 1):
        with single_blas_thread():
            after = _through(step, branch, batch)
        if number == len(branches):
            batch.parts.clear()
        yield from fit_steps(branch, after, stop)
        after.parts.clear()


def _through(step: Any, systems: Sequence[Chain], batch: Batch) -> Batch:
    """Fit one step of these systems, and apply it."""
    (train, *others), labels, options = batch.parts, batch.labels, {}
    if isinstance(thawed(step), GMM):
        followers = (system.steps[batch.depth + 1] for system in systems)
        options["squares"] = any(getattr(x, "update_variances", False) for x in followers)
    step.fit(train, labels)
    train = step.transform(train, **options)
    if hasattr(step, "copies"):
        people = Groups.of(labels, len(labels)).codes
        earlier = systems[0].steps[: batch.depth]
        copies, owners = _copies(step, earlier, batch.items, people, train)
        train, labels = joined([train, *copies]), np.r_[people, owners]
    parts = [train, *map(step.transform, others)]
    return replace(batch, parts=parts, labels=labels, depth=batch.depth + 1)


def _copies(
    step: Any, earlier: Sequence[Any], items: Any, people: Array, train: Any
) -> tuple[list[Any], Array]:
    """``step.copies``. They are made here, and cached as a whole if they are statistics."""
    cache = CACHE.get()
    if cache is None or not isinstance(train, Statistics):
        with plainly():
            return step.copies(earlier, items, people)
    key = cache.key(step, earlier, train._counts, people, items)
    if (known := cache.get(key)) is None:
        with plainly():
            copies, owners = step.copies(earlier, items, people)
        known = cache.put(key, ([(x._counts, x._sums) for x in copies], owners))
    else:
        remark("altered copies: from the cache")
    batches = [Statistics._of(Rows.of(x), Rows.of(y), train.ubm, None) for x, y in known[0]]
    return batches, np.asarray(known[1])


def share_step[Steps: Chain](systems: Sequence[Steps], depth: int) -> list[tuple[Any, list[Steps]]]:
    """Make systems whose step at ``depth`` is equal hold one object; list each with its systems."""
    branches: dict[str, list[Steps]] = {}
    for system in systems:
        key = joblib.hash(clone(system.steps[depth])) if len(systems) > 1 else ""
        branches.setdefault(key, []).append(system)
    for first, *others in branches.values():
        for system in others:
            system.steps = (*system.steps[:depth], first.steps[depth], *system.steps[depth + 1 :])
    return [(branch[0].steps[depth], branch) for branch in branches.values()]


def label_free_depth(system: System) -> int:
    """How many steps serve any subset of the people: those up to the UBM, or else the front end."""
    steps = enumerate(map(thawed, system.steps), 1)
    return max((n for n, x in steps if isinstance(x, GMM) or hasattr(x, "extract")), default=0)


def twin_of(system: System, depth: int) -> System:
    """A system that shares the first ``depth`` steps, and has the others unfitted."""
    twin = clone(system)
    twin.steps = *system.steps[:depth], *twin.steps[depth:]
    return twin
