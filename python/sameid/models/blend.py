"""Two back ends over one front end, as one scorer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sameid.core.arrays import Array, Groups, Identities, take
from sameid.core.errors import SameIdError, check_number, quietly
from sameid.core.estimator import derived
from sameid.core.reporting import remark
from sameid.models.fitting import Batch, fit_together
from sameid.models.system import System
from sameid.scoring.engine import Trials
from sameid.scoring.gallery import Gallery
from sameid.scoring.roster import Roster
from sameid.scoring.scorer import Models, Probes, Scorer

_LEAST_WEIGHT = 0.2
_SCALE_SAMPLES = 300


class Blend(Scorer):
    """A weighted sum of two ``branches``, systems by name: one for small corpora, one for large.

    Each is scaled by the spread of its scores between different training people. With P of those,
    the second has the weight ``P / (P + crossover)``, at most 0.8; under 0.2, it is left out.
    The weights are a rule and not learnt, since training data rarely show the channels to come.

    Fitted: ``systems_`` and their ``weights_``, scaling included; ``summary_`` says the same.
    """

    _pooled = False

    def __init__(
        self, branches: Mapping[str, System] | None = None, *, crossover: float = 40
    ) -> None:
        self.branches = branches
        self.crossover = crossover

    def fit(
        self, X: Any, identities: Identities, earlier: Sequence[Any] = (), items: Any = None
    ) -> Self:
        """Train the branches. A ``System`` also passes its ``earlier`` steps and their input."""
        self._check_settings()
        assert self.branches is not None
        people = Groups.of(identities, len(X))
        second = min(len(people) / (len(people) + self.crossover), 1 - _LEAST_WEIGHT)
        shares = dict(zip(self.branches, [1 - second, second], strict=True))
        if second < _LEAST_WEIGHT:
            shares = {next(iter(shares)): 1.0}
        self.systems_: list[System] = [clone(self.branches[name]) for name in shares]
        whole = [System(*earlier, *system.steps, norm=system.norm) for system in self.systems_]
        for _ in fit_together(whole, Batch.of([X], people.codes, items, len(earlier))):
            pass
        for system, fitted in zip(self.systems_, whole, strict=True):
            system.steps = fitted.steps[len(earlier) :]

        rows = np.unique(np.linspace(0, len(X) - 1, _SCALE_SAMPLES).astype(int))
        sample, others = take(X, rows), people.codes[rows, None] != people.codes[rows]
        with quietly():
            scores = [system.enroll(sample, rows).score(sample)[others] for system in self.systems_]
        spreads = [x.std(dtype=float) if len(x) else 0 for x in scores]
        self.weights_ = np.array(
            [share / (x or 1) for share, x in zip(shares.values(), spreads, strict=True)]
        )
        self.widths_ = np.array([branch.widths(sample) for branch in self._branches()])
        blended = " and ".join(f"{name} ({share:.0%})" for name, share in shares.items())
        self.summary_ = f"uses {blended} for {len(people)} training people"
        remark(self.summary_)
        return self

    def _stand_in(self, share: float) -> Blend:
        assert self.branches is not None
        kept = zip(self.branches, self.systems_, strict=False)
        branches = dict(self.branches) | {name: system._stand_in(share) for name, system in kept}
        return Blend(branches, crossover=self.crossover * share)

    def _check_settings(self) -> None:
        check_number("crossover", self.crossover)
        systems = self.branches.values() if isinstance(self.branches, Mapping) else ()
        if len(systems) != 2 or not all(isinstance(system, System) for system in systems):
            raise SameIdError(
                "branches must map two names to Systems; in a recipe, list recipes' names"
            )
        for system in systems:
            system._check_settings()

    @derived
    def _branches(self) -> list[_Branch]:
        return [_Branch(system._gallery(system.steps[:-1])) for system in self.systems_]

    def _split(self, rows: Array, side: int) -> Iterator[tuple[_Branch, Array]]:
        """Each branch with its columns of records (0), models (1) or probes (2)."""
        return zip(
            self._branches(), np.split(rows, np.cumsum(self.widths_[:-1, side]), 1), strict=True
        )

    def _records(self, X: Any) -> Array:
        return np.hstack([branch.records(X) for branch in self._branches()])

    def _models(self, records: Array, starts: Array) -> Models:
        people = Groups.coded(
            list(range(len(starts) - 1)), np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        )
        return Models(
            np.hstack([branch.models(own, people) for branch, own in self._split(records, 0)])
        )

    def _probes(self, X: Any) -> Probes:
        return Probes(np.hstack([branch.probes(X) for branch in self._branches()]))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        rows = [branch.joined(own, groups) for branch, own in self._split(probes.vectors, 2)]
        return Probes(np.hstack(rows), sizes=groups.sizes)

    def _tile(self, models: Array, probes: Array) -> Array:
        sides = zip(self.weights_, self._split(models, 1), self._split(probes, 2), strict=True)
        return np.sum(
            [
                float(weight) * branch.scores(left, right)
                for weight, (branch, left), (_, right) in sides
            ],
            0,
        )


@dataclass(frozen=True)
class _Branch:
    """One system's models and probes as rows, which end in the terms that the engine applies.

    A model's are its offset, kind, gain and shift; a probe's, its scale, size and three of the
    cohort.
    """

    gallery: Gallery

    def widths(self, samples: Any) -> list[int]:
        one = take(samples, np.arange(1))
        records = self.records(one)
        return [
            x.shape[1] for x in (records, self.models(records, Groups.of([0], 1)), self.probes(one))
        ]

    def records(self, samples: Any) -> Array:
        return self.gallery.scorer._records(self.gallery._prepared(samples))

    def models(self, records: Array, people: Groups) -> Array:
        scorer, cohort = self.gallery.scorer, self.gallery.cohort
        models, terms = (
            Roster.of(scorer, records, people).models,
            np.zeros((len(people), 4), np.float32),
        )
        if models.offsets is not None:
            terms[:, 0], terms[:, 1] = (
                models.offsets[:, 0],
                np.take(models.kinds, models.offsets[:, 1].astype(int)),
            )
        if cohort is not None:
            terms[:, 2:] = cohort.model_terms(scorer, models)
        return np.hstack([models.vectors, terms])

    def probes(self, samples: Any) -> Array:
        probes = self.gallery.scorer._probes(self.gallery._prepared(samples))
        return self._rows(probes, np.ones(len(probes), int))

    def joined(self, rows: Array, groups: Groups) -> Array:
        return self._rows(self.gallery.scorer._joined(self._probes_in(rows), groups), groups.sizes)

    def scores(self, models: Array, rows: Array) -> Array:
        scorer, probes = self.gallery.scorer, self._probes_in(rows)
        people = Models.with_offsets(models[:, :-4], models[:, -4], models[:, -3].astype(int))
        people = scorer._against(replace(people, norm=models[:, -2:]), int(rows[0, -4]))
        return Trials(
            scorer, people, probes, rows[:, -3:].T.copy() if self.gallery.cohort else None
        ).matrix()

    def _probes_in(self, rows: Array) -> Probes:
        return Probes(rows[:, :-5], rows[:, -5], rows[:, -4].astype(int))

    def _rows(self, probes: Probes, sizes: Array) -> Array:
        terms = np.ones((len(probes), 5), np.float32)
        terms[:, 0], terms[:, 1] = 1 if probes.scales is None else probes.scales, sizes
        for size in np.unique(sizes).tolist() if self.gallery.cohort else ():
            assert self.gallery.cohort is not None
            own = np.flatnonzero(sizes == size)
            terms[own, 2:] = self.gallery.cohort.probe_terms(
                self.gallery.scorer, probes.select(own), size
            ).T
        return np.hstack([probes.vectors, terms])
