"""The enrolled people of a gallery, as a value: every change gives a new roster.

Rows are only ever appended, into spare room behind the old ones, and a list of picks says which
are in use. So a change copies no vectors, and calls under way keep the roster they began with.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sameid.core.arrays import Array, Groups, aligned_empty, run_sums
from sameid.scoring.scorer import Models, Scorer

_BATCH_VALUES = 2**23


class Room:
    """Spare rows behind a roster's arrays. Only one successor of a roster may use them."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}
        self.sketch: Array | None = None  # of the first stored models; see sketch.py
        self.sketch_credit = 0

    def extend(self, name: str, old: Array | None, more: Array, expected: int = 0) -> Array:
        """``old`` followed by ``more``, with room for ``expected`` rows and a quarter more."""
        used = 0 if old is None else len(old)
        buffer = self._buffers.get(name)
        if (
            buffer is None
            or old is None
            or old.base is not buffer.base
            or used + len(more) > len(buffer)
        ):
            size = max(expected, used + len(more))
            buffer = self._buffers[name] = aligned_empty(
                (size + size // 4, *more.shape[1:]), more.dtype
            )
            if old is not None:
                buffer[:used] = old
        buffer[used : used + len(more)] = more
        return buffer[: used + len(more)]


def object_array(labels: Sequence[Hashable]) -> Array:
    """Labels in an array that gives them back unchanged."""
    return np.fromiter(labels, object, len(labels))


def grouped_records(scorer: Scorer, records: Array, people: Groups) -> Groups:
    """From the groups of some samples to those of their records."""
    if (lengths := scorer._lengths(records)) is None:
        return people
    return Groups.coded(people.labels, np.repeat(people.codes, lengths))


@dataclass(frozen=True)
class Roster:
    """``identities`` in order, and for each stored model a row of ``spans``.

    That row has its first record, its number of records, and its number of samples.
    """

    identities: Array
    records: Array
    spans: Array
    models: Models
    room: Room = field(default_factory=Room, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.identities.flags.writeable = False

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"room": Room()}

    @classmethod
    def of(
        cls, scorer: Scorer, records: Array, people: Groups, sizes: Array | None = None
    ) -> Roster:
        """The people with their models. ``sizes`` counts their samples, if records are pooled."""
        room, kept, models = Room(), None, None
        counts = np.ones(len(people), np.int64) if scorer._pooled else people.sizes
        for _, rows, starts in people.batches(max(256, _BATCH_VALUES // records.shape[1])):
            part = records[rows]
            if scorer._pooled:
                part, starts = run_sums(part, starts).astype(np.float32), np.arange(len(starts))
            kept = room.extend("records", kept, part, int(counts.sum()))
            models = _followed_by(models, scorer._models(part, starts), room, len(people))
        assert kept is not None and models is not None
        spans = np.column_stack(
            [np.cumsum(counts) - counts, counts, people.sizes if sizes is None else sizes]
        )
        return cls(object_array(people.labels), kept, spans, models)._using(room)

    def _using(self, room: Room) -> Roster:
        object.__setattr__(self, "room", room)
        return self

    @property
    def picks(self) -> Array:
        """The stored row of each identity."""
        return np.arange(len(self.identities)) if self.models.picks is None else self.models.picks

    def sizes_of(self, positions: Array | slice) -> Array:
        """How many samples the people at these positions were enrolled from."""
        picks = self.models.picks
        return self.spans[positions if picks is None else picks[positions], 2]

    def records_of(self, positions: Array) -> tuple[Array, Array]:
        """The records of the people at these positions, and how many each has."""
        first, counts = self.spans[self.picks[positions], :2].T
        ends = np.cumsum(counts)
        return (
            self.records[np.repeat(first - ends + counts, counts) + np.arange(counts.sum())],
            counts,
        )

    def with_norm(self, norm: Array) -> Roster:
        """The same people with these terms, one row for each stored model."""
        return replace(self, models=replace(self.models, norm=norm))._using(self.room)

    def updated(self, newer: Roster, positions: Array) -> Roster:
        """With ``newer``'s people at ``positions``; those at -1 are new, and go to the end."""
        known, stored = positions >= 0, len(self.spans) + np.arange(len(positions))
        picks = np.concatenate([self.picks, stored[~known]])
        picks[positions[known]] = stored[known]
        models = _followed_by(self.models, newer.models, self.room)
        roster = Roster(
            np.concatenate([self.identities, newer.identities[~known]]),
            self.room.extend("records", self.records, newer.records),
            self.room.extend(
                "spans", self.spans, newer.spans + np.array([len(self.records), 0, 0])
            ),
            replace(models, picks=None if len(picks) == len(models.vectors) else picks),
        )
        return roster._using(self.room)._tidy()

    def without(self, positions: Array) -> Roster:
        """With the people at these positions left out."""
        models = replace(self.models, picks=np.delete(self.picks, positions))
        roster = replace(self, identities=np.delete(self.identities, positions), models=models)
        return roster._using(self.room)._tidy()

    def compact(self) -> Roster:
        """The same people, with nothing stored of anyone else."""
        if self.models.picks is None:
            return self
        records, counts = self.records_of(np.arange(len(self.identities)))
        spans = np.column_stack([np.cumsum(counts) - counts, counts, self.sizes_of(slice(None))])
        return Roster(self.identities, records, spans, self.models.select(slice(None)))

    def _tidy(self) -> Roster:
        if self.models.picks is None:
            return self
        if len(self.records) == len(self.spans):  # one record each
            in_use = len(self.identities)
        else:
            in_use = self.spans[self.picks, 1].sum()
        return self.compact() if len(self.records) > 2 * in_use else self


def _followed_by(old: Models | None, more: Models, room: Room, expected: int = 0) -> Models:
    """All stored rows of ``old``, then ``more``, with one list of kinds."""
    kinds = tuple(dict.fromkeys((old.kinds if old is not None else ()) + more.kinds))
    if more.offsets is not None:
        places = np.array([kinds.index(kind) for kind in more.kinds], np.float32)
        renumbered = np.column_stack([more.offsets[:, 0], places[more.offsets[:, 1].astype(int)]])
        more = replace(more, offsets=renumbered)
    arrays = {
        name: room.extend(name, getattr(old, name, None), getattr(more, name), expected)
        for name in ("vectors", "offsets", "norm")
        if getattr(more, name) is not None
    }
    return Models(arrays["vectors"], arrays.get("offsets"), kinds, arrays.get("norm"))
