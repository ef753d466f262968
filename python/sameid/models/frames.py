"""Recordings of frames, read as if they lay end to end. They are never joined in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameid.core.arrays import Array, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError

SHARD_FRAMES = 2**18
_PILOT_FRAMES = 4096


class Frames:
    """One ``(frames, D)`` array, or a sequence of them, which may read each when it is asked."""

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
            self._items = [self._read(number) for number in range(len(self))]
        # A stack, such as the blocks of faces, tells its recordings' one shape without reading all.
        self.stacked = len(getattr(X, "shape", ())) == 3 and len(X) > 0
        shapes = [self[number].shape for number in range(1 if self.stacked else len(self))]
        shapes *= len(self) if self.stacked else 1
        self.width = shapes[0][1] if shapes else width or 0
        for number, shape in enumerate(shapes):
            if shape[1] != self.width:
                raise SameIdError(
                    f"recording {number} has {shape[1]} features, but recording 0 has {self.width}"
                )
        self.starts = np.cumsum([0, *(shape[0] for shape in shapes)], dtype=np.int64)
        self.count = int(self.starts[-1])

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, number: int) -> Array:
        return self._read(number) if self._lazy else self._items[number]

    def _read(self, number: int) -> Array:
        return as_matrix(self._items[number], self._name(number), self._model_width)

    def _name(self, number: int) -> str:
        return "frames" if self.single else f"recording {number}"

    def refuse_empty(self) -> None:
        """Refuse a recording without frames."""
        if not (lengths := np.diff(self.starts)).all():
            raise SameIdError(f"{self._name(int(lengths.argmin()))}: there are no frames in it")

    def shards(self) -> list["Shard"]:
        """Runs of a fixed number of frames, wherever the recordings begin and end."""
        return [Shard(self, part.start, part.stop) for part in blocks(self.count, SHARD_FRAMES)]

    def take(self, positions: Array) -> Array:
        """The frames at rising positions, which must be finite."""
        cuts = np.searchsorted(positions, self.starts)
        parts = [
            self[number][positions[cuts[number] : cuts[number + 1]] - self.starts[number]]
            for number in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        taken = np.concatenate(parts)
        if not np.isfinite(taken).all():
            self._refuse_values()
        return taken

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``count`` different frames at random, or all if there are no more."""
        if count >= self.count:
            return self.take(np.arange(self.count))
        return self.take(np.sort(rng.choice(self.count, count, replace=False, shuffle=False)))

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
        for number in np.flatnonzero(np.diff(self.starts)).tolist():
            check_finite(self[number], self._name(number))
            sizes = np.maximum(self[number].max(1), -self[number].min(1))
            largest = max(largest, (float(sizes.max()), number, int(sizes.argmax())))
        size, number, row = largest
        raise SameIdError(
            f"{self._name(number)}: row {row} holds {size:.3g}, too far from the rest of the data "
            "or from the model to compute with; remove or rescale it"
        ) from None


@dataclass(frozen=True)
class Shard:
    """The frames from ``begin`` up to ``end``."""

    frames: Frames
    begin: int
    end: int

    def read(self) -> tuple[Array, ...]:
        """Views of the recordings that it covers."""
        starts = self.frames.starts
        first, last = np.searchsorted(starts, [self.begin, self.end - 1], side="right") - 1
        return tuple(
            self.frames[number][max(self.begin - start, 0) : self.end - start]
            for number, start in enumerate(starts[first : last + 1].tolist(), first)
        )


def coordinates(centre: Array, spread: Array) -> Array:
    """``[centre, unit]`` for the core: a centre that float32 holds exactly, and powers of two."""
    usable = np.where(spread > 0, spread, spread.max() or 1)
    return np.stack([centre.astype(np.float32), 2 ** np.round(np.log2(usable)).clip(-100, 100)])
