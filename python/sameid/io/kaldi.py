"""Kaldi's vectors and matrices, binary, text or compressed, alone or in ark and scp files.

Sizes in a file are checked against the file before anything is allocated, and commands are never
run.
"""

import math
import mmap
import os
import re
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.io.files import PathLike
from sameid.io.text import read_text

_WORD = re.compile(rb"\s*([^\s\0]{1,4096})(?:\s|\Z)")
_END = re.compile(rb"\s*\Z")
_TEXT_ARRAY = re.compile(rb"\s*\[([^\[\]]*)\]")
_SCP_ENTRY = re.compile(
    r"(?s)(.*?)(?::(\d{1,18}))?(?:\[(\d{1,9}:\d{1,9}|:)?(?:,(\d{1,9}:\d{1,9}|:))?\])?"
)
_PLAIN = {"FV": ("<f4", 1), "DV": ("<f8", 1), "FM": ("<f4", 2), "DM": ("<f8", 2)}


class Reader:
    """A place in one of Kaldi's files."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.position, self.binary = path, 0, False
        try:
            if not Path(path).is_file():
                raise SameIdError(f"cannot read {path}: there is no such file")
            with Path(path).open("rb") as file:
                empty = not file.read(1)
                self.data = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise SameIdError(f"cannot read {path}: {error.strerror}") from None
        self.position = 3 * (self.data[:3] == b"\xef\xbb\xbf")

    def fault(self, expected: str) -> SameIdError:
        """The error for finding something else here."""
        ended = "; the file is cut short" if self.at_end() else ""
        return SameIdError(f"{self.path}, byte {self.position}: expected {expected}{ended}")

    def at_end(self) -> bool:
        """Whether only white space is left."""
        return bool(_END.match(self.data, self.position))

    def begin(self) -> Reader:
        """Start an object, which says whether it is binary."""
        self.binary = self.data[self.position : self.position + 2] == b"\0B"
        self.position += 2 * self.binary
        return self

    def word(self, expected: str = "a token") -> str:
        """A key or a token."""
        if not (found := _WORD.match(self.data, self.position)):
            raise self.fault(expected)
        try:
            word = found[1].decode()
        except UnicodeDecodeError:
            raise self.fault(f"{expected} in UTF-8") from None
        self.position = found.end()
        return word

    def expect(self, token: str) -> None:
        """Pass over this token."""
        if self.word(token) != token:
            raise self.fault(token)

    def array(self) -> Array:
        """A vector or a matrix. Text gives float64."""
        if not self.binary:
            return self._text_array()
        token = self.word(wanted := "a vector or matrix of real numbers")
        if token in _PLAIN:
            kind, dimensions = _PLAIN[token]
            return self._values(kind, *(self._size() for _ in range(dimensions)))
        if token in ("CM", "CM2", "CM3"):
            return self._compressed(token)
        raise self.fault(f"{wanted}, not {token[:20]!r}")

    def triangle(self) -> Array:
        """The lower triangle of a symmetric matrix, as a float64 square."""
        if self.binary:
            if (token := self.word(wanted := "a symmetric matrix")) not in ("FP", "DP"):
                raise self.fault(wanted)
            size = self._size()
            values = self._values("<f4" if token == "FP" else "<f8", size * (size + 1) // 2)
        else:
            values = self._text_array(flat=True)
            size = math.isqrt(2 * len(values))
            if size * (size + 1) != 2 * len(values):
                raise self.fault("a triangle of numbers")
        lower = np.zeros((size, size))
        lower[np.tril_indices(size)] = values
        return lower

    def count(self) -> int:
        """A lone whole number, from 0 up."""
        if self.binary:
            return self._size()
        if not (word := self.word("a count")).isdecimal():
            raise self.fault("a count")
        return int(word)

    def real(self) -> float:
        """A lone real number."""
        if self.binary:
            if (width := self._bytes(1)[0]) not in (4, 8):
                raise self.fault("a number")
            return float(self._values(f"<f{width}", 1)[0])
        word = self.word("a number")
        try:
            return float(word)
        except ValueError:
            raise self.fault("a number") from None

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= len(self.data) - self.position:
            raise self.fault(f"{count} more bytes, but the file is cut short or damaged")
        self.position += count
        return self.data[self.position - count : self.position]

    def _size(self) -> int:
        width, size = struct.unpack("<bi", self._bytes(5))
        if width != 4 or size < 0:
            raise self.fault("a size")
        return size

    def _values(self, kind: str, *shape: int) -> Array:
        if min(shape) < 0 or (not min(shape) and max(shape) > len(self.data)):
            raise self.fault(f"a possible shape, not {shape}")
        size = shape[0] * (shape[1] if len(shape) > 1 else 1) * int(kind[-1])
        return np.frombuffer(self._bytes(size), kind).reshape(shape)

    def _text_array(self, flat: bool = False) -> Array:
        if not (found := _TEXT_ARRAY.match(self.data, self.position)):
            raise self.fault("numbers between [ and ]")
        is_matrix = not flat and found[1].lstrip(b" \t\r").startswith(b"\n")
        rows = (
            [x.split() for x in found[1].splitlines() if x.strip()]
            if is_matrix
            else found[1].split()
        )
        try:
            values = np.array(rows, np.float64)
        except ValueError:
            raise self.fault("numbers, as many in each row") from None
        self.position = found.end()
        return values

    def _compressed(self, token: str) -> Array:
        least, span, rows, columns = struct.unpack("<ffii", self._bytes(16))
        if not abs(least) + abs(span) < 1e38:
            raise self.fault("a finite range of values")
        if token != "CM":
            kind, steps = ("<u2", 65535) if token == "CM2" else ("<u1", 255)
            return self._values(kind, rows, columns) * np.float32(span / steps) + np.float32(least)
        # Each column has its own quartiles, for which the bytes 0, 64, 192 and 255 stand.
        quartiles = least + span / 65535 * self._values("<u2", columns, 4)
        codes = self._values("<u1", columns, rows)
        piece = (codes > 64).astype(np.intp) + (codes > 192)
        knots = np.array([0, 64, 192, 255])
        low, high = (np.take_along_axis(quartiles, piece + side, 1) for side in (0, 1))
        share = (codes - knots[piece]) / np.diff(knots)[piece]
        return (low + (high - low) * share).T.astype(np.float32, order="C")


def read_array(path: PathLike) -> Array:
    """A file of one vector or matrix, such as ``mean.vec`` or ``transform.mat``."""
    reader = Reader(path).begin()
    values = reader.array()
    if not reader.at_end():
        raise reader.fault("the end of the file")
    return values


def read_ark(path: PathLike) -> Iterator[tuple[str, Array]]:
    """Each key of an archive, with its vector or matrix."""
    reader = Reader(path)
    while not reader.at_end():
        key = reader.word("a key")
        yield key, reader.begin().array()


def ark_entries(path: Path) -> Iterator[tuple[str, str]]:
    """Each key of an archive, with the entry that an scp would have for it."""
    reader = Reader(path)
    while not reader.at_end():
        yield reader.word("a key"), f"{path}:{reader.position}"
        reader.begin().array()


def read_lines(path: PathLike) -> Iterator[tuple[str, str, int]]:
    """The key, the rest and the number of each line of a list, such as an scp or ``utt2spk``."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            key, rest = [*line.strip().split(None, 1), ""][:2]
            yield key, rest, number


