"""Arrays that lie on disk and are read a part at a time."""

import itertools
import math
import mmap
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from sameid.core.arrays import Array
from sameid.core.budget import counted, fits
from sameid.core.errors import SameIdError
from sameid.core.scratch import ScratchFile

_RUN_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Stored:
    """An array in a file that lasts for this process or run. Indexing or ``np.asarray`` reads it.

    ``digest`` stands for its content.
    """

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    digest: str
    owner: ScratchFile | None = field(default=None, repr=False)

    @classmethod
    def written(cls, array: Array, file: IO[bytes], path: Path) -> Stored:
        """Append an array to a file that is, or will be, at ``path``."""
        array, offset = np.ascontiguousarray(array), file.tell()
        file.write(raw_bytes(array))
        return cls(str(path), offset, array.shape, array.dtype, digest_of(array))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.offset, self.shape, self.dtype, self.digest)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """Its size once read."""
        return math.prod(self.shape) * self.dtype.itemsize

    def part(self, begin: int, end: int) -> Stored:
        """Some consecutive rows, still on disk."""
        if (begin, end) == (0, len(self)):
            return self
        return replace(
            self,
            offset=self.offset + begin * (self.nbytes // len(self)),
            shape=(end - begin, *self.shape[1:]),
            digest=f"{self.digest}[{begin}:{end}]",
        )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and (rows := range(len(self))[key]) and rows.step == 1:
            return np.asarray(self.part(rows.start, rows.stop))
        if isinstance(key, int | np.integer):
            return self[key : key + 1 or None][0]
        return np.asarray(self)[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read_into(np.empty(self.shape, self.dtype)), dtype)

    def read_into(self, out: Array) -> Array:
        """Fill a contiguous array of this size and type."""
        try:
            with open(self.path, "rb") as file:  # noqa: PTH123  (this is done for each recording)
                file.seek(self.offset)
                whole = file.readinto(raw_bytes(out)) == out.nbytes
        except OSError as error:
            raise SameIdError(
                f"cannot read the stored data in {self.path}: {error.strerror}. It must stay until"
                " the work ends, and a cluster's workers must see it under that name"
            ) from None
        if not whole:
            raise SameIdError(f"the stored data in {self.path} were cut short; run again")
        return out


class Rows:
    """Rows of one shape, picked from arrays in memory or on disk as if those lay end to end.

    Indexing gives ``Rows`` and copies nothing; ``np.asarray`` gathers them.
    """

    def __init__(self, blocks: Sequence[Any], picks: Array | None = None) -> None:
        self.blocks = blocks
        self.starts = np.cumsum([0, *map(len, blocks)])
        self.picks = np.arange(self.starts[-1]) if picks is None else picks
        self.shape = (len(self.picks), *blocks[0].shape[1:])
        self.nbytes = math.prod(self.shape) * 4

    @classmethod
    def of(cls, *parts: Any) -> Rows:
        """The rows of float32 arrays, ``Stored`` and ``Rows``, one part after the other."""
        blocks: list[Any] = []
        picks, first = [], 0
        for part in parts:
            rows = part if isinstance(part, Rows) else cls([part])
            blocks += rows.blocks
            picks.append(first + rows.picks)
            first += rows.starts[-1]
        return cls(blocks, np.concatenate(picks))

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, rows: Any) -> Rows:
        picks = self.picks[rows]
        owners = np.searchsorted(self.starts, picks, side="right") - 1
        used, places = np.unique(owners, return_inverse=True)
        rest = Rows([self.blocks[number] for number in used] or self.blocks[:1], picks)
        rest.picks = picks - self.starts[owners] + rest.starts[places]
        return rest

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        out = np.empty(self.shape, np.float32)
        owners = np.searchsorted(self.starts, self.picks, side="right") - 1
        own = self.picks - self.starts[owners]
        # Runs of neighbours within one block, cut so that no read needs a large buffer.
        begins = (np.diff(own, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
        begins[:: max(1, _RUN_BYTES // max(1, out[:1].nbytes))] = True
        cuts = [*np.flatnonzero(begins).tolist(), len(self)]
        for begin, end in itertools.pairwise(cuts):
            block, first = self.blocks[owners[begin]], int(own[begin])
            if isinstance(block, Stored):
                block.part(first, first + end - begin).read_into(out[begin:end])
            else:
                out[begin:end] = read(block, slice(first, first + end - begin))
        return np.asarray(out, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Stored rows travel by name, and others by value."""
        if all(isinstance(block, Stored) for block in self.blocks):
            return Rows, (self.blocks, self.picks)
        return Rows, ([np.asarray(self)],)

    @property
    def source(self) -> Array | None:
        """The one array in memory that ``picks`` index, if there is such."""
        return self.blocks[0] if len(self.blocks) == 1 and not on_disk(self.blocks[0]) else None


def raw_bytes(array: Array) -> Any:
    """The memory of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def digest_of(array: Array) -> str:
    """A checksum of the values, in row order."""
    return xxh3_128_hexdigest(raw_bytes(np.ascontiguousarray(array)))


def on_disk(array: object) -> bool:
    """Whether this is an array to be read in parts: ``Stored``, a memory map, an h5py dataset."""
    if isinstance(array, np.ndarray):
        return shared_mapping(array) is not None
    return isinstance(getattr(array, "dtype", None), np.dtype) and hasattr(array, "__getitem__")


def read(array: Any, key: int | slice) -> Any:
    """``array[key]``. A memory map's pages are let go with it, so that the process stays small."""
    part = array[key]
    if (mapping := shared_mapping(part)) is not None and hasattr(mapping, "madvise"):
        part = np.asarray(part.data)  # no copy, but views of it now keep this very array alive
        weakref.finalize(part, mapping.madvise, mmap.MADV_DONTNEED).atexit = False
    return part


def shared_mapping(array: object) -> mmap.mmap | None:
    """The mapping behind a view of a memory map, unless it may hold changes that its file lacks."""
    mode = "c"
    while isinstance(array, np.ndarray):
        mode, array = getattr(array, "mode", None) or mode, array.base
    return array if isinstance(array, mmap.mmap) and mode != "c" else None


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Nested lists, tuples and dicts, with ``function`` applied to everything else in them."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(mapped(function, item) for item in value)
    return function(value)


def kept(value: Any) -> Any:
    """Nested values whose arrays stay in memory while the budget lasts, and then go to disk."""

    def place(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        return counted(array) if fits(array.nbytes) else spilled(array)

    return mapped(place, value)


def held(value: Any) -> Any:
    """Nested values with their stored arrays read into memory, if the budget has room for all."""

    def away(array: Any) -> bool:
        return isinstance(array, Stored) or (isinstance(array, Rows) and array.source is None)

    sizes: list[int] = []
    mapped(lambda x: sizes.append(x.nbytes) if away(x) else None, value)
    if not sizes or not fits(sum(sizes)):
        return value
    return mapped(lambda x: counted(np.asarray(x)) if away(x) else x, value)


def spilled(array: Array) -> Stored:
    """The array, written to a scratch file of its own."""
    try:
        file = ScratchFile()
        with file.path.open("xb") as stream:
            return replace(Stored.written(array, stream, file.path), owner=file)
    except OSError as error:
        raise SameIdError(
            f"the data outgrow the memory budget, and cannot be written to disk: {error}. Free"
            " some space, raise --memory, or point TMPDIR (with the cache on, XDG_CACHE_HOME) to a"
            " larger disk"
        ) from None


def stacked(*parts: Any) -> Any:
    """The rows of all parts: one array if they are all in memory and fit again, else ``Rows``."""
    if all(type(part) is np.ndarray for part in parts) and fits(sum(x.nbytes for x in parts)):
        return counted(np.concatenate(parts))
    return Rows.of(*parts)
