"""What a GMM makes of each recording (thesis 3.2-3.4, 3.15)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, as_numbers, blocks, check_finite
from sameid.core.budget import counted, fits
from sameid.core.errors import SameIdError
from sameid.core.stores import Rows, on_disk, read, stacked

if TYPE_CHECKING:
    from sameid.models.gmm import GMM


class Statistics:
    """Posterior-weighted sums of N recordings under one ``ubm``, in float32.

    ``counts`` ``(N, C)`` are in frames. ``sums`` ``(N, C, D)`` are of the frames less each
    component's mean, and ``squares``, where they were asked for, of the squares of the same.
    Indexing works as on an array of N items, and always gives ``Statistics``.

    Those that outgrow the memory budget, and those given as memory maps or h5py datasets, stay on
    disk. Trainers stream them; the three attributes then read them whole, so index first.
    """

    def __init__(
        self,
        counts: ArrayLike,
        sums: ArrayLike,
        ubm: "GMM",  # noqa: UP037
        squares: ArrayLike | None = None,
    ) -> None:
        self.ubm = ubm._snapshot()
        components, width = ubm.means_.shape
        self._counts = _checked(counts, "counts", (*np.shape(counts)[:1], components))
        shape = len(self._counts), components, width
        self._sums = _checked(sums, "sums", shape)
        self._squares = None if squares is None else _checked(squares, "squares", shape)
        counts = self.counts
        if (wrong := (counts < 0).any(1) | ~counts.any(1)).any():
            raise SameIdError(f"counts: row {wrong.argmax()} is negative somewhere, or all zero")

    @classmethod
    def _of(cls, counts: Any, sums: Any, ubm: GMM, squares: Any) -> Statistics:
        """From arrays or ``Rows`` that are known to be sound."""
        self = object.__new__(cls)
        self._counts, self._sums, self.ubm, self._squares = counts, sums, ubm, squares
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("counts", "sums", "ubm", "squares")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._of(**state)))

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return "<Statistics of {} recordings, {} components, {} features>".format(*self._sums.shape)

    def __getitem__(self, rows: Any) -> Statistics:
        if isinstance(rows, tuple):  # scikit-learn writes X[rows, ...]
            (rows,) = (part for part in rows if part is not Ellipsis)
        if isinstance(rows, int | np.integer):
            rows = [rows]
        squares = None if self._squares is None else _picked(self._squares, rows)
        return self._of(_picked(self._counts, rows), _picked(self._sums, rows), self.ubm, squares)

    @property
    def shape(self) -> tuple[int]:
        """``(N,)``."""
        return (len(self),)

    @property
    def in_memory(self) -> bool:
        """Whether ``counts``, ``sums`` and ``squares`` are at hand, and not read when asked for."""
        return not any(isinstance(x, Rows) for x in (self._counts, self._sums, self._squares))

    @property
    def counts(self) -> Array:
        """``(N, C)``."""
        return _whole(self._counts)

    @property
    def sums(self) -> Array:
        """``(N, C, D)``."""
        return _whole(self._sums)

    @property
    def squares(self) -> Array | None:
        """``(N, C, D)``, or None."""
        return None if self._squares is None else _whole(self._squares)

    @property
    def supervectors(self) -> Array:
        """``sums`` as ``(N, C * D)``."""
        return self.sums.reshape(len(self), self.ubm.means_.size)


def _whole(values: Any) -> Array:
    if not isinstance(values, Rows):
        return values
    array = np.asarray(values)
    array.flags.writeable = False  # a change to this copy would be lost
    return array


def _picked(values: Any, rows: Any) -> Any:
    """``values[rows]``, which is a copy only if the budget has room."""
    if isinstance(rows, slice) or isinstance(values, Rows):
        return values[rows]
    rows = np.arange(len(values))[rows]
    return counted(values[rows]) if fits(len(rows) * values[:1].nbytes) else Rows([values], rows)


def _checked(values: Any, name: str, shape: tuple[int, ...]) -> Any:
    def single(part: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(as_numbers(part, name), np.float32)

    stays = on_disk(values)
    values = values if stays else single(values)
    if values.shape != shape:
        raise SameIdError(f"{name} must have the shape {shape} for this UBM, not {values.shape}")
    for rows in blocks(len(values), 256):
        check_finite(single(read(values, rows)), name, rows.start)
    return Rows([values]) if stays else values


def as_statistics(X: object, ubm: GMM | None = None) -> Statistics:
    """Refuse anything but ``Statistics``, and those of another UBM than ``ubm``."""
    if not isinstance(X, Statistics):
        raise SameIdError(
            f"expected Statistics, not {type(X).__name__}; pass the frames through GMM.transform"
        )
    if ubm is not None and not ubm._same_as(X.ubm):
        raise SameIdError(
            "these statistics come from another UBM than the one this model was fitted on; "
            "compute them with the model's own, ubm_"
        )
    return X


def joined(batches: Sequence[Any]) -> Any:
    """Batches of statistics (less their squares), of vectors or of recordings, as one."""
    if not isinstance(first := batches[0], Statistics):
        return (
            np.vstack(batches) if isinstance(first, np.ndarray) else [x for b in batches for x in b]
        )
    counts, sums = (stacked(*(getattr(x, name) for x in batches)) for name in ("_counts", "_sums"))
    return Statistics._of(counts, sums, first.ubm, None)
