"""A PLDA back end in the one form from which other toolkits' layouts follow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from sameid.core.arrays import Array, check_finite
from sameid.core.errors import SameIdError, warn
from sameid.models.averaging import AverageFirst
from sameid.models.chain import thawed
from sameid.models.choice import Choice
from sameid.models.plda import PLDA
from sameid.models.system import System
from sameid.models.transforms import Affine, LengthNorm


@dataclass(frozen=True)
class Map:
    """``x @ matrix + offset``."""

    matrix: Array
    offset: Array

    @classmethod
    def identity(cls, width: int) -> Map:
        """The map that changes nothing."""
        return cls(np.eye(width), np.zeros(width))

    def then(self, step: Affine) -> Map:
        """This map, followed by a fitted step."""
        projection = np.eye(len(step.mean_)) if step.projection_ is None else step.projection_
        offset = (self.offset - step.mean_) @ projection
        return Map(
            self.matrix @ projection, offset if step.offset_ is None else offset + step.offset_
        )

    def scaled(self, factor: float) -> Map:
        """The same map of ``factor * x``."""
        return Map(self.matrix * factor, self.offset)

    @property
    def mean(self) -> Array:
        """A point that goes to zero, so that the map is ``(x - mean) @ matrix``."""
        return -np.linalg.lstsq(self.matrix.T, self.offset)[0]

    @property
    def keeps_angles(self) -> bool:
        """Whether it only shifts and scales."""
        rows, columns = self.matrix.shape
        return rows == columns and np.allclose(
            self.matrix, self.matrix[0, 0] * np.eye(rows), atol=0
        )


@dataclass(frozen=True)
class BackEnd:
    """Each of ``stages`` is followed by scaling to length 1; ``last`` then leads to ``plda``."""

    stages: list[Map]
    last: Map
    plda: PLDA

    @classmethod
    def of(cls, model: Any) -> BackEnd:
        """From a PLDA, or a system of linear steps and length normalisations that ends in one."""
        *steps, plda = flattened(model)
        if type(plda) is not PLDA:
            raise SameIdError(
                "only a back end that ends in Gaussian PLDA can be expressed, not"
                f" {type(plda).__name__}"
            )
        plda._check_fitted()
        for step in steps:
            if not isinstance(step, Affine | LengthNorm):
                raise SameIdError(
                    f"the step {type(step).__name__} cannot be expressed: the layout holds a back"
                    " end for vectors, of linear maps and length normalisation"
                )
        width = len(next(x for x in [*steps, plda] if not isinstance(x, LengthNorm)).mean_)
        stages: list[Map] = []
        current = Map.identity(width)
        for step in steps:
            if isinstance(step, Affine):
                current = current.then(step)
                continue
            if stages and not current.offset.any():  # a linear map does not see the earlier scaling
                earlier = stages.pop()
                current = Map(earlier.matrix @ current.matrix, earlier.offset @ current.matrix)
            stages.append(current)
            current = Map.identity(current.matrix.shape[1]).scaled(step.length)
        return cls(stages, current, plda)

    def diagonal(self, length: float = 1) -> tuple[Array, Array, Array]:
        """Kaldi's mean, square transform and psi, if the last stage scales to ``length``."""
        last = self.last.scaled(1 / length)
        mean = Map(last.matrix, last.offset - self.plda.mean_).mean
        transform, psi = self.plda.transform_ @ last.matrix.T, self.plda.psi_
        if (missing := transform.shape[1] - len(transform)) < 0 or (
            missing and self.plda.length_norm
        ):
            raise SameIdError(
                "the map before this PLDA changes the dimension in a way that cannot be folded"
                " into it"
            )
        # Directions that the map drops become ones in which people do not differ.
        rest = (
            scipy.linalg.null_space(transform).T[:missing] * np.linalg.norm(transform, axis=1).min()
        )
        return mean, np.vstack([transform, rest]), np.r_[psi, np.zeros(missing)]


def flattened(model: Any) -> list[Any]:
    """The transformers and the scorer, out of whatever wraps them."""
    model = thawed(model)
    if isinstance(model, Choice):
        model._check_fitted()
        return flattened(model.best_)
    if isinstance(model, AverageFirst):
        return flattened(model.system)
    if not isinstance(model, System):
        return [model]
    if model.norm is not None and getattr(model.norm, "cohort_", None) is not None:
        warn(
            "the layout has no place for a cohort, so its scores will lack this system's"
            f" {model.norm.method}-norm"
        )
    return [*map(thawed, model.steps[:-1]), *flattened(model.steps[-1])]


def plda_from_diagonal(mean: Array, transform: Array, psi: Array, length_norm: str | None) -> PLDA:
    """From Kaldi's three arrays, which are kept as they are."""
    mean, transform, psi = (np.array(x, float) for x in (mean, transform, psi))
    if (
        mean.ndim != 1
        or not len(mean)
        or psi.shape != mean.shape
        or transform.shape != mean.shape * 2
    ):
        raise SameIdError(
            f"the PLDA's mean {mean.shape}, transform {transform.shape} and psi {psi.shape} do not"
            " fit together"
        )
    for name, values in ("mean", mean), ("transform", transform), ("psi", psi):
        check_finite(np.where(np.abs(values) < 1e30, values, np.inf), f"the PLDA's {name}")
    if psi.min() < -1e-6 or not np.linalg.cond(transform) < 1e14 or np.abs(transform).max() < 1e-30:
        raise SameIdError("the PLDA has a negative variance, or a singular transform")
    order, plda = np.argsort(-psi, kind="stable"), PLDA(length_norm=length_norm)
    plda.mean_, plda.transform_, plda.psi_ = mean, transform[order], np.maximum(psi[order], 0)
    inverse = np.linalg.inv(plda.transform_)
    plda.between_, plda.within_ = inverse * plda.psi_ @ inverse.T, inverse @ inverse.T
    return plda
