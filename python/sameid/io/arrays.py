"""The named arrays of a .npy, .npz or HDF5 file. Nothing is unpickled."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.io.files import PathLike
from sameid.io.hdf5 import dataset_names, open_hdf5, read_dataset


def read_arrays(path: PathLike) -> dict[str, Array]:
    """Every array in the file, by name; the one array of a .npy has the name ``""``."""
    if not Path(path).is_file():
        raise SameIdError(f"cannot read {path}: there is no such file")
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            return {name: read_dataset(file, name) for name in dataset_names(file)}
    try:
        with Path(path).open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            return (
                {"": loaded}
                if isinstance(loaded, np.ndarray)
                else {x: np.asarray(loaded[x]) for x in loaded}
            )
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        SyntaxError,
        TypeError,
        zipfile.BadZipFile,
        zlib.error,
        tokenize.TokenError,
    ) as error:
        if "Object arrays" in str(error):
            raise SameIdError(
                f"{path} holds pickled objects, which sameid never loads; save plain arrays, with"
                " text as np.array(names, str)"
            ) from None
        reason = "" if "pickle" in str(error) else f" ({error})"
        raise SameIdError(
            f"cannot read {path}: it is damaged, or neither NumPy's nor HDF5{reason}"
        ) from None


def plain_array(arrays: Mapping[str, Array]) -> Array:
    """The one array of a file. Bob's ``arrayset`` is a list, which may have a single item."""
    if len(arrays) != 1:
        raise SameIdError(f"it holds {len(arrays)} arrays, where one is expected")
    ((name, values),) = arrays.items()
    return values[0] if name == "arrayset" and values.shape[:1] == (1,) else values
