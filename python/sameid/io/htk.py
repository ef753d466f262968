"""HTK's parameter files: a header of 12 bytes, then frames."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError

_HEADER_BYTES = 12
_BASE, _COMPRESSED, _CHECKSUM, _QUANTISED = 0x3F, 0x400, 0x1000, 0x4000
_LAST_BASE = 11
_NOT_FEATURES = {0: "a waveform", 5: "16-bit reflection coefficients", 10: "discrete symbols"}


class _Header(NamedTuple):
    order: str
    frames: int
    period: int
    frame_bytes: int
    kind: int

    @property
    def size(self) -> int:
        """Of the whole file, less any checksum."""
        return _HEADER_BYTES + self.frames * self.frame_bytes


def _header(path: Path) -> _Header | None:
    """HTK writes big-endian numbers unless told otherwise; the file's size tells which."""
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    for order in "><" if len(head) == _HEADER_BYTES else "":
        header = _Header(order, *struct.unpack(f"{order}IiHH", head))
        checksum = path.stat().st_size - header.size
        sound = header.period >= 0 and header.frame_bytes and header.kind & _BASE <= _LAST_BASE
        if sound and checksum in (0, 2 * bool(header.kind & _CHECKSUM)):
            return header
    return None


def is_htk(path: Path) -> bool:
    """Whether the file begins with a header that matches its size."""
    return _header(path) is not None


def read_htk(path: Path) -> Array:
    """Float32 ``(frames, D)``, in HTK's order: energy or c0 last of each part."""
    if (header := _header(path)) is None:
        raise SameIdError("its size does not match an HTK header")
    held = "VQ indices" if header.kind & _QUANTISED else _NOT_FEATURES.get(header.kind & _BASE)
    if held:
        raise SameIdError(f"this HTK file holds {held}; only real-valued features are read")
    body, floats = path.read_bytes()[_HEADER_BYTES : header.size], f"{header.order}f4"
    compressed = bool(header.kind & _COMPRESSED)
    width, rest = divmod(header.frame_bytes, 2 if compressed else 4)
    if rest or header.frames < 4 * compressed:
        raise SameIdError("its HTK header is damaged")
    if not compressed:
        return np.frombuffer(body, floats).reshape(-1, width).astype(np.float32)
    # Two vectors, which count as four frames, turn each 16-bit q into (q + B) / A.
    scales, offsets = np.frombuffer(body, floats, 2 * width).reshape(2, width)
    codes = np.frombuffer(body[8 * width :], f"{header.order}i2").reshape(-1, width)
    with np.errstate(all="ignore"):
        return ((codes + offsets) / scales).astype(np.float32)
