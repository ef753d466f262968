"""The model files of Bob 2 and 3. See docs/from-bob.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sameid.core.arrays import Array, as_numbers
from sameid.core.errors import SameIdError, warn
from sameid.io.arrays import plain_array
from sameid.io.feature_files import FeatureFiles
from sameid.models.cosine import Cosine
from sameid.models.gmm import GMM
from sameid.models.isv import ISV
from sameid.models.ivector import IVector
from sameid.models.jfa import JFA
from sameid.models.mean_vector import MeanVector
from sameid.models.plda import PLDA
from sameid.models.statistics import Statistics
from sameid.models.system import System
from sameid.models.transforms import Affine, LengthNorm

Arrays = Mapping[str, Array]

_GMM = {"m_weights", "gaussians/means"}
_OVER_A_UBM = {"sumPx", "gmmstats/sumPx", "U", "m_T", "T"}
_CLIENT = {"z", "weighted_sum"}
_OTHER = {"F", "plda/F", "input_sub", "Projector/m_weights", "array", "arrayset"}
_IDENTITY = "bob.learn.activation.Activation.Identity", "bob.machine.Activation.Identity"
_LARGEST = 1e18  # its square fits float32
_SWEEPS = 1  # of enrolment: Bob's default, which its files do not record


def is_bobs(arrays: Arrays) -> bool:
    """Whether a file's arrays have Bob's names."""
    return not arrays.keys().isdisjoint(_GMM | _OVER_A_UBM | _CLIENT | _OTHER)


def lacks_ubm(arrays: Arrays) -> bool:
    """Whether these are statistics or a subspace, which Bob stores without their UBM."""
    return not arrays.keys().isdisjoint(_OVER_A_UBM)


def read_bob(arrays: Arrays, ubm: GMM | None) -> Any:
    """What a file's arrays stand for. One that is missing raises ``KeyError``."""
    if "Projector/m_weights" in arrays:
        return _whole_system(arrays)
    if not arrays.keys().isdisjoint(_GMM):
        return _gmm(arrays)
    if not arrays.keys().isdisjoint(_CLIENT):
        raise SameIdError(
            "it is one person whom Bob enrolled, without the statistics that a gallery keeps. Load"
            " the projector or enroller, and enrol the person again"
        )
    if lacks_ubm(arrays):
        if ubm is None:
            raise SameIdError(
                "Bob stored it without its UBM; name that with --ubm (ubm= in Python)"
            )
        if "U" in arrays:
            return _over_frames(ubm, _session_model(arrays, ubm))
        if "m_T" in arrays or "sigma" in arrays:
            return _extractor(arrays, ubm)
        return _statistics(_group(arrays, "gmmstats") or arrays, ubm)
    if "plda/F" in arrays:
        plda, pca = _plda(_group(arrays, "plda")), _group(arrays, "pca")
        return System(_linear_map(pca), plda) if pca else plda
    if "F" in arrays:
        return _plda(arrays)
    if "input_sub" in arrays:
        return _linear_map(arrays)
    return plain_array(arrays)


def _group(arrays: Arrays, name: str) -> Arrays:
    start = f"{name}/"
    return {key.removeprefix(start): x for key, x in arrays.items() if key.startswith(start)}


def _shaped(arrays: Arrays, name: str, *shape: int) -> Array:
    """A finite float64 array. Bob flattens some axes, and adds others of length 1."""
    values = as_numbers(arrays[name], name).astype(float)
    if len(shape) > 1 and shape[-1] < 0 and values.ndim > 1:  # a rank, which is stored last
        shape = *shape[:-1], values.shape[-1]
    if not values.size or (shape != (-1,) and values.size != np.prod(shape)):
        raise SameIdError(
            f"{name} has the shape {values.shape}, but its UBM or the rest of the model needs"
            f" {shape}"
        )
    if not (sound := np.abs(values) < _LARGEST).all():
        raise SameIdError(f"{name} holds {values.flat[sound.argmin()]}, so the file is damaged")
    return values.reshape(shape)


def _gmm(arrays: Arrays) -> GMM:
    if "gaussians/means" in arrays:
        names = "weights", "gaussians/means", "gaussians/variances"
        return GMM.from_parameters(*(arrays[name] for name in names))
    weights = _shaped(arrays, "m_weights", -1)
    width = arrays["m_gaussians0/m_mean"].size
    means, variances = (
        [_shaped(arrays, f"m_gaussians{number}/{part}", width) for number in range(len(weights))]
        for part in ("m_mean", "m_variance")
    )
    return GMM.from_parameters(weights, means, variances)


def _statistics(arrays: Arrays, ubm: GMM) -> Statistics:
    means = ubm.means_
    counts = _shaped(arrays, "n", len(means), 1)
    sums, squares = (_shaped(arrays, name, *means.shape) for name in ("sumPx", "sumPxx"))
    centred = sums - counts * means
    squares = np.maximum(squares - (sums + centred) * means, 0)
    return Statistics(counts.T, centred[None], ubm, squares[None])


