"""Opening a model file, whoever wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.io import kaldi
from sameid.io.arrays import read_arrays
from sameid.io.back_end import plda_from_diagonal
from sameid.io.files import PathLike
from sameid.io.hdf5 import open_hdf5
from sameid.io.storage import read_own
from sameid.models.averaging import AverageFirst
from sameid.models.plda import PLDA
from sameid.models.system import System
from sameid.models.transforms import Affine, LengthNorm


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote, or another toolkit's back end. Nothing is unpickled or run.

    Kaldi's ``plda`` gives a ``PLDA`` with Kaldi's default ``length_norm="model"``, and its
    ``mean.vec`` and ``transform.mat`` give arrays. A folder of Kaldi's, VBx's, pyannote's or
    WeSpeaker's files gives the whole back end.
    """
    path = Path(path)
    if path.is_dir():
        return _load_folder(path)
    if not path.is_file():
        raise SameIdError(f"cannot read {path}: there is no such file")
    with path.open("rb") as file:
        head = file.read(64).removeprefix(b"\0B").lstrip()
    if head.startswith(b"<"):
        return _kaldi_plda(path, "model")
    if head.startswith((b"[", b"FV ", b"DV ", b"FM ", b"DM ")):
        return kaldi.read_array(path)
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            if file.attrs.get("format") == b"sameid":
                return read_own(file)
    elif not head.startswith(b"PK"):
        raise SameIdError(
            f"cannot read {path}: it is no model of sameid, Kaldi, WeSpeaker, VBx or pyannote"
        )
    return _from_arrays(path)


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as missing:
        raise SameIdError(
            f"cannot read {path}: it is no model that sameid knows; it lacks {missing}"
        ) from None
    except (ValueError, TypeError) as error:
        raise SameIdError(
            str(error) if str(path) in str(error) else f"cannot read {path}: {error}"
        ) from None


def _kaldi_plda(path: Path, length_norm: str | None) -> PLDA:
    reader = kaldi.Reader(path).begin()
    reader.expect("<Plda>")
    arrays = reader.array(), reader.array(), reader.array()
    reader.expect("</Plda>")
    with _named(path):
        return plda_from_diagonal(*arrays, length_norm)


def _from_arrays(path: Path) -> PLDA | System:
    """pyannote's plda.npz, or WeSpeaker's file."""
    arrays = read_arrays(path)
    with _named(path):
        scales = bool(arrays.get("normalize_length", 0))
        transform = arrays["tr"] if "tr" in arrays else arrays["transform"]
        plda = plda_from_diagonal(
            arrays["mu"], transform, arrays["psi"], "simple" if scales else None
        )
        return System(LengthNorm(len(transform) ** 0.5), plda) if scales else plda


def _load_folder(folder: Path) -> Any:
    def has(name: str) -> bool:
        return (folder / name).is_file()

    with _named(folder):
        if has("xvec_transform.npz"):
            return _two_stages(
                read_arrays(folder / "xvec_transform.npz"), _from_arrays(folder / "plda.npz"), 0.5
            )
        if has("transform.h5"):
            return _two_stages(
                read_arrays(folder / "transform.h5"), _kaldi_plda(folder / "plda", None), 0
            )
        if has("plda.h5"):
            model = _from_arrays(folder / "plda.h5")
            mean = (
                [Affine.from_parameters(read_arrays(folder / "mean_vec.npy")[""])]
                if has("mean_vec.npy")
                else []
            )
            return System(*mean, *(model.steps if isinstance(model, System) else [model]))
        if not has("plda"):
            raise SameIdError(f"{folder} is a folder with no back end in it; name the model's file")
        plda = _kaldi_plda(folder / "plda", "model")
        if not has("mean.vec"):
            return plda
        mean_vector, projection, offset = kaldi.read_array(folder / "mean.vec"), None, None
        if has("transform.mat"):  # a further column is an offset
            projection = kaldi.read_array(folder / "transform.mat").T
            if len(projection) == len(mean_vector) + 1:
                projection, offset = projection[:-1], projection[-1]
        first = Affine.from_parameters(mean_vector, projection, offset)
        return AverageFirst(System(first, LengthNorm(len(plda.mean_) ** 0.5), plda))


def _two_stages(arrays: dict[str, Array], plda: Any, power: float) -> System:
    """VBx scales vectors to length 1, pyannote to their dimension to the power one half."""
    first = Affine.from_parameters(arrays["mean1"])
    second = Affine.from_parameters(None, arrays["lda"], -arrays["mean2"])
    lengths = (LengthNorm(size**power) for size in arrays["lda"].shape)
    return System(first, next(lengths), second, next(lengths), plda)
