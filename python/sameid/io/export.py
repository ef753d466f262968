"""Writing a GMM or a PLDA back end for another toolkit. See docs/exchange.md."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, check_choice
from sameid.io import bob
from sameid.io.back_end import BackEnd, Map
from sameid.io.files import PathLike, check_writable, writing
from sameid.io.kaldi import binary_array
from sameid.io.kaldi_models import binary_gmm
from sameid.models.chain import thawed
from sameid.models.gmm import GMM


class _Layout(NamedTuple):
    files: dict[str, bytes]
    use: str


class Exported(NamedTuple):
    """The ``files`` that were written, and how to ``use`` them so as to get sameid's scores."""

    files: list[Path]
    use: str


def export(model: Any, path: PathLike, to: str, *, overwrite: bool = False) -> Exported:
    """Write a PLDA back end for ``kaldi``, ``wespeaker``, ``vbx`` or ``pyannote``; or a GMM for
    ``kaldi``, ``bob`` (version 3) or ``bob2``.

    ``path`` names the file where the layout has just one, and otherwise a folder. A model that
    the layout cannot express is refused with the reason.
    """
    check_choice("the format", to, FORMATS)
    try:
        layout = _layout(thawed(model), to)
    except SameIdError as error:
        raise SameIdError(f"cannot write this model for {to}: {error}") from None
    path = Path(path)
    if len(layout.files) == 1 and not path.is_dir():
        targets = [path]
    elif path.is_file():
        raise SameIdError(
            f"{path} is a file, but this layout needs a folder for {', '.join(layout.files)}"
        )
    else:
        path.mkdir(parents=True, exist_ok=True)
        targets = [path / name for name in layout.files]
    for target in targets:
        check_writable(target, overwrite)
    for target, content in zip(targets, layout.files.values(), strict=True):
        with writing(target, overwrite=overwrite) as partial:
            partial.write_bytes(content)
    return Exported(targets, layout.use)


def _layout(model: Any, to: str) -> _Layout:
    if isinstance(model, GMM) and to in _GMM_WRITERS:
        model._check_fitted()
        return _GMM_WRITERS[to](model)
    hint = ""
    if to in _GMM_WRITERS and "gmm" in getattr(model, "named_steps", ()):
        hint = ". To write this system's UBM alone, pass --step gmm"
    if to not in _WRITERS:
        raise SameIdError(f"the layout holds a GMM, not a {type(model).__name__}{hint}")
    try:
        return _WRITERS[to](BackEnd.of(model))
    except SameIdError as error:
        raise SameIdError(f"{error}{hint}") from None


def _kaldi_gmm(gmm: GMM) -> _Layout:
    return _Layout({"final.dubm": binary_gmm(gmm)}, "Give it to the gmm-global-* programs.")


def _bob3_gmm(gmm: GMM) -> _Layout:
    content = _hdf5(*bob.gmm_for_bob3(gmm))
    return _Layout({"gmm.hdf5": content}, "Load with bob.learn.em.GMMMachine.from_hdf5.")


def _bob2_gmm(gmm: GMM) -> _Layout:
    use = "Load with bob.learn.em.GMMMachine(bob.io.base.HDF5File(...))."
    return _Layout({"gmm.hdf5": _hdf5(bob.gmm_for_bob2(gmm))}, use)


def _kaldi(back_end: BackEnd) -> _Layout:
    if len(back_end.stages) > 1:
        raise SameIdError(
            "it normalises length twice, and Kaldi's chain does so once; try vbx or pyannote"
        )
    norm = back_end.plda.length_norm
    scoring = f"ivector-plda-scoring --normalize-length={str(bool(norm)).lower()}"
    scoring += " --simple-length-normalization=true" * (norm == "simple")
    if not back_end.stages:
        return _Layout(
            {"plda": _kaldi_plda(*back_end.diagonal())},
            f"Score the vectors as they are with {scoring}.",
        )
    stage = back_end.stages[0]
    mean = stage.mean
    affine = np.column_stack([stage.matrix.T, stage.offset + mean @ stage.matrix])
    files = {
        "mean.vec": b"\0B" + binary_array(mean),
        "transform.mat": b"\0B" + binary_array(affine.astype(np.float32)),
        "plda": _kaldi_plda(*back_end.diagonal(len(affine) ** 0.5)),
    }
    return _Layout(
        files,
        "Pass the vectors through ivector-subtract-global-mean mean.vec, transform-vec"
        " transform.mat and ivector-normalize-length; average a person's after that; then score"
        f" with {scoring}.",
    )