def _session_model(arrays: Arrays, ubm: GMM) -> ISV | JFA:
    shape = ubm.means_.shape
    sessions = _shaped(arrays, "U", *shape, -1)
    diagonal = _shaped(arrays, "D" if "D" in arrays else "d", *shape)
    if "V" in arrays:
        identities = _shaped(arrays, "V", *shape, -1)
    else:
        priors = diagonal**2 / ubm.variances_  # Bob's trainer makes each 1 / relevance
        if np.ptp(priors) < 1e-4 * priors.mean():
            relevance = float(f"{1 / priors.mean():.6g}")
            return ISV.from_parameters(ubm, sessions, relevance).set_params(sweeps=_SWEEPS)
        warn(
            "this ISV's d is not in proportion to the UBM's deviations, so it was probably trained"
            " over another UBM. It is read as JFA with no identity subspace"
        )
        identities = np.zeros((*shape, 1))
    return JFA.from_parameters(ubm, identities, sessions, diagonal).set_params(sweeps=_SWEEPS)


def _extractor(arrays: Arrays, ubm: GMM) -> IVector:
    loading, variances = ("m_T", "m_sigma") if "m_T" in arrays else ("T", "sigma")
    shape = ubm.means_.shape
    return IVector.from_parameters(
        ubm, _shaped(arrays, loading, *shape, -1), _shaped(arrays, variances, *shape)
    )


def _linear_map(arrays: Arrays) -> Affine:
    """``((x - input_sub) / input_div) @ weights + biases``."""
    if (activation := str(arrays["activation/id"].item())) not in _IDENTITY:
        raise SameIdError(f"a linear machine ends in {activation}; only linear maps are read")
    mean = _shaped(arrays, "input_sub", -1)
    divisors = _shaped(arrays, "input_div", len(mean), 1)
    if not divisors.all():
        raise SameIdError("input_div holds a zero")
    projection = _shaped(arrays, "weights", len(mean), -1) / divisors
    return Affine.from_parameters(mean, projection, _shaped(arrays, "biases", -1))


def _plda(arrays: Arrays) -> PLDA:
    mean = _shaped(arrays, "mu", -1)
    identities, sessions = (_shaped(arrays, name, len(mean), -1) for name in "FG")
    within = sessions @ sessions.T + np.diag(_shaped(arrays, "sigma", len(mean)))
    return PLDA.from_covariances(mean, identities @ identities.T, within)


def _whole_system(arrays: Arrays) -> System:
    """A projector of bob.bio.gmm: the UBM, a subspace, and whatever follows i-vectors."""
    ubm, enroller = _gmm(_group(arrays, "Projector")), _group(arrays, "Enroller")
    if "U" in enroller:
        return _over_frames(ubm, _session_model(enroller, ubm))
    steps: list[Any] = [_extractor(enroller, ubm)]
    if whitener := _group(arrays, "Whitener"):
        steps += [_linear_map(whitener), LengthNorm()]
    steps += [_linear_map(group) for name in ("LDA", "WCCN") if (group := _group(arrays, name))]
    plda = _group(arrays, "PLDA")
    return _over_frames(ubm, *steps, MeanVector(_plda(plda) if plda else Cosine()))


def _over_frames(ubm: GMM, *steps: Any) -> System:
    return System(FeatureFiles().fit([ubm.means_]), ubm, *steps)


def gmm_for_bob3(gmm: GMM) -> tuple[dict[str, Any], dict[str, str]]:
    """The datasets and the root's attributes. The settings of training are Bob's defaults."""
    datasets = {
        "n_gaussians": len(gmm.weights_),
        "weights": gmm.weights_,
        "gaussians/means": gmm.means_,
        "gaussians/variances": gmm.variances_,
        "gaussians/variance_thresholds": _least_variance(gmm),
        "trainer": "ml",
        "convergence_threshold": 1e-5,
        "max_fitting_steps": 200,
        "update_means": True,
        "update_variances": False,
        "update_weights": False,
    }
    return datasets, {"file_version": "1.0", "writer_class": "<class 'bob.learn.em.GMMMachine'>"}


def gmm_for_bob2(gmm: GMM) -> dict[str, Any]:
    """The datasets, among which a scalar is an array of length 1."""
    components, width = gmm.means_.shape
    datasets = {"m_n_gaussians": [components], "m_n_inputs": [width], "m_weights": gmm.weights_}
    for number, (mean, variance) in enumerate(zip(gmm.means_, gmm.variances_, strict=True)):
        gaussian = {
            "m_mean": mean,
            "m_variance": variance,
            "m_variance_thresholds": np.full(width, _least_variance(gmm)),
            "m_n_inputs": [width],
            "g_norm": [np.log(2 * np.pi * variance).sum()],
        }
        datasets |= {f"m_gaussians{number}/{name}": x for name, x in gaussian.items()}
    return datasets


def _least_variance(gmm: GMM) -> float:
    """A floor that changes no variance when Bob applies it."""
    return float(min(np.finfo(float).eps, gmm.variances_.min()))
