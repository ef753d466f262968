"""Enrolment by maximum likelihood linear regression of the UBM's means (Idiap 2003, 2.1)."""

import numpy as np

from sameid.core.arrays import Array
from sameid.core.estimator import derived
from sameid.core.product import Projection
from sameid.models.map import LinearScorer
from sameid.models.subspace import Items, Subspace


class MLLR(LinearScorer):
    """All of a person's means are one affine map of the UBM's. It is scored as ``MAP`` is.

    ``relevance`` is the precision of a Gaussian prior that holds the map to the identity, with
    means and offsets in units of each feature's spread. Near 0 it is plain maximum likelihood.
    """

    def __init__(self, relevance: float = 100) -> None:
        self.relevance = relevance

    @derived
    def _regression(self) -> tuple[Subspace, Projection, Array]:
        """The regressors [1, standardised mean] as a loading and a map; each feature's spread."""
        centre, spread = self.ubm_._moments()
        regressors = np.column_stack(
            [np.ones(len(self.ubm_.means_)), (self.ubm_.means_ - centre) / spread]
        )
        loading = (regressors[:, None] / np.sqrt(self.relevance)).astype(np.float32)
        return Subspace(loading, np.ones((len(loading), 1))), Projection.onto(loading[:, 0]), spread

    def _offsets(self, counts: Array, sums: Array, starts: Array) -> Array:
        # Each feature d is a factor model of its own, over one-dimensional components:
        # (tau I + sum_c n_c xi_c xi_c' / v_cd) w_d = sum_c f_cd xi_c / v_cd, offset_cd = xi_c' w_d
        subspace, expand, spread = self._regression()
        people, components = counts.shape
        weights = (spread / self.ubm_.variances_).T.astype(np.float32, order="C")
        by_feature = sums.reshape(people, components, -1).swapaxes(1, 2)
        spread = spread[:, None].astype(np.float32)
        parts = counts[:, None] * (weights * spread), np.multiply(by_feature, weights, order="C")
        factors = subspace.infer(Items(*(x.reshape(-1, components) for x in parts)))
        offsets = expand(factors).reshape(by_feature.shape) * spread
        return offsets.swapaxes(1, 2).reshape(sums.shape)
