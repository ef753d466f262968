"""Trials among people held out of training, by which models choose their own settings."""

from dataclasses import dataclass

import numpy as np

from sameid.core.arrays import Array, Groups

_LEAST_PEOPLE = 3  # in a fold
_ENOUGH_PEOPLE = 400  # over all folds
_MOST_ENROLLED, _MOST_PROBES = 3, 20  # of each person


@dataclass(frozen=True)
class Fold:
    """The held-out ``people``, by number, and the rows that ``enrol`` and that ``probe``."""

    people: Array
    enrol: Array
    probe: Array
    targets: Array  # (people, probes)


def deal_folds(people: Groups, count: int, rng: np.random.Generator) -> list[Fold]:
    """Up to ``count`` folds of those with several samples; none if they are too few to tell."""
    testable = rng.permutation(np.flatnonzero(people.sizes > 1))
    size = min(max(len(testable) // count, _LEAST_PEOPLE), _ENOUGH_PEOPLE)
    if len(testable) < 3 * _LEAST_PEOPLE:
        return []
    folds = []
    for start in range(0, min(len(testable) - size + 1, count * size, _ENOUGH_PEOPLE), size):
        held_out = testable[start : start + size]
        own = [people.order[people.starts[x] : people.starts[x + 1]] for x in held_out]
        parts = [np.split(rows, [min(_MOST_ENROLLED, len(rows) // 2)]) for rows in own]
        enrol = np.concatenate([first for first, _ in parts])
        probe = np.concatenate([rest[:: -(-len(rest) // _MOST_PROBES)] for _, rest in parts])
        folds.append(Fold(held_out, enrol, probe, held_out[:, None] == people.codes[probe]))
    return folds
