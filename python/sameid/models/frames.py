"""Recordings of frames, read as if they lay end to end. They are never joined in memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sameid.core.arrays import Array, as_matrix, blocks, check_finite, whole_runs
from sameid.core.errors import SameIdError
from sameid.core.stores import Stored, kept, on_disk, read

SHARD_FRAMES = 2**18
_PILOT_FRAMES = 4096
_GAP = 1024  # more frames than this between two wanted ones are not read from disk
_BATCH_RECORDINGS = 256
_BATCH_FRAMES = 2**20


class Frames:
    """One ``(frames, D)`` array, or a sequence of them, which may read each when it is asked.

    An array that is ``on_disk`` is read a shard at a time.
    """

    def __init__(self, X: Any, width: int | None = None) -> None:
        if not hasattr(X, "shape") and not hasattr(X, "__getitem__") and isinstance(X, Iterable):
            X = list(X)
        if isinstance(X, str) or not hasattr(X, "__len__") or getattr(X, "ndim", 1) == 0:
            raise SameIdError(
                f"frames must be a (frames, features) array or a list of them, not {X!r}"
            )
        if getattr(X, "dtype", "O") != "O" or hasattr(X, "columns"):
            self.single = len(X.shape) != 3
        else:
            self.single = len(X) > 0 and np.ndim(X[0]) == 1
        self._items: Sequence[Any] = [X] if self.single else X
        self._model_width = width
        self._lazy = not isinstance(self._items, list | tuple)
        if not self._lazy:
            self._items = [
                item if on_disk(item) else self._checked(item, number)
                for number, item in enumerate(self._items)
            ]
        # A stack, such as the blocks of faces, tells its recordings' one shape without reading all.
        self.stacked = len(getattr(X, "shape", ())) == 3 and len(X) > 0
        shapes = [self._shape(number) for number in range(1 if self.stacked else len(self))]
        shapes *= len(self) if self.stacked else 1
        self.width = shapes[0][1] if shapes else width or 0
        for number, shape in enumerate(shapes):
            if shape[1] != self.width:
                raise SameIdError(
                    f"recording {number} has {shape[1]} features, but recording 0 has {self.width}"
                )
        self.starts = np.array([0, *itertools.accumulate(shape[0] for shape in shapes)], np.int64)
        self.count = int(self.starts[-1])

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, number: int) -> Array:
        return self.part(number, 0, int(self.starts[number + 1] - self.starts[number]))

    def part(self, number: int, begin: int, end: int) -> Array:
        """Some frames of one recording."""
        if on_disk(item := self._items[number]):
            return self._checked(read(item, slice(begin, end)), number)
        return (self._checked(item, number) if self._lazy else item)[begin:end]

    def _checked(self, item: Any, number: int) -> Array:
        return as_matrix(item, self._name(number), self._model_width)

    def _shape(self, number: int) -> tuple[int, ...]:
        item = self._items[number]
        hollow = on_disk(item) and item.dtype != object
        like = np.broadcast_to(np.zeros((), item.dtype), item.shape) if hollow else item
        if hollow and like.ndim == 2:
            return len(like), self._checked(like[:0], number).shape[1]
        return self._checked(like, number).shape

    def _handle(self, number: int, begin: int, end: int) -> Any:
        """Those frames as something that ``np.asarray`` reads, and that pickles by itself."""
        item: Any = None if self._lazy else self._items[number]
        if isinstance(item, Stored):
            return item.part(begin, end)
        return _Span(self, number, begin, end) if self._lazy or on_disk(item) else item[begin:end]

    def _spans(self, begin: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Each recording with frames in this range, and the range within it."""
        first, last = (np.searchsorted(self.starts, [begin, end - 1], side="right") - 1).tolist()
        starts = self.starts[first : last + 2].tolist()
        for number, (start, stop) in enumerate(itertools.pairwise(starts), first):
            yield number, max(begin - start, 0), min(end, stop) - start

    def _name(self, number: int) -> str:
        return "frames" if self.single else f"recording {number}"

    def refuse_empty(self) -> None:
        """Refuse a recording without frames."""
        if not (lengths := self.starts[1:] - self.starts[:-1]).all():
            raise SameIdError(f"{self._name(int(lengths.argmin()))}: there are no frames in it")

    def shards(self) -> list[Shard]:
        """Runs of a fixed number of frames, wherever the recordings begin and end."""
        return [
            Shard([self._handle(*x) for x in self._spans(part.start, part.stop)], part.start)
            for part in blocks(self.count, SHARD_FRAMES)
        ]

    def batches(self) -> Iterator[slice]:
        """Runs of whole recordings, few enough to read at once."""
        return whole_runs(self.starts, _BATCH_FRAMES, _BATCH_RECORDINGS)

    def recordings(self, rows: slice) -> Any:
        """Those recordings, unread, as a sequence that pickles without the others."""
        if self.stacked and not on_disk(self._items):
            return self._items[rows]
        lengths = np.diff(self.starts[rows.start : rows.stop + 1]).tolist()
        return [self._handle(number, 0, x) for number, x in enumerate(lengths, rows.start)]

    def take(self, positions: Array) -> Array:
        """The frames at rising positions, which must be finite."""
        edges = np.union1d(self.starts, np.arange(0, self.count, SHARD_FRAMES))
        cuts, parts = np.searchsorted(positions, edges), []
        owners = np.searchsorted(self.starts, edges, side="right") - 1
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            number = int(owners[at])
            own = positions[cuts[at] : cuts[at + 1]] - self.starts[number]
            apart = not self._lazy and on_disk(self._items[number])
            for run in np.split(own, 1 + np.flatnonzero(np.diff(own) > _GAP) if apart else []):
                parts.append(self.part(number, int(run[0]), int(run[-1]) + 1)[run - run[0]])
        taken = np.concatenate(parts)
        if not np.isfinite(taken).all():
            self._refuse_values()
        return taken

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``count`` different frames at random, or all if there are no more."""
        return self.take(self._draw(count, rng))

    def thinned(self, count: int, rng: np.random.Generator) -> Frames:
        """The same as ``sample``, within the memory budget."""
        positions = self._draw(count, rng)
        return Frames([kept(self.take(positions[x])) for x in blocks(len(positions), SHARD_FRAMES)])

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        if count >= self.count:
            return np.arange(self.count)
        return np.sort(rng.choice(self.count, count, replace=False, shuffle=False))

    def coordinates(self) -> Array:
        """A centre and a unit for each feature, from frames evenly spread."""
        positions = np.linspace(0, self.count - 1, min(self.count, _PILOT_FRAMES)).astype(np.int64)
        pilot = self.take(positions).astype(np.float64)
        if np.abs(pilot).max() > 1e30:
            self._refuse_values()
        return coordinates(pilot.mean(0), pilot.std(0))

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Turn the core's complaint about values into an error that names their place."""
        try:
            yield
        except OverflowError:
            self._refuse_values()

    def _refuse_values(self) -> None:
        largest = (0.0, 0, 0)
        for part in blocks(self.count, SHARD_FRAMES):
            for number, begin, end in self._spans(part.start, part.stop):
                if len(frames := self.part(number, begin, end)):
                    check_finite(frames, self._name(number), begin)
                    sizes = np.maximum(frames.max(1), -frames.min(1))
                    largest = max(
                        largest, (float(sizes.max()), number, begin + int(sizes.argmax()))
                    )
        size, number, row = largest
        raise SameIdError(
            f"{self._name(number)}: row {row} holds {size:.3g}, too far from the rest of the data "
            "or from the model to compute with; remove or rescale it"
        ) from None


@dataclass(frozen=True)
class _Span:
    """Frames that only this process can read, so they pickle as an array."""

    frames: Frames
    number: int
    begin: int
    end: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.frames.part(self.number, self.begin, self.end), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


class Shard(NamedTuple):
    """Consecutive frames from position ``begin``, in a part for each recording."""

    parts: list[Any]
    begin: int

    def read(self) -> tuple[Array, ...]:
        """The parts as arrays."""
        return tuple(map(np.asarray, self.parts))

    @property
    def positions(self) -> slice:
        """Of its frames among all."""
        return slice(self.begin, self.begin + SHARD_FRAMES)


def coordinates(centre: Array, spread: Array) -> Array:
    """``[centre, unit]`` for the core: a centre that float32 holds exactly, and powers of two."""
    usable = np.where(spread > 0, spread, spread.max() or 1)
    return np.stack([centre.astype(np.float32), 2 ** np.round(np.log2(usable)).clip(-100, 100)])
