"""What a GMM makes of each recording (thesis 3.2-3.4, 3.15)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, as_numbers, check_finite
from sameid.core.errors import SameIdError

if TYPE_CHECKING:
    from sameid.models.gmm import GMM


class Statistics:
    """Posterior-weighted sums of N recordings under one ``ubm``, in float32.

    ``counts`` ``(N, C)`` are in frames. ``sums`` ``(N, C, D)`` are of the frames less each
    component's mean, and ``squares``, where they were asked for, of the squares of the same.
    Indexing works as on an array of N items, and always gives ``Statistics``.
    """

    def __init__(
        self, counts: ArrayLike, sums: ArrayLike, ubm: "GMM", squares: ArrayLike | None = None
    ) -> None:
        self.ubm = ubm._snapshot()
        components, width = ubm.means_.shape
        self.counts = _checked(counts, "counts", (*np.shape(counts)[:1], components))
        shape = len(self.counts), components, width
        self.sums = _checked(sums, "sums", shape)
        self.squares = None if squares is None else _checked(squares, "squares", shape)
        if (wrong := (self.counts < 0).any(1) | ~self.counts.any(1)).any():
            raise SameIdError(f"counts: row {wrong.argmax()} is negative somewhere, or all zero")

    @classmethod
    def _of(cls, counts: Array, sums: Array, ubm: "GMM", squares: Array | None) -> "Statistics":
        """From arrays that are known to be sound."""
        self = object.__new__(cls)
        self.counts, self.sums, self.ubm, self.squares = counts, sums, ubm, squares
        return self

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return "<Statistics of {} recordings, {} components, {} features>".format(*self.sums.shape)

    def __getitem__(self, rows: Any) -> "Statistics":
        if isinstance(rows, tuple):  # scikit-learn writes X[rows, ...]
            (rows,) = (part for part in rows if part is not Ellipsis)
        if isinstance(rows, int | np.integer):
            rows = [rows]
        squares = None if self.squares is None else self.squares[rows]
        return self._of(self.counts[rows], self.sums[rows], self.ubm, squares)

    @property
    def shape(self) -> tuple[int]:
        """``(N,)``."""
        return (len(self),)

    @property
    def supervectors(self) -> Array:
        """``sums`` as ``(N, C * D)``, without a copy."""
        return self.sums.reshape(len(self), self.ubm.means_.size)


def _checked(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(as_numbers(values, name), np.float32)
    if array.shape != shape:
        raise SameIdError(f"{name} must have the shape {shape} for this UBM, not {array.shape}")
    check_finite(array, name)
    return array


def as_statistics(X: object, ubm: "GMM | None" = None) -> Statistics:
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
    counts, sums = (np.vstack([getattr(x, name) for x in batches]) for name in ("counts", "sums"))
    return Statistics._of(counts, sums, first.ubm, None)
