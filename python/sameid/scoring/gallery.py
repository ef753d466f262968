"""Enrolled people, and the ways to score against them."""

import copy
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, Groups, Identities
from sameid.core.errors import NoDecision, SameIdError, check_count, near
from sameid.core.parallel import thread_count
from sameid.scoring.cohort import Cohort
from sameid.scoring.decisions import LEAST_PEOPLE, Candidate, Decider, Decision
from sameid.scoring.engine import Trials
from sameid.scoring.names import NameIndex
from sameid.scoring.rehearsal import rehearse, sittings_of
from sameid.scoring.roster import Roster, grouped_records, object_array
from sameid.scoring.scorer import Probes, Scorer, check_width
from sameid.scoring.sketch import best_of


class Transformer(Protocol):
    """A fitted step between the user's samples and the scorer."""

    def transform(self, X: Any, /) -> Any: ...


class Gallery:
    """The people that a scorer or a ``System`` has enrolled.

    Samples are given as they were at enrolment: files, frames, statistics or vectors. Any number
    of threads may score at once, and a call under way never sees an ``add`` or a ``remove``.
    ``decider`` is the calibration that decisions need, or None.
    """

    def __init__(
        self,
        scorer: Scorer,
        front_end: Sequence[Transformer] = (),
        cohort: Cohort | None = None,
        roster: Roster | None = None,
        decider: Decider | None = None,
    ) -> None:
        scorer._check_fitted()
        # Copies, so that fitting the originals again leaves the gallery as it is.
        self.scorer = copy.copy(scorer)
        self.front_end = tuple(copy.copy(step) for step in front_end)
        self.cohort = cohort
        self.decider = decider
        self._roster = roster
        self._lock = threading.Lock()
        self._index: NameIndex | None = None

    def __getstate__(self) -> dict[str, Any]:
        roster = None if self._roster is None else self._roster.compact()
        parts = {"scorer": self.scorer, "front_end": self.front_end, "cohort": self.cohort}
        return parts | {
            "roster": None if roster is None else replace(roster),
            "decider": self.decider,
        }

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

    def verify(
        self,
        name: Hashable,
        x: Any,
        false_accept_rate: float | None = None,
        *,
        prior: float | None = None,
        costs: tuple[float, float] | None = None,
        defer: float = 0,
    ) -> Decision:
        """Is the one sample ``x`` of the person ``name``?

        By default, about 1% of impostors are accepted. Given the claim's ``prior`` probability, or
        ``costs`` (of a miss, of a false accept), the decision is the one of least expected cost.
        With a ``false_accept_rate``, the prior bears on ``probability`` alone.

        ``defer`` is the share of claims, at that prior, to leave ``undecided``: the least sure.
        """
        decider = self._decider()
        with self._lock:
            roster, position = self._enrolled(), self._known([name])
        score = self._alone(x, roster).pairs(position, np.zeros(1, np.int64))
        size = roster.sizes_of(position)
        return decider.verify(score.item(), size.item(), false_accept_rate, prior, costs, defer)

    def identify(self, x: Any, k: int = 1, *, prior: float | None = None) -> list[Candidate]:
        """The ``k`` likeliest people for the one sample ``x``; none if a stranger is likelier.

        ``prior`` is the probability that it is anyone enrolled. Without it the odds are even, and
        the best candidate must also pass ``verify``.
        """
        check_count("k", k)
        decider, roster = self._decider(), self._enrolled()
        scores = self._alone(x, roster).matrix()[:, 0]
        return decider.identify(scores, roster.sizes_of(slice(None)), roster.identities, k, prior)

    def compare(self, a: Any, b: Any) -> float:
        """The natural-log likelihood ratio that two samples are of one person, in either order."""
        decider = self._decider()
        sides = [self._prepared(self._as_batch(x)) for x in (a, b)]
        galleries = [Gallery(self.scorer, (), self.cohort) for _ in sides]
        for gallery, side in zip(galleries, sides, strict=True):
            _check_one(len(side))
            gallery.add(side, [0])
        scores = [x.score(other) for x, other in zip(galleries, sides[::-1], strict=True)]
        return float(decider.llrs(np.mean(scores, dtype=float), np.array(1)))

    def calibrate(self, X: Any, identities: Identities, sessions: Identities | None = None) -> Self:
        """Learn to decide, from samples of people that the model was not trained on.

        ``sessions`` says which samples share a sitting. An earlier calibration is replaced.
        """
        samples = self._prepared(X)
        people = Groups.of(identities, len(samples))
        if (testable := np.count_nonzero(people.sizes > 1)) < LEAST_PEOPLE:
            raise SameIdError(
                f"calibration needs {LEAST_PEOPLE} people with two samples or more, and there are"
                f" {testable}"
            )
        empty, sittings = Gallery(self.scorer, (), self.cohort), sittings_of(sessions, people)
        self.decider = Decider.of(rehearse(empty, samples, people.codes, sittings))
        return self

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
        roster = self._roster
        parts = [
            (columns, best_of(trials, min(k, len(trials.models)), roster))
            for columns, trials in self._trials(probes, groups, roster)
        ]
        if len(parts) == 1:
            return parts[0][1]
        scores, rows = (_in_order([(at, best[i]) for at, best in parts], axis=0) for i in (0, 1))
        return scores, rows

    def normalize(
        self, cohort: Any, method: str, identities: Identities | None = None, top: int | None = None
    ) -> Gallery:
        """A new gallery whose scores are normalised by samples of other people.

        ``z`` standardises each model by its scores against the cohort's samples; ``t`` each probe
        by its scores against the cohort's models; ``zt`` does one, then the other; ``s`` averages
        the two; ``as`` does so with each side's ``top`` scores alone (by default 100, or half of
        a smaller cohort). The cohort has a model for each of ``identities``, or else for each
        sample. An earlier normalisation is replaced, and the calibration is dropped.
        """
        fitted = Cohort.of(self.scorer, self._prepared(cohort), method, identities, top)
        roster = self._roster
        if roster is not None:
            roster = _normalised(replace(roster.compact()), self.scorer, fitted)
        return Gallery(self.scorer, self.front_end, fitted, roster)

    def emptied(self) -> Gallery:
        """A new gallery with the same model and calibration, and nobody in it."""
        return Gallery(self.scorer, self.front_end, self.cohort, None, self.decider)

    def add(self, X: Any, identities: Identities) -> Self:
        """Enrol new people, or more samples of known ones, as if all had come at once; in place."""
        if self.front_end and hasattr(self.front_end[0], "for_enrolment"):
            X = self.front_end[0].for_enrolment(X)
        records = self.scorer._records(self._prepared(X))
        lengths = self.scorer._lengths(records)
        people = Groups.of(identities, len(records if lengths is None else lengths))
        if not len(people):
            raise SameIdError("there are no samples to enrol")
        with self._lock:
            old, positions = self._roster, self._positions(people.labels)
            sizes, people = people.sizes, grouped_records(self.scorer, records, people)
            if old is not None:
                check_width(records, old.records)
            if old is not None and (known := positions >= 0).any():
                sizes[known] += old.sizes_of(positions[known])
                earlier, counts = old.records_of(positions[known])
                owners = np.concatenate([np.repeat(np.flatnonzero(known), counts), people.codes])
                records, people = np.vstack([earlier, records]), Groups.coded(people.labels, owners)
            newer = Roster.of(self.scorer, records, people, sizes)
            newer = _normalised(newer, self.scorer, self.cohort)
            self._roster = newer if old is None else old.updated(newer, positions)
            if self._index is not None:
                self._index.append(newer.identities[positions < 0])
        return self

    def remove(self, identities: Any) -> Self:
        """Forget one person, or each of a list; in place."""
        several = isinstance(identities, Iterable) and not isinstance(identities, str)
        names = list(dict.fromkeys(identities if several else [identities]))
        with self._lock:
            positions = self._known(names)
            if self._roster is not None and self._index is not None:
                self._roster = self._roster.without(positions)
                self._index.delete(names, positions)
        return self

    def _decider(self) -> Decider:
        if self.decider is None:
            raise NoDecision(
                "this model is not calibrated, so it gives scores and no decisions; calibrate it on"
                " people that it was not trained on (sameid calibrate, or .calibrate in Python)"
            )
        return self.decider

    def _enrolled(self) -> Roster:
        if (roster := self._roster) is None or not len(roster.identities):
            raise SameIdError("nobody is enrolled; add someone first")
        return roster

    def _known(self, names: Sequence[Hashable]) -> Array:
        """The positions of names that must all be enrolled. The caller holds the lock."""
        positions = self._positions(names)
        if (positions < 0).any():
            name = names[int(positions.argmin())]
            raise SameIdError(f"{name!r} is not in the gallery{near(name, self.identities)}")
        return positions

    def _alone(self, sample: Any, roster: Roster) -> Trials:
        """The trials of exactly one sample."""
        parts = [trials for _, trials in self._trials(self._as_batch(sample), None, roster)]
        _check_one(sum(len(trials.probes) for trials in parts))
        return parts[0]

    def _as_batch(self, sample: Any) -> Any:
        """A lone sample as a batch. The steps that read files or frames take lone ones already."""
        numbers = isinstance(sample, list | tuple) and all(isinstance(x, Real) for x in sample)
        if numbers or getattr(sample, "ndim", None) == 1:
            return np.asarray(sample)[None]
        return [sample] if isinstance(sample, str) or not hasattr(sample, "__len__") else sample

    def _positions(self, names: Sequence[Hashable]) -> Array:
        """Each name's position, or -1. The caller holds the lock."""
        if self._roster is None:
            return np.full(len(names), -1)
        if self._index is None:
            self._index = NameIndex(self._roster.identities)
        return self._index.find(names)

    def _prepared(self, samples: Any) -> Any:
        for step in self.front_end:
            samples = step.transform(samples)
        return samples

    def _trials(
        self, samples: Any, groups: Identities | None, roster: Roster | None = None
    ) -> Iterator[tuple[Array, Trials]]:
        """The trials, in parts whose probes have one size, each with the probes' positions."""
        roster, scorer = roster or self._roster, self.scorer
        if roster is None:
            raise SameIdError("nobody is enrolled yet; add someone first")
        for first, probes in self._probes(self._prepared(samples), groups):
            for size, columns in probes.by_size():
                part = probes if len(columns) == len(probes) else probes.select(columns)
                norm = self.cohort.probe_terms(scorer, part, size) if self.cohort else None
                models = scorer._against(roster.models, size)
                yield first + columns if first else columns, Trials(scorer, models, part, norm)

    def _probes(self, samples: Any, groups: Identities | None) -> Iterator[tuple[int, Probes]]:
        """Batches of probes, each with the position of its first."""
        if groups is not None:
            probes = self.scorer._probes(samples)
            yield 0, self.scorer._joined(probes, Groups.of(groups, len(probes), "groups"))
        elif self.scorer._probe_batch:
            step = self.scorer._probe_batch * thread_count()
            for first in range(0, max(len(samples), 1), step):
                yield first, self.scorer._probes(samples[first : first + step])
        else:
            yield 0, self.scorer._probes(samples)


def _check_one(count: int) -> None:
    if count != 1:
        raise SameIdError(f"a decision takes one sample at a time, and got {count}")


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
    positions = np.ascontiguousarray(positions, np.int64)
    if positions.size and np.maximum.reduce(positions.view(np.uint64)) >= limit:  # negatives too
        pair = np.argmax((positions < 0) | (positions >= limit))
        raise SameIdError(f"{name}[{pair}] is {positions[pair]}, but there are {limit} {things}")
    return positions
