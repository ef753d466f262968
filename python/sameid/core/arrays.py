"""Users' arrays and labels, checked and brought into the forms that the core takes."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sameid.core import native
from sameid.core.errors import SameIdError
from sameid.core.parallel import thread_count

Array = NDArray[Any]
Identities = Iterable[Hashable]
"""One label for each sample: any text or integers."""

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def as_numbers(values: ArrayLike, name: str) -> Array:
    """A float32 or float64 array, copied only if it is neither."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise SameIdError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype in _FLOATS:
        return array
    if array.dtype.kind not in "biuf":
        raise SameIdError(f"{name} must be real numbers, not {array.dtype.name}")
    return array.astype(np.result_type(array.dtype, np.float32) if array.itemsize < 8 else float)


def as_matrix(values: ArrayLike, name: str, width: int | None = None) -> Array:
    """A float32 or float64 matrix with contiguous rows. Its values are not looked at."""
    array = as_numbers(values, name)
    if array.ndim != 2 or not array.shape[1]:
        raise SameIdError(f"{name} must have the shape (rows, features), not {array.shape}")
    if width is not None and array.shape[1] != width:
        raise SameIdError(
            f"{name}: {array.shape[1]} features, but the model was trained on {width}"
        )
    if array.strides[1] == array.itemsize and array.flags.aligned:
        return array
    if array.strides[0] == array.itemsize and array.flags.aligned:  # NumPy transposes slowly
        native.transpose(array.T, out := np.empty(array.shape, array.dtype), thread_count())
        return out
    return np.require(array, requirements=["C", "A"])


def check_finite(array: Array, name: str, first_row: int = 0) -> None:
    """Refuse NaN and infinities, naming the first row that has one."""
    for rows in blocks(len(array), max(1, 2**20 // max(1, array[:1].size))):
        finite = np.isfinite(array[rows])
        if not finite.all():
            place = np.unravel_index(finite.argmin(), finite.shape)
            row = first_row + rows.start + place[0]
            raise SameIdError(f"{name}: row {row} holds {array[rows][place]}; remove or mend it")


def blocks(total: int, step: int) -> Iterator[slice]:
    """Consecutive slices of ``step`` positions that cover ``total``."""
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised view that starts on a cache line, unless it is too small to gain by that."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    if size < 4096:
        return np.empty(shape, dtype)[:]
    raw = np.empty(size * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Groups:
    """Samples grouped by label.

    ``labels`` are in order of first appearance, and ``codes`` ``(N,)`` index them. Group i holds
    the samples ``order[starts[i]:starts[i + 1]]``.
    """

    labels: list[Hashable]
    codes: Array
    order: Array
    starts: Array

    @classmethod
    def of(cls, labels: Identities | None, samples: int, name: str = "identities") -> Groups:
        """Group ``samples`` samples by their labels, which are checked."""
        if labels is None or isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
            raise SameIdError(f"{name} must be a list with one label for each sample")
        numbers: dict[Hashable, int] = {}
        listed = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
        if len(listed) != samples:
            raise SameIdError(f"{samples} samples came with {len(listed)} {name}; give one each")
        try:
            codes = np.fromiter((numbers.setdefault(x, len(numbers)) for x in listed), np.int64)
        except TypeError:
            raise SameIdError(f"{name} must be a flat list of text or integers") from None
        names = list(numbers)
        if not set(map(type, names)) <= {str, int}:
            names = [x.item() if isinstance(x, np.generic) else x for x in names]
            for number, label in enumerate(names):
                if not isinstance(label, str | int | float) or label != label:
                    row = np.argmax(codes == number)
                    raise SameIdError(f"{name}: row {row} is {label!r}, not text or an integer")
        return cls.coded(names, codes)

    @classmethod
    def coded(cls, labels: list[Hashable], codes: Array) -> Groups:
        """Group samples by their positions in ``labels``, each of which is used."""
        starts = np.concatenate([[0], np.cumsum(np.bincount(codes))]).astype(np.int64)
        return cls(labels, codes, np.argsort(codes, kind="stable"), starts)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sizes(self) -> Array:
        """The number of samples in each group."""
        return np.diff(self.starts)

    @property
    def turns(self) -> Array:
        """Each sample's place within its group, from 0."""
        turns = np.empty(len(self.codes), np.int64)
        turns[self.order] = np.arange(len(turns)) - np.repeat(self.starts[:-1], self.sizes)
        return turns

    def batches(self, samples: int) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of whole groups of about ``samples`` samples: (groups, their samples, starts)."""
        for run in whole_runs(self.starts, samples):
            starts = self.starts[run.start : run.stop + 1]
            yield run, self.order[starts[0] : starts[-1]], starts - starts[0]

    def totals(self, values: Array) -> Array:
        """Each group's sum of rows, added in float64 and given in the rows' own type."""
        totals = np.empty((len(self), *values.shape[1:]), values.dtype)
        for groups, rows, starts in self.batches(max(1, 2**20 // values[:1].size)):
            totals[groups] = run_sums(values[rows], starts)
        return totals


def whole_runs(starts: Array, rows: int, most: int | None = None) -> Iterator[slice]:
    """Runs of the parts between ``starts``: up to ``most`` that fit in ``rows``, or else one."""
    first = 0
    while first < len(starts) - 1:
        reach = starts.searchsorted(starts[first] + rows, side="right") - 1
        last = min(max(int(reach), first + 1), first + (most or len(starts)))
        yield slice(first, last)
        first = last


def run_sums(values: Array, starts: Array) -> Array:
    """The float64 sum of each ``values[starts[i]:starts[i + 1]]``; lone rows stay as they are."""
    if len(starts) - 1 == len(values):
        return values
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(values)), np.arange(len(values)), starts))
    return (members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def take(samples: Any, rows: Array) -> Any:
    """Some rows of an array, of ``Statistics`` or of a list."""
    if hasattr(samples, "iloc"):  # pandas would index by label
        return samples.iloc[rows]
    return samples[rows] if hasattr(samples, "shape") else [samples[row] for row in rows]
