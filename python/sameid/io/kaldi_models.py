"""Kaldi's mixtures and i-vector extractor. See docs/from-kaldi.md."""

from typing import NamedTuple

import numpy as np

from sameid.core.arrays import Array, check_finite
from sameid.core.errors import SameIdError
from sameid.io.kaldi import Reader, binary_array
from sameid.models.gmm import GMM
from sameid.models.ivector import IVector

_MOST_CORRELATION = 1e-6  # more than rounding leaves in a diagonal matrix


def read_gmm(reader: Reader, kind: str) -> GMM:
    """The rest of a ``<DiagGMM>``, or of a ``<FullGMM>`` whose covariances are diagonal."""
    full = kind == "<FullGMM>"
    if (token := reader.word()) == "<GCONSTS>":  # optional, and they follow from the rest
        reader.array()
        token = reader.word()
    if token != "<WEIGHTS>":
        raise reader.fault("<WEIGHTS>")
    weights = reader.array()
    reader.expect("<MEANS_INVCOVARS>" if full else "<MEANS_INVVARS>")
    scaled_means = reader.array()
    reader.expect("<INV_COVARS>" if full else "<INV_VARS>")
    if full:
        advice = "use the diagonal UBM (final.dubm), or make one with fgmm-global-to-gmm"
        precisions = _diagonals(reader, weights.size, advice)
    else:
        precisions = reader.array()
    reader.expect(f"</{kind[1:]}")
    if precisions.shape != scaled_means.shape:
        raise SameIdError(
            f"its means {scaled_means.shape} and variances {precisions.shape} do not fit together"
        )
    variances = _inverted(precisions)
    return GMM.from_parameters(weights, scaled_means * variances, variances)


def binary_gmm(gmm: GMM) -> bytes:
    """A whole ``final.dubm``."""
    means, variances = gmm.means_, gmm.variances_
    with np.errstate(divide="ignore", over="ignore"):  # an empty component's constant is -inf
        terms = np.log(2 * np.pi * variances) + means**2 / variances
        parts = {
            "GCONSTS": np.log(gmm.weights_) - terms.sum(1) / 2,
            "WEIGHTS": gmm.weights_,
            "MEANS_INVVARS": means / variances,
            "INV_VARS": 1 / variances,
        }
        parts = {name: values.astype(np.float32) for name, values in parts.items()}
    if not (
        np.isfinite(parts["MEANS_INVVARS"] + parts["INV_VARS"]) & (parts["INV_VARS"] > 0)
    ).all():
        raise SameIdError("its variances do not fit Kaldi's single precision; rescale the features")
    body = b"".join(f"<{name}> ".encode() + binary_array(x) for name, x in parts.items())
    return b"\0B<DiagGMM> " + body + b"</DiagGMM> "


class Extractor(NamedTuple):
    """Component c has the mean ``loading[c] @ w``, where w's prior mean is (offset, 0, ...)."""

    loading: Array
    variances: Array
    offset: float

    def over(self, ubm: GMM) -> IVector:
        """The model that gives what ``ivector-extract`` writes: w less its prior mean."""
        if self.variances.shape != ubm.means_.shape:
            raise SameIdError(
                f"it is for (components, features) = {self.variances.shape}, but the UBM has"
                f" {ubm.means_.shape}"
            )
        means = self.loading[..., 0] * self.offset
        return IVector.from_parameters(ubm, self.loading, self.variances, means)


def read_extractor(reader: Reader) -> Extractor:
    """The rest of an ``<IvectorExtractor>``."""
    reader.expect("<w>")
    if reader.array().size:
        raise SameIdError(
            "its weights depend on the i-vector (--use-weights=true), which sameid's total"
            " variability cannot express; use the output of ivector-extract with --embeddings"
        )
    reader.expect("<w_vec>")
    reader.array()
    reader.expect("<M>")
    loadings = [reader.array() for _ in range(reader.count())]
    if len({x.shape for x in loadings}) != 1 or loadings[0].ndim != 2 or not loadings[0].size:
        raise reader.fault("matrices of one shape in <M>")
    reader.expect("<SigmaInv>")
    advice = (
        "use the output of ivector-extract with --embeddings, or train from a diagonal UBM with"
        " ivector-extractor-acc-stats --update-variances=false"
    )
    variances = _inverted(_diagonals(reader, len(loadings), advice))
    reader.expect("<IvectorOffset>")
    offset = reader.real()
    reader.expect("</IvectorExtractor>")
    return Extractor(np.array(loadings), variances, offset)


def _diagonals(reader: Reader, count: int, advice: str) -> Array:
    """``(count, D)``, from as many symmetric matrices that must have nothing else."""
    diagonals = []
    for number in range(count):
        lower = reader.triangle()
        check_finite(lower, f"the inverse covariance of component {number}")
        diagonals.append(np.diag(lower))
        scales = np.sqrt(_inverted(diagonals[-1]))
        correlations: Array = np.tril(lower, -1) * np.outer(scales, scales)
        largest = np.abs(correlations).max(initial=0)
        if largest > _MOST_CORRELATION:
            raise SameIdError(
                f"it has full covariances (component {number} has partial correlations up to"
                f" {largest:.2g}), and sameid's are diagonal; {advice}"
            )
    return np.array(diagonals)


def _inverted(precisions: Array) -> Array:
    if not ((precisions > 0) & np.isfinite(precisions)).all():
        raise SameIdError("it has an inverse variance that is not a positive number")
    return 1 / precisions.astype(float)
