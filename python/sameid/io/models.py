"""Opening a model file, whoever wrote it."""

from typing import Any

from sameid.io.files import PathLike
from sameid.io.hdf5 import open_hdf5
from sameid.io.storage import read_own


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote."""
    with open_hdf5(path) as file:
        return read_own(file)
