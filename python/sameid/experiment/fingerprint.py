"""Short names for inputs and for the code, which change whenever a result could."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from xxhash import xxh3_128

import sameid
from sameid.core import ISA
from sameid.core.stores import Rows, Stored, digest_of
from sameid.features.archives import open_file

_LIBRARIES = "numpy", "scipy", "soundfile", "soxr", "pillow", "opencv-contrib-python-headless"


def fingerprint(value: Any) -> str:
    """Of nested values, models and functions. Arrays and files count by their content."""
    return xxh3_128("\0".join(_words(value)).encode(errors="backslashreplace")).hexdigest()


def _words(value: Any) -> Iterator[str]:
    parts: Any = ()
    match value:
        case None | bool() | int() | float() | str() | bytes() | np.generic() | np.dtype():
            yield repr(value)
        case np.ndarray() if value.dtype.hasobject:
            parts = [value.tolist()]
        case np.ndarray() | Stored():
            digest = value.digest if isinstance(value, Stored) else digest_of(value)
            yield f"{value.dtype.str} {value.shape} {digest}"
        case Rows():
            parts = [value.blocks, value.picks]
        case Path():
            yield f"{value!r} {_content(value)}"
        case dict():
            parts = [sorted(value.items())]
        case list() | tuple():
            yield f"{len(value)} items"
            parts = value
        case FunctionType():
            yield f"{value.__module__}.{value.__qualname__}:{value.__code__.co_firstlineno}"
            parts = [[cell.cell_contents for cell in value.__closure__ or ()]]
        case type() | BuiltinFunctionType():
            yield f"{value.__module__}.{value.__qualname__}"
        case _:  # by what it would be rebuilt from
            parts = [value.__reduce_ex__(4)]
    for part in parts:
        yield from _words(part)


def _content(path: Path) -> str:
    try:
        with open_file(path) as file:
            return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[call-overload]
    except OSError, ValueError:  # whoever reads it will say why
        return "unreadable"


@cache
def code_version() -> dict[str, str]:
    """What decides the bits of a result, besides its inputs."""
    root = Path(sameid.__file__).parent
    sources = xxh3_128(b"".join(path.read_bytes() for path in sorted(root.rglob("*.py"))))
    versions = {"sameid": f"{sameid.__version__} ({sources.hexdigest()[:12]})", "SAMEID_ISA": ISA}
    for name in _LIBRARIES:
        versions[name] = next((x.version for x in metadata.distributions(name=name)), "absent")
    return versions