def _wespeaker(back_end: BackEnd) -> _Layout:
    stages, norm = back_end.stages, back_end.plda.length_norm
    scales = len(stages) == 1 and stages[0].keeps_angles and norm == "simple"
    if not scales and (stages or norm):
        raise SameIdError(
            "WeSpeaker normalises length both before and inside its PLDA, or not at all. Train"
            " centring, LengthNorm and PLDA with length_norm='simple' (--set"
            " plda.length_norm=simple), or leave LengthNorm out"
        )
    mean, transform, psi = back_end.diagonal(len(stages[0].matrix) ** 0.5 if scales else 1)
    arrays = {"mu": mean, "transform": transform, "psi": psi, "offset": -transform @ mean}
    model = _hdf5(arrays | {"normalize_length": int(scales), "subtract_train_set_mean": 0})
    if scales and stages[0].offset.any():
        stream = io.BytesIO()
        np.save(stream, stages[0].mean)
        files = {"plda.h5": model, "mean_vec.npy": stream.getvalue()}
        return _Layout(
            files, "Subtract mean_vec.npy from the vectors, then score them with TwoCovPLDA."
        )
    return _Layout({"plda.h5": model}, "Score the vectors as they are with TwoCovPLDA.")


def _two_stages(back_end: BackEnd) -> tuple[Array, Array, Array]:
    """mean1, lda and mean2 of ``unit(unit(x - mean1) @ lda - mean2)``."""
    match back_end.stages:
        case _ if back_end.plda.length_norm:
            raise SameIdError(
                "the layout has no length normalisation inside its PLDA; set length_norm to None"
            )
        case [only] if np.linalg.matrix_rank(only.matrix) == only.matrix.shape[1]:
            return only.mean, only.matrix, np.zeros(len(only.offset))
        case [Map(keeps_angles=True) as first, second]:
            return first.mean, second.matrix * np.sign(first.matrix[0, 0]), -second.offset
    raise SameIdError(
        "the layout is unit(unit(x - mean1) @ lda - mean2), then PLDA. Train Centering, LengthNorm,"
        " LDA, LengthNorm and PLDA, or any part of that with a LengthNorm"
    )


def _vbx(back_end: BackEnd) -> _Layout:
    mean1, lda, mean2 = _two_stages(back_end)
    files = {
        "transform.h5": _hdf5({"mean1": mean1, "lda": lda, "mean2": mean2}),
        "plda": _kaldi_plda(*back_end.diagonal()),
    }
    return _Layout(files, "Give vbhmm.py --xvec-transform transform.h5 --plda-file plda.")


def _pyannote(back_end: BackEnd) -> _Layout:
    mean1, lda, mean2 = _two_stages(back_end)  # its two scalings are to sqrt(D) and sqrt(K)
    mean, transform, psi = back_end.diagonal(len(mean2) ** 0.5)
    files = {
        "xvec_transform.npz": _npz(mean1=mean1, lda=lda / len(mean1) ** 0.5, mean2=mean2),
        "plda.npz": _npz(mu=mean, tr=transform, psi=np.maximum(psi, 1e-9)),  # it divides by psi
    }
    return _Layout(
        files, "Load with pyannote.audio.utils.vbx.vbx_setup('xvec_transform.npz', 'plda.npz')."
    )


def _kaldi_plda(*arrays: Array) -> bytes:
    return b"\0B<Plda> " + b"".join(map(binary_array, arrays)) + b"</Plda> "


def _hdf5(datasets: dict[str, Any], attributes: dict[str, str] | None = None) -> bytes:
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes or {})
    return stream.getvalue()


def _npz(**arrays: Any) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


_GMM_WRITERS = {"kaldi": _kaldi_gmm, "bob": _bob3_gmm, "bob2": _bob2_gmm}
_WRITERS: dict[str, Callable[[BackEnd], _Layout]] = {
    "kaldi": _kaldi,
    "wespeaker": _wespeaker,
    "vbx": _vbx,
    "pyannote": _pyannote,
}
FORMATS = [*_WRITERS | _GMM_WRITERS]
