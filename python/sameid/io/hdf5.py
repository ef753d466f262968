"""HDF5 files. Those that are read may be damaged, or point to other files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.io.files import PathLike

_MOST_EXPANSION = 1100  # what deflate can reach


@contextmanager
def open_hdf5(path: PathLike) -> Iterator[h5py.File]:
    """The open file. Whatever goes wrong within the block is reported under its name."""
    if not Path(path).is_file():
        raise SameIdError(f"cannot read {path}: there is no such file")
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except SameIdError as error:
        raise SameIdError(f"cannot read {path}: {error}") from None
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise SameIdError(
            f"cannot read {path}: it is damaged, cut short or of another kind ({error})"
        ) from None


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """A file to fill. It is built in memory, since HDF5 can crash on a disk that is full."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        yield file
    path.write_bytes(image.getvalue())


def dataset_names(file: h5py.File) -> list[str]:
    """The full name of every dataset that lies in the file itself."""
    names: list[str] = []
    file.visititems(
        lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None
    )
    return names


def read_dataset(file: h5py.File, name: str) -> Array:
    """An array that lies in this very file. Text comes as ``str``."""
    node = file
    for part in name.split("/"):
        if not isinstance(node.get(part, getlink=True), h5py.HardLink | None):
            raise SameIdError(f"{name} is a link, which could lead to another file")
        node = node[part]
    if node.is_virtual or node.external:
        raise SameIdError(f"{name} is a link to another file")
    if node.nbytes > file.id.get_filesize() * (_MOST_EXPANSION if node.compression else 2):
        raise SameIdError(f"it is damaged: {name} is larger than the file could hold")
    return np.asarray(node.asstr("utf-8")[()] if h5py.check_string_dtype(node.dtype) else node[()])
