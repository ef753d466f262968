"""Trials among people that a model has not seen, from which its decisions are calibrated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sameid.core.arrays import Array, Groups, Identities, take

if TYPE_CHECKING:
    from sameid.scoring.gallery import Gallery

ENROLMENT_SIZES = 1, 3, 9, 27
_MOST_PEOPLE = 1000
_MOST_PROBES, _MOST_PROBES_EACH = 8000, 20


@dataclass(frozen=True)
class Rehearsal:
    """Scores of ``people`` people, each enrolled from ``size`` samples.

    ``apart`` says of each of the ``targets`` whether its probe is from another sitting than the
    enrolment. ``pairs`` counts the distinct (person, impostor) pairs behind ``impostors``.
    """

    size: int
    people: int
    pairs: int
    targets: Array
    apart: Array
    impostors: Array


def sittings_of(sessions: Identities | None, people: Groups) -> Array:
    """A number for each sample's sitting. With no label, a person's samples count as one."""
    if sessions is None:
        return people.codes
    pairs = (
        people.codes * len(people.codes) + Groups.of(sessions, len(people.codes), "sessions").codes
    )
    return Groups.of(pairs, len(pairs)).codes


def rehearse(empty: Gallery, samples: Any, owners: Array, sittings: Array) -> list[Rehearsal]:
    """Enrol everyone's first samples, at each size that leaves a probe, and score later ones.

    ``owners`` and ``sittings`` ``(N,)`` number each sample's person and sitting.
    """
    people = Groups.of(owners, len(owners))
    own = [x for x in np.split(people.order, people.starts[1:-1]) if len(x) > 1]
    own = [x[np.argsort(sittings[x], kind="stable")] for x in _spread(own, _MOST_PEOPLE)]
    each = min(_MOST_PROBES_EACH, _MOST_PROBES // len(own))
    probes = np.sort(np.concatenate([_spread(rows[:0:-1], each) for rows in own]))
    models = [rows[:size] for size in ENROLMENT_SIZES for rows in own if len(rows) > size]
    sizes = np.array([len(rows) for rows in models])
    empty.add(take(samples, np.concatenate(models)), np.repeat(np.arange(len(models)), sizes))
    scores = empty.score(take(samples, probes))

    same = owners[[rows[0] for rows in models], None] == owners[probes]
    fresh = same & np.array([~np.isin(probes, rows) for rows in models])
    apart = np.array([~np.isin(sittings[probes], sittings[rows]) for rows in models])
    rehearsals = []
    for size in np.unique(sizes).tolist():
        at = (sizes == size)[:, None]
        count, targets = int(at.sum()), at & fresh
        trials = scores[targets], apart[targets], scores[at & ~same]
        rehearsals.append(Rehearsal(size, count, count * (len(own) - 1), *trials))
    return rehearsals


def equal_error_rate(targets: Array, impostors: Array) -> float:
    """The least, over all thresholds, of the larger of the two error rates."""
    misses = np.arange(len(targets)) / len(targets)
    false_accepts = 1 - np.searchsorted(np.sort(impostors), np.sort(targets)) / len(impostors)
    return float(np.maximum(misses, false_accepts).min())


def _spread(items: Any, most: int) -> Any:
    """Up to ``most`` of the items, evenly spaced, from the first on."""
    return take(items, np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))
