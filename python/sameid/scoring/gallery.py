"""Enrolled people, and the ways to score against them."""

import copy
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, Groups, Identities
from sameid.core.errors import SameIdError, check_count, near
from sameid.core.parallel import thread_count
from sameid.scoring.cohort import Cohort
from sameid.scoring.engine import Trials
from sameid.scoring.roster import Roster, object_array
from sameid.scoring.scorer import Probes, Scorer, check_width


class Transformer(Protocol):
    """A fitted step between the user's samples and the scorer."""

    def transform(self, X: Any, /) -> Any: ...


class Gallery:
    """The people that a scorer or a ``System`` has enrolled.

    Samples are given as they were at enrolment: files, frames, statistics or vectors. Any number
    of threads may score at once, and a call under way never sees an ``add`` or a ``remove``.
    """

    def __init__(
        self,
        scorer: Scorer,
        front_end: Sequence[Transformer] = (),
        cohort: Cohort | None = None,
        roster: Roster | None = None,
    ) -> None:
        scorer._check_fitted()
        # Copies, so that fitting the originals again leaves the gallery as it is.
        self.scorer = copy.copy(scorer)
        self.front_end = tuple(copy.copy(step) for step in front_end)
        self.cohort = cohort
        self._roster = roster
        self._lock = threading.Lock()
        self._index: _Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        roster = None if self._roster is None else self._roster.compact()
        parts = {"scorer": self.scorer, "front_end": self.front_end, "cohort": self.cohort}
        return parts | {"roster": None if roster is None else replace(roster)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Gallery.__init__(self, **state)

    def __repr__(self) -> str:
        norm = f", {self.cohort.method}-norm" if self.cohort else ""
        return f"<Gallery of {len(self)} people, {type(self.scorer).__name__}{norm}>"

    def __len__(self) -> int:
        return len(self.identities)

    def __contains__(self, identity: Hashable) -> bool:
        with self._lock:
            return bool(self._positions([identity])[0] >= 0)

    @property
    def identities(self) -> Array:
        """The enrolled identities, unchanged, in order of first appearance: a read-only array."""
        roster = self._roster
        return object_array([]) if roster is None else roster.identities

    def score(self, probes: Any, groups: Identities | None = None) -> Array:
        """Every person against every probe: float32 ``(identities, probes)``.

        ``groups`` has a label for each sample, and joins those with one label into one probe, in
        order of first appearance.
        """
        parts = [(columns, trials.matrix()) for columns, trials in self._trials(probes, groups)]
        return _in_order(parts, axis=1)

    def score_pairs(
        self, probes: Any, rows: ArrayLike, columns: ArrayLike, groups: Identities | None = None
    ) -> Array:
        """``score(probes, groups)[rows, columns]``, float32, without the matrix."""
        parts = list(self._trials(probes, groups))
        rows = _as_positions(rows, "rows", len(parts[0][1].models), "people")
        count = sum(len(part) for part, _ in parts)
        columns = _as_positions(columns, "columns", count, "probes")
        if len(rows) != len(columns):
            raise SameIdError(
                f"{len(rows)} rows came with {len(columns)} columns; give them in pairs"
            )
        if len(parts) == 1:
            return parts[0][1].pairs(rows, columns)
        scores = np.empty(len(rows), np.float32)
        for part, trials in parts:
            pairs = np.isin(columns, part)
            scores[pairs] = trials.pairs(rows[pairs], np.searchsorted(part, columns[pairs]))
        return scores

    def search(self, probes: Any, k: int, groups: Identities | None = None) -> tuple[Array, Array]:
        """Each probe's ``k`` best ``(scores, rows)``, exactly, best first: each ``(probes, k)``.

        ``rows`` index ``identities``; ties go to the earlier one. With fewer than ``k`` people,
        all are returned.
        """
        check_count("k", k)
        parts = [
            (columns, trials.best(min(k, len(trials.models))))
            for columns, trials in self._trials(probes, groups)
        ]
        scores, rows = (_in_order([(at, best[i]) for at, best in parts], axis=0) for i in (0, 1))
        return scores, rows

    def normalize(
        self, cohort: Any, method: str, identities: Identities | None = None, top: int | None = None
    ) -> "Gallery":
        """A new gallery whose scores are normalised by samples of other people.

        ``z`` standardises each model by its scores against the cohort's samples; ``t`` each probe
        by its scores against the cohort's models; ``zt`` does one, then the other; ``s`` averages
        the two; ``as`` does so with each side's ``top`` scores alone (by default 100, or half of
        a smaller cohort). The cohort has a model for each of ``identities``, or else for each
        sample. An earlier normalisation is replaced.
        """
        fitted = Cohort.of(self.scorer, self._prepared(cohort), method, identities, top)
        roster = self._roster
        if roster is not None:
            roster = _normalised(replace(roster.compact()), self.scorer, fitted)
        return Gallery(self.scorer, self.front_end, fitted, roster)

    def add(self, X: Any, identities: Identities) -> Self:
        """Enrol new people, or more samples of known ones, as if all had come at once."""
        records = self.scorer._records(self._prepared(X))
        people = Groups.of(identities, len(records))
        if not len(people):
            raise SameIdError("there are no samples to enrol")
        with self._lock:
            old, positions = self._roster, self._positions(people.labels)
            if old is not None:
                check_width(records, old.records)
            if old is not None and (known := positions >= 0).any():
                earlier, counts = old.records_of(positions[known])
                owners = np.concatenate([np.repeat(np.flatnonzero(known), counts), people.codes])
                records, people = np.vstack([earlier, records]), Groups.coded(people.labels, owners)
            newer = _normalised(Roster.of(self.scorer, records, people), self.scorer, self.cohort)
            self._roster = newer if old is None else old.updated(newer, positions)
            if self._index is not None:
                self._index.append(newer.identities[positions < 0])
        return self

    def remove(self, identities: Any) -> Self:
        """Forget one person, or each of a list."""
        several = isinstance(identities, Iterable) and not isinstance(identities, str)
        names = list(dict.fromkeys(identities if several else [identities]))
        with self._lock:
            positions = self._positions(names)
            if (positions < 0).any():
                name = names[positions.argmin()]
                raise SameIdError(f"{name!r} is not in the gallery{near(name, self.identities)}")
            if self._roster is not None and self._index is not None:
                self._roster = self._roster.without(positions)
                self._index.delete(names, positions)
        return self

    def _positions(self, names: Sequence[Hashable]) -> Array:
        """Each name's position, or -1. The caller holds the lock."""
        if self._roster is None:
            return np.full(len(names), -1)
        if self._index is None:
            self._index = _Index(self._roster.identities)
        return self._index.find(names)

    def _prepared(self, samples: Any) -> Any:
        for step in self.front_end:
            samples = step.transform(samples)
        return samples

    def _trials(self, samples: Any, groups: Identities | None) -> Iterator[tuple[Array, Trials]]:
        """The trials, in parts whose probes have one size, each with the probes' positions."""
        roster, scorer = self._roster, self.scorer
        if roster is None:
            raise SameIdError("nobody is enrolled yet; add someone first")
        for first, probes in self._probes(self._prepared(samples), groups):
            sizes = np.ones(len(probes), int) if probes.sizes is None else probes.sizes
            for size in np.flatnonzero(np.bincount(sizes)).tolist() or [1]:
                columns = np.flatnonzero(sizes == size)
                part = probes if len(columns) == len(probes) else probes.select(columns)
                norm = self.cohort.probe_terms(scorer, part, size) if self.cohort else None
                yield (
                    first + columns,
                    Trials(scorer, scorer._against(roster.models, size), part, norm),
                )

    def _probes(self, samples: Any, groups: Identities | None) -> Iterator[tuple[int, Probes]]:
        """Batches of probes, each with the position of its first."""
        if groups is not None:
            probes = self.scorer._probes(samples)
            yield 0, self.scorer._joined(probes, Groups.of(groups, len(probes), "groups"))
        elif step := self.scorer._probe_batch * thread_count():
            for first in range(0, max(len(samples), 1), step):
                yield first, self.scorer._probes(samples[first : first + step])
        else:
            yield 0, self.scorer._probes(samples)


class _Index:
    """Positions by name. Each name has a serial number, which removals do not change."""

    def __init__(self, names: Array) -> None:
        self.serial_of: dict[Hashable, int] = {}
        self.serials = np.empty(0, np.int64)
        self.append(names)

    def append(self, names: Array) -> None:
        serials = np.arange(len(names)) + (self.serials[-1] + 1 if len(self.serials) else 0)
        self.serial_of.update(zip(names, serials.tolist(), strict=True))
        self.serials = np.concatenate([self.serials, serials])

    def delete(self, names: Sequence[Hashable], positions: Array) -> None:
        for name in names:
            del self.serial_of[name]
        self.serials = np.delete(self.serials, positions)

    def find(self, names: Sequence[Hashable]) -> Array:
        serials = np.array([self.serial_of.get(name, -1) for name in names], np.int64)
        return np.where(serials < 0, -1, np.searchsorted(self.serials, serials))


def _normalised(roster: Roster, scorer: Scorer, cohort: Cohort | None) -> Roster:
    return roster.with_norm(cohort.model_terms(scorer, roster.models)) if cohort else roster


def _in_order(parts: list[tuple[Array, Array]], axis: int) -> Array:
    """The results of all parts, with the probes back in their own order."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([columns for columns, _ in parts]))
    return np.concatenate([values for _, values in parts], axis).take(order, axis)


def _as_positions(values: ArrayLike, name: str, limit: int, things: str) -> Array:
    positions = np.asarray(values)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise SameIdError(f"{name} must be a flat list of integers: positions among the {things}")
    if positions.size and not 0 <= positions.min() <= positions.max() < limit:
        pair = np.argmax((positions < 0) | (positions >= limit))
        raise SameIdError(f"{name}[{pair}] is {positions[pair]}, but there are {limit} {things}")
    return np.ascontiguousarray(positions, np.int64)
