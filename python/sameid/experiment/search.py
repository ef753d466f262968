"""Trying several values of some settings, and keeping those with the lowest EER on dev."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sameid.core.errors import SameIdError, quietly
from sameid.evaluation.measures import evaluate
from sameid.experiment.recipes import settings_of
from sameid.experiment.testing import Outcome
from sameid.models.system import System
from sameid.scoring.labels import both_kinds

MOST_COMBINATIONS = 1000
NEEDS_DEV = "a search over several values needs a dev group, with trials of both kinds"


class Search:
    """Each system under every combination of those ``values`` whose settings it has.

    ``choose`` gives the unfitted systems by name, under further settings. ``systems`` are all the
    variants, whose names begin with their system's.
    """

    def __init__(
        self,
        choose: Callable[[dict[str, Any]], dict[str, System]],
        values: Mapping[str, Sequence[Any]],
    ) -> None:
        for key, options in values.items():
            if not isinstance(options, list | tuple | range) or not options:
                raise SameIdError(f"the search for {key} needs a list of values, not {options!r}")
        if (count := math.prod(map(len, values.values()))) > MOST_COMBINATIONS:
            raise SameIdError(
                f"{count:,} combinations are more than the limit of {MOST_COMBINATIONS}"
            )
        self.systems: dict[str, System] = {}
        self._variants: dict[int, tuple[str, dict[str, Any]]] = {}
        for combination in itertools.product(*values.values()):
            tried = dict(zip(values, combination, strict=True))
            for name, system in choose(tried).items():
                own = {key: x for key, x in tried.items() if key in settings_of(system)}
                if self.systems.setdefault(f"{name} {_label(own)}".strip(), system) is system:
                    self._variants[id(system)] = name, own
        self.names = list(dict.fromkeys(name for name, _ in self._variants.values()))

    def best(self, outcomes: Iterable[tuple[System, Outcome]]) -> dict[str, Outcome]:
        """Each system's best variant, the first on a tie. Its run says how the others fared."""
        order, errors = list(self._variants), dict[int, float]()
        best: dict[str, tuple[tuple[float, int], Outcome]] = {}
        for system, outcome in outcomes:
            name, own = self._variants[key := id(system)]
            errors[key] = _dev_error(outcome) if own else 0
            rank = errors[key], order.index(key)
            if name not in best or rank < best[name][0]:
                best[name] = rank, outcome
        chosen = {}
        for name in self.names:
            (_, place), outcome = best[name]
            tried = [(own, errors[x]) for x, (of, own) in self._variants.items() if of == name]
            if own := self._variants[order[place]][1]:
                figures = "; ".join(f"{_label(x)}: {error:.2%}" for x, error in tried)
                run = replace(
                    outcome.run,
                    notes=[f"picked {_label(own)} (EER on dev: {figures})", *outcome.run.notes],
                    search=[{"settings": x, "dev_eer": error} for x, error in tried],
                )
                outcome = replace(outcome, run=run)
            chosen[name] = outcome
        return chosen


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _dev_error(outcome: Outcome) -> float:
    trials = outcome.run.trials["dev"]
    if not both_kinds(trials["target"].to_numpy()):
        raise SameIdError(NEEDS_DEV)
    with quietly():
        return evaluate(trials["score"], trials["target"]).eer
