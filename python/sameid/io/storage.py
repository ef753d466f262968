"""sameid's own files: one HDF5 file of arrays and a JSON manifest. See docs/formats.md.

Loading calls the constructors of a fixed list of classes, and nothing else.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from importlib import import_module
from typing import Any

import h5py
import numpy as np

import sameid
from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.core.estimator import Estimator
from sameid.io.files import PathLike, writing
from sameid.io.hdf5 import new_hdf5, open_hdf5, read_dataset
from sameid.scoring.roster import object_array

VERSION = 2

_PUBLIC = """
    Affine Augment AverageFirst Blend Calibration Centering ChannelLDA Choice ColourChannels Cosine
    DCTBlocks Eigenspace Euclidean FeatureFiles FirstSampleNorm GMM Gallery HeavyTailedPLDA ISV
    IVector JFA KMeans LDA LengthNorm LikelihoodRatio MAP MFCC MeanVector PLDA Pixels RegionPCA
    Regions SIFT ScoreNorm Statistics System WCCN Whitening
"""
_EXTRAS = """
    Adequacy AttributeClassifier ClientMLP DCTMod2 Eigenvoices HOG HybridPassword LBP LearnedRatio
    MLLR MLP MaximumLikelihood PasswordHMM Rule SVM SynchronousRatio
"""
CLASSES = {
    **dict.fromkeys(_PUBLIC.split(), "sameid"),
    **dict.fromkeys(_EXTRAS.split(), "sameid.extras"),
    "Cohort": "sameid.scoring.cohort",
    "Decider": "sameid.scoring.decisions",
    "Models": "sameid.scoring.scorer",
    "Probes": "sameid.scoring.scorer",
    "Roster": "sameid.scoring.roster",
    "FrozenEstimator": "sklearn.frozen",
    "PCA": "sklearn.decomposition",
}
"""Every class that a file may name, and where it lives."""

_BIOMETRIC = "ClientMLP", "Cohort", "Roster", "SVM", "Statistics"


def class_named(name: str) -> type:
    """One of ``CLASSES``."""
    return getattr(import_module(CLASSES[name]), name)


def save(thing: object, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a model, system, gallery or statistics to one file, whole or not at all.

    A file that holds people's vectors (a gallery, or a system with a cohort) can be read by its
    owner alone.
    """
    encoder = _Encoder()
    arrays = encoder.datasets(thing)
    with (
        writing(path, overwrite=overwrite, private=encoder.biometric) as partial,
        new_hdf5(partial) as file,
    ):
        file.attrs.update(format=np.bytes_("sameid"), version=VERSION)
        file.attrs["written_by"] = np.bytes_(f"sameid {sameid.__version__}")
        for name, array in arrays.items():
            if array.size:  # in chunks of whole rows, each with a checksum
                rows = min(len(array), max(1, 2**20 // array[:1].nbytes))
                file.create_dataset(
                    name, data=array, chunks=(rows, *array.shape[1:]), fletcher32=True
                )
            else:
                file.create_dataset(name, data=array)


def stored_digest(thing: object) -> str:
    """A digest of all that ``save`` would write."""
    digest = hashlib.sha256()
    for array in _Encoder().datasets(thing).values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def is_own(path: PathLike) -> bool:
    """Whether ``save`` wrote this file."""
    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return bool(file.attrs.get("format") == b"sameid")


def read_own(file: h5py.File) -> Any:
    """What ``save`` wrote."""
    if (version := int(file.attrs["version"])) > VERSION:
        raise SameIdError(
            f"it has format version {version}, and this sameid reads up to {VERSION}; upgrade"
            " sameid"
        )
    manifest = json.loads(read_dataset(file, "manifest").tobytes())
    return _decode(manifest, lambda name: read_dataset(file, name))


class _Encoder:
    """From objects to JSON values, collecting the arrays by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.biometric = False

    def datasets(self, thing: object) -> dict[str, Array]:
        manifest = json.dumps(self.encode(thing, "arrays"), separators=(",", ":")).encode()
        return self.arrays | {"manifest": np.frombuffer(manifest, np.uint8)}

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
            value = value.item()
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OU":
                return {"labels": value.tolist()}
            self.arrays[place] = value
            return {"array": place}
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{place}/{number}") for number, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": self.encode([list(pair) for pair in value.items()], place)}
        name = type(value).__name__
        if name not in CLASSES or type(value) is not class_named(name):
            raise SameIdError(
                f"cannot save {type(value).__module__}.{name} (at"
                f" {place.removeprefix('arrays') or '/'}): files hold only sameid's own classes,"
                " since nothing is pickled"
            )
        self.biometric |= name in _BIOMETRIC
        settings, fitted = (
            {key: self.encode(item, f"{place}/{key}") for key, item in part.items()}
            for part in _state_of(value)
        )
        return {"class": name, "settings": settings, "fitted": fitted}


def _state_of(thing: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The constructor's arguments, and the attributes to set afterwards."""
    if dataclasses.is_dataclass(thing):
        return {x.name: getattr(thing, x.name) for x in dataclasses.fields(thing) if x.init}, {}
    if hasattr(thing, "get_params"):
        state = thing.__getstate__() if isinstance(thing, Estimator) else vars(thing)
        fitted = {key: item for key, item in state.items() if key.endswith("_")}
        return thing.get_params(deep=False), fitted
    return thing.__getstate__(), {}


def _decode(value: Any, read: Callable[[str], Array]) -> Any:
    match value:
        case list():
            return [_decode(item, read) for item in value]
        case {"array": name}:
            return read(name)
        case {"labels": labels}:
            return object_array(labels)
        case {"tuple": items}:
            return tuple(_decode(items, read))
        case {"dict": pairs}:
            return dict(_decode(pairs, read))
        case {"class": name, "settings": settings, "fitted": fitted}:
            if name not in CLASSES:
                raise SameIdError(
                    f"it holds a {name!r}, which this sameid does not know; upgrade sameid"
                )
            settings = {key: _decode(item, read) for key, item in settings.items()}
            thing = class_named(name)(*settings.pop("steps", ()), **settings)
            for key, item in fitted.items():
                if key.startswith("_") or not key.endswith("_"):
                    raise SameIdError(f"it is damaged: {key!r} is no fitted attribute")
                setattr(thing, key, _decode(item, read))
            return thing
    return value
