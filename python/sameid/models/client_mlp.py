"""A perceptron for each person, against everybody else (Idiap 2003, 3.2)."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Groups, Identities, check_finite
from sameid.core.errors import SameIdError, check_count
from sameid.core.estimator import generator
from sameid.core.product import Projection
from sameid.models.counted import CountedProbes, with_counts
from sameid.models.scatter import as_vectors
from sameid.scoring.discriminants import MLP, thinned
from sameid.scoring.scorer import Models


class ClientMLP(CountedProbes):
    """Enrolment trains an ``MLP`` to tell a person's vectors from the training people's.

    The score is its logit; several vectors of a probe are averaged. ``fit`` keeps up to
    ``max_samples`` training vectors as ``world_``. The other settings are those of ``MLP``.
    """

    _pooled = False

    def __init__(
        self,
        hidden: int = 16,
        *,
        ridge: float = 1,
        max_samples: int = 500,
        max_iter: int = 30,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.ridge = ridge
        self.max_samples = max_samples
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, identities: Identities) -> Self:
        """Keep vectors ``(N, D)`` of other people, spread evenly over the identities."""
        self._check_settings()
        vectors = as_vectors(X)
        check_finite(vectors, "vectors")
        if len(vectors) < 2:
            raise SameIdError(f"training needs at least 2 vectors, not {len(vectors)}")
        people, rng = Groups.of(identities, len(vectors)), generator(self.random_state)
        rows = rng.permutation(thinned(people.codes, self.max_samples, rng))[: self.max_samples]
        self.world_: Array = vectors[np.sort(rows)].astype(np.float32)
        self.mean_ = self.world_.mean(0)
        return self

    def _network(self) -> MLP:
        shared = {x: getattr(self, x) for x in ("ridge", "max_iter", "random_state")}
        return MLP(self.hidden, balanced=True, **shared)

    def _check_settings(self) -> None:
        check_count("max_samples", self.max_samples, 2)
        self._network()._check_settings()

    def _records(self, X: Any) -> Array:
        """Each vector about the world's mean, and a 1."""
        self._check_fitted()
        return with_counts(as_vectors(X, len(self.mean_)) - self.mean_)

    def _models(self, records: Array, starts: Array) -> Models:
        """For each hidden unit: its weights, its bias, its output weight, and a share of theirs."""
        rows, world = [], self.world_ - self.mean_
        for begin, end in pairwise(starts):
            vectors = np.vstack([world, records[begin:end, :-1]])
            network = self._network().fit(vectors, np.repeat([0, 1], [len(world), end - begin]))
            (first, second), (biases, last) = network.weights_, network.biases_
            biases = biases - (network.mean_[:, None] * first).sum(0)
            units = [first.T, biases, second, np.full(self.hidden, last[0] / self.hidden)]
            rows.append(np.column_stack(units).ravel())
        return Models(np.array(rows, np.float32))

    def _tile(self, models: Array, probes: Array) -> Array:
        units = models.reshape(len(models) * self.hidden, -1)
        outputs = np.tanh(Projection.onto(probes)(units[:, :-2])) * units[:, -2:-1] + units[:, -1:]
        by_unit = outputs.reshape(len(models), self.hidden, -1).swapaxes(0, 1)
        return sum(by_unit[1:], by_unit[0])  # in one order, whatever the batch