def is_command(entry: str) -> bool:
    """Whether Kaldi would run this entry of an scp."""
    return entry.endswith("|") or entry.startswith("|")


def split_entry(entry: str) -> tuple[str, str | None, str | None, str | None]:
    """The file, offset, rows and columns of ``file:offset[rows,columns]``."""
    found = _SCP_ENTRY.fullmatch(entry)
    assert found is not None
    return found[1], found[2], found[3], found[4]


def scp_entries(path: PathLike, root: Path | None = None) -> Iterator[tuple[str, str, int]]:
    """The lines of an scp, with absolute paths.

    Files are sought from ``root``; or else from the working folder, the scp's own, the two above
    that (a recipe's, for ``data/train/wav.scp``), and lastly by their bare name beside the scp.
    """
    folder = Path(path).absolute().parent

    @cache
    def located(name: str) -> Path:
        if root is not None:
            return (root / name).absolute()
        starts = Path.cwd(), folder, folder.parent.parent, folder.parent
        places = [*(start / name for start in starts), folder / Path(name).name]
        return next(filter(os.path.isfile, places), places[0])

    for key, entry, number in read_lines(path):
        if is_command(entry):
            raise SameIdError(
                f"{path}, line {number}: this is a command, and sameid runs none; write its output"
                " to a file, and list that"
            )
        if not (name := split_entry(entry)[0]):
            raise SameIdError(f"{path}, line {number}: expected a key and a file")
        yield key, f"{located(name)}{entry[len(name) :]}", number


def read_entry(entry: str, reader: Reader | None = None) -> Array:
    """What an entry of an scp points to. ``reader`` is its file, if that is open already."""
    name, offset, *ranges = split_entry(entry)
    reader = reader or Reader(name)
    reader.position = min(int(offset or 0), len(reader.data))
    return _cut(reader.begin().array(), *ranges)


def read_scp(path: PathLike) -> Iterator[tuple[str, Array]]:
    """Each key of an scp, with its vector or matrix."""
    reader = None
    for key, entry, number in scp_entries(path):
        try:
            name = split_entry(entry)[0]
            reader = reader if reader and reader.path == name else Reader(name)
            yield key, read_entry(entry, reader)
        except (SameIdError, OSError) as error:
            raise SameIdError(f"{path}, line {number}: {error}") from None


def _cut(values: Array, *ranges: str | None) -> Array:
    """Kaldi's inclusive ranges of rows and columns."""
    for axis, given in enumerate(ranges):
        if given and given != ":":
            first, last = map(int, given.split(":"))
            if axis >= values.ndim or not first <= last < values.shape[axis]:
                raise SameIdError(f"the range {given} does not fit the shape {values.shape}")
            values = values.take(range(first, last + 1), axis)
    return values


def binary_array(values: Array) -> bytes:
    """A float32 or float64 vector or matrix in Kaldi's binary form, without the leading mark."""
    token = ("F" if values.dtype == np.float32 else "D") + " VM"[values.ndim]
    sizes = b"".join(struct.pack("<bi", 4, size) for size in values.shape)
    return f"{token} ".encode() + sizes + values.astype(_PLAIN[token][0]).tobytes()
