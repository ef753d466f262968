"""Opening a model file, whoever wrote it."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.io import bob, kaldi, kaldi_models
from sameid.io.arrays import read_arrays
from sameid.io.back_end import plda_from_diagonal
from sameid.io.files import PathLike
from sameid.io.hdf5 import open_hdf5
from sameid.io.storage import read_own
from sameid.models.averaging import AverageFirst
from sameid.models.chain import thawed
from sameid.models.gmm import GMM
from sameid.models.ivector import IVector
from sameid.models.plda import PLDA
from sameid.models.system import System
from sameid.models.transforms import Affine, LengthNorm

_PICKLES = b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"


def load(path: PathLike, *, ubm: GMM | PathLike | None = None) -> Any:
    """Read what ``save`` wrote, or a model of another toolkit. Nothing is unpickled or run.

    Kaldi's ``final.dubm`` gives a ``GMM``, ``final.ie`` an ``IVector``, ``plda`` a ``PLDA`` with
    Kaldi's default ``length_norm="model"``, and ``mean.vec`` and ``transform.mat`` arrays. A folder
    of Kaldi's, VBx's, pyannote's or WeSpeaker's files gives the whole back end. Bob's files give
    the model or ``System`` that they hold.

    ``ubm``, a GMM or its file, is for what is stored without one: Bob's statistics and subspaces,
    and Kaldi's extractor, whose default is the ``.ubm`` or ``.dubm`` of its own name.
    """
    path = Path(path)
    model = _load_folder(path) if path.is_dir() else _load_file(path)
    if isinstance(model, partial):
        mixture = None if ubm is None else _as_ubm(ubm)
        with _named(path):
            return model(mixture)
    if ubm is not None:
        raise SameIdError(f"{path} needs no UBM, or holds its own; leave out --ubm (ubm=)")
    return model


def _load_file(path: Path) -> Any:
    """The model; or, if it lacks its UBM, a ``partial`` that makes it from one."""
    if not path.is_file():
        raise SameIdError(f"cannot read {path}: there is no such file")
    with path.open("rb") as file:
        head = file.read(64).removeprefix(b"\0B").removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(b"<"):
        return _from_kaldi(path)
    if head.startswith((b"[", b"FV ", b"DV ", b"FM ", b"DM ")):
        return kaldi.read_array(path)
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            if file.attrs.get("format") == b"sameid":
                return read_own(file)
    elif head.startswith(_PICKLES):
        raise SameIdError(
            f"cannot read {path}: it is a pickle, which could run any code. If it is a model of"
            " Bob 3, save its arrays with numpy.savez, as docs/from-bob.md shows"
        )
    elif not head.startswith(b"PK"):
        raise SameIdError(
            f"cannot read {path}: it is no model of sameid, Bob, Kaldi, WeSpeaker, VBx or pyannote"
        )
    arrays = read_arrays(path)
    if not bob.is_bobs(arrays):
        return _from_arrays(path, arrays)
    if bob.lacks_ubm(arrays):
        return partial(bob.read_bob, arrays)
    with _named(path):
        return bob.read_bob(arrays, None)


def _as_ubm(ubm: object) -> GMM:
    """A GMM, or the one in a system; either may be given as its file."""
    is_file = isinstance(ubm, str | os.PathLike)
    model = load(ubm) if isinstance(ubm, str | os.PathLike) else ubm
    mixture = thawed(model.named_steps.get("gmm") if isinstance(model, System) else model)
    if not isinstance(mixture, GMM):
        found = f"{type(model).__name__}{f' in {ubm}' * is_file}"
        raise SameIdError(f"the UBM must be a GMM, not the {found}")
    mixture._check_fitted()
    return mixture


def _from_kaldi(path: Path) -> Any:
    reader = kaldi.Reader(path).begin()
    with _named(path):
        match kind := reader.word():
            case "<Plda>":
                return _kaldi_plda(path, "model")
            case "<DiagGMM>" | "<FullGMM>":
                return kaldi_models.read_gmm(reader, kind)
            case "<IvectorExtractor>":
                return partial(_kaldi_extractor, kaldi_models.read_extractor(reader), path)
        raise SameIdError(
            f"it begins with {kind[:40]}; of Kaldi's models, sameid reads <DiagGMM>, <FullGMM>,"
            " <IvectorExtractor> and <Plda>"
        )


def _kaldi_extractor(extractor: kaldi_models.Extractor, path: Path, ubm: GMM | None) -> IVector:
    beside = [x for x in map(path.with_suffix, (".ubm", ".dubm")) if x.is_file() and x != path]
    if ubm is None and not beside:
        raise SameIdError("Kaldi stores its UBM apart; name that with --ubm (ubm= in Python)")
    return extractor.over(_as_ubm(beside[0]) if ubm is None else ubm)


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # what a damaged number spoils is refused as not finite
            yield
    except KeyError as missing:
        raise SameIdError(
            f"cannot read {path}: it is no model that sameid knows; it lacks {missing}"
        ) from None
    except (ValueError, TypeError, IndexError) as error:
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


def _from_arrays(path: Path, arrays: dict[str, Array] | None = None) -> PLDA | System:
    """pyannote's plda.npz, or WeSpeaker's file."""
    arrays = arrays or read_arrays(path)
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
