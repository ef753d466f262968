"""Heavy-tailed PLDA, in the fast form of Silnova, Brummer et al. (2018).

Each sample's noise has the covariance W / lambda, with lambda ~ Gamma(nu / 2, nu / 2). Its weight
b = (nu + D - r) / (nu + |u outside the identity subspace|^2) estimates lambda; sets of samples
then score as in Gaussian PLDA, with n = sum b and s = sum b a.
"""

from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups, Identities, blocks
from sameid.core.errors import SameIdError, check_number
from sameid.core.estimator import derived
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.models.plda import PLDA, evidence
from sameid.models.plda_training import ClassRows, Trainer
from sameid.models.scatter import Scatter, in_columns, outer_sums
from sameid.models.training import train
from sameid.models.transforms import Affine
from sameid.scoring.scorer import Models, Probes


class HeavyTailedPLDA(PLDA):
    """PLDA that trusts a vector less the farther it lies from the identity subspace.

    ``degrees_of_freedom`` is nu; as it grows, this becomes ``PLDA``. ``identity_rank`` must leave
    some dimensions over, and defaults to two thirds of them. Each iteration rereads the vectors,
    and ``history_``, the weighted log-likelihood, need not rise. The rest is as in ``PLDA``.
    """

    session_rank = length_norm = None

    def __init__(
        self,
        identity_rank: int | None = None,
        *,
        degrees_of_freedom: float = 10,
        shrinkage: str | float | tuple[float, float] = "auto",
        max_iter: int = 20,
        tol: float = 1e-4,
    ) -> None:
        self.identity_rank = identity_rank
        self.degrees_of_freedom = degrees_of_freedom
        self.shrinkage = shrinkage
        self.max_iter = max_iter
        self.tol = tol

    def log_likelihood(self, X: Any, identities: Identities | None = None) -> Any:
        """Refused: this model's likelihood has no closed form."""
        raise SameIdError("heavy-tailed PLDA has no exact likelihood; only its scores are defined")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("degrees_of_freedom", self.degrees_of_freedom, positive=True)

    def _trained(
        self, scatter: Scatter, vectors: Array, people: Groups, columns: Array | None
    ) -> tuple[Trainer, Array]:
        width = len(scatter.total)
        if (self.identity_rank or 1) >= width:
            raise SameIdError(
                f"identity_rank must be below {width}, the vectors' rank: the rest gives the"
                " weights"
            )
        rows = in_columns(vectors, columns)
        reweighting = _Reweighting(
            self._trainer(scatter, max(1, 2 * width // 3)), scatter.mean, self.degrees_of_freedom
        )
        self.history_ = train(
            reweighting, [(rows, people.codes)], "heavy-tailed PLDA", self.max_iter, self.tol
        )
        self.n_iter_, self.shrinkage_ = len(self.history_), (0.0, self.shrinkage_[1])
        return reweighting.gaussian, reweighting.mean - scatter.mean

    @derived
    def _projection(self) -> Affine:
        return self._map(len(self.psi_))

    def _records(self, X: Any) -> Array:
        psi, coordinates = self._psi(), self._projection().transform(X).astype(float)
        rest = coordinates[:, len(psi) :]
        weights = _weights(
            np.einsum("ij,ij->i", rest, rest), rest.shape[1], self.degrees_of_freedom
        )[:, None]
        return np.hstack(
            [weights * coordinates[:, : len(psi)] * np.sqrt(psi), weights], dtype=np.float32
        )

    def _with_evidence(self, records: Array) -> Array:
        own = evidence(self._psi(), records[:, -1], records[:, :-1])
        return np.hstack([records, own[:, None]], dtype=np.float32)

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(self._with_evidence(records))

    def _probes(self, X: Any) -> Probes:
        return Probes(self._with_evidence(self._records(X)))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(self._with_evidence(groups.totals(probes.vectors[:, :-1])))

    def _probe_offsets(self, probes: Probes, kinds: tuple[int, ...]) -> None:
        return None

    def _tile(self, models: Array, probes: Array) -> Array:
        scores = np.empty((len(models), len(probes)), np.float32)
        native.score_weighted(
            self._psi().astype(np.float32), models, probes, scores, thread_count()
        )
        return scores


def _weights(squares: Array, dimensions: int, freedom: float) -> Array:
    return (freedom + dimensions) / (freedom + squares)


class _Reweighting:
    """Weighs the vectors, then takes the Gaussian model's step on their weighted statistics."""

    def __init__(self, gaussian: Trainer, mean: Array, freedom: float) -> None:
        self.gaussian, self.mean, self.freedom = gaussian, mean, freedom

    def accumulate(self, shard: tuple[Array, Array]) -> tuple[Array, ClassRows]:
        (vectors, people), model = shard, self.gaussian
        # Whiten, and keep the complement of the identity subspace.
        root = np.linalg.cholesky(model.precision)
        complement = np.linalg.qr(root.T @ model.between, "complete")[0][:, len(model.psi) :]
        outside, squares = Projection(root @ complement), np.empty(len(vectors))
        for rows in blocks(len(vectors), 2**13):
            rest = outside(vectors[rows] - self.mean)
            squares[rows] = np.einsum("ij,ij->i", rest, rest)
        weights = _weights(squares, outside.width, self.freedom)
        total, sums = outer_sums(vectors, self.mean, people, weights)
        return total, ClassRows(sums, np.bincount(people, weights), np.ones(len(sums)))

    def update(self, statistics: tuple[Array, ClassRows]) -> float:
        model, (model_total, rows) = self.gaussian, statistics
        model.total, model.count = model_total, rows.sizes.sum()
        sums = model.accumulate(rows)
        objective, (between, within) = model.objective(sums), model.maximise(sums)
        # mu += (sum f - F sum J h) / sum b + F mean(h);  F <- F chol(H - mean(h) mean(h)')
        centre = sums.first[0] / sums.classes
        self.mean = (
            self.mean
            + (rows.sums.sum(0) - between @ sums.first[1]) / model.count
            + between @ centre
        )
        model.move_to(
            between @ np.linalg.cholesky(sums.plain / sums.classes - np.outer(centre, centre)),
            within,
        )
        return objective
