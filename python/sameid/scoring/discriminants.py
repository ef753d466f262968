"""An SVM and an MLP that scikit-learn trains. They keep plain arrays, so that they can be saved."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from sameid.core import native
from sameid.core.arrays import Array, Groups, as_matrix, blocks, check_finite
from sameid.core.errors import SameIdError, check_choice, check_count, check_number
from sameid.core.estimator import Estimator, derived, generator
from sameid.core.parallel import parallel_map, single_blas_thread
from sameid.core.product import Projection

_BLOCK_VALUES = 2**17
_MOST_SAMPLES = 30_000  # their kernel takes 7 GB
_MOST_FOR_LBFGS = 10_000


class Discriminant(ClassifierMixin, Estimator):
    """Base of the classifiers of ``(N, D)`` vectors. ``balanced`` weighs all classes alike."""

    balanced: bool

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from vectors and the class of each."""
        self._check_settings()
        vectors = _checked(X)
        self.classes_, codes = classes_of(y, len(vectors))
        self.mean_ = vectors.mean(0, dtype=np.float64).astype(np.float32)
        with single_blas_thread():
            self._train((vectors - self.mean_).astype(np.float32, copy=False), codes)
        return self

    def decision_function(self, X: Any) -> Array:
        """A score for each class, ``(N, classes)``; for two, that of the second, ``(N,)``."""
        self._check_fitted()
        vectors = _checked(X, len(self.mean_))

        def outputs(rows: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                return self._outputs((vectors[rows] - self.mean_).astype(np.float32, copy=False))

        parts = list(blocks(len(vectors), max(96, _BLOCK_VALUES // self._breadth()))) or [slice(0)]
        scores = np.concatenate([*parallel_map(outputs, parts)])
        check_finite(scores, "the vectors are too large for this model")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class of each vector."""
        return self.classes_[by_class(self.decision_function(X)).argmax(1)]

    def _check_settings(self) -> None:
        check_choice("balanced", self.balanced, [False, True])

    def _weights(self, codes: Array) -> Array | None:
        sizes = np.bincount(codes)
        return (sizes.mean() / sizes)[codes] if self.balanced else None

    def _train(self, centred: Array, codes: Array) -> None:
        raise NotImplementedError

    def _outputs(self, centred: Array) -> Array:
        raise NotImplementedError

    def _breadth(self) -> int:
        """How many values a vector passes through."""
        raise NotImplementedError


class SVM(Discriminant):
    """A support vector machine with a Gaussian kernel, for each class against the others.

    The kernel is ``exp(-gamma |a - b|^2 / v)``, where v is the training vectors' total variance.
    ``cost`` is the usual C. Of more than ``max_samples`` vectors, the largest classes are thinned.

    Fitted: ``classes_``, ``mean_``, and the ``support_`` vectors about it, which are training data.
    """

    def __init__(
        self,
        cost: float = 1,
        *,
        gamma: float = 1,
        balanced: bool = False,
        max_samples: int = 10_000,
        random_state: int | None = 0,
    ) -> None:
        self.cost = cost
        self.gamma = gamma
        self.balanced = balanced
        self.max_samples = max_samples
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("cost", self.cost, positive=True)
        check_number("gamma", self.gamma, positive=True)
        check_count("max_samples", self.max_samples, 4)
        check_number("max_samples", self.max_samples, most=_MOST_SAMPLES)

    def _train(self, centred: Array, codes: Array) -> None:
        from sklearn.svm import SVC

        rows = thinned(codes, self.max_samples, generator(self.random_state))
        sizes, centred, codes = np.bincount(codes), centred[rows], codes[rows]
        shares = (sizes / np.bincount(codes) * len(rows) / sizes.sum())[codes]
        weights = self._weights(codes) if self.balanced else shares
        self.scale_ = float(np.sqrt(self.gamma / (centred.var(0, dtype=np.float64).sum() or 1)))
        similarities, kernel = _Kernel(centred * self.scale_), np.empty((len(rows), len(rows)))
        for part in blocks(len(rows), 960):  # far faster than libsvm's own
            kernel[part] = similarities(centred[part] * self.scale_)

        classes = range(len(sizes) == 2, len(sizes))
        coefficients, intercepts = np.zeros((len(rows), len(classes)), np.float32), []
        for column, own in zip(coefficients.T, classes, strict=True):
            machine = SVC(C=self.cost, kernel="precomputed").fit(kernel, codes == own, weights)
            column[machine.support_] = machine.dual_coef_[0]
            intercepts.append(machine.intercept_[0])
        used = coefficients.any(1)
        self.support_, self.coef_ = centred[used], coefficients[used].T.copy()
        self.intercept_ = np.array(intercepts, np.float32)

    @derived
    def _kernel(self) -> _Kernel:
        return _Kernel(self.support_ * self.scale_)

    def _outputs(self, centred: Array) -> Array:
        similarities = self._kernel()(centred * self.scale_)
        return np.einsum("ij,kj->ik", similarities, self.coef_) + self.intercept_

    def _breadth(self) -> int:
        return len(self.support_)


class _Kernel:
    """``exp(-|a - b|^2)`` against fixed vectors b, whose exponent is one product."""

    def __init__(self, fixed: Array) -> None:
        terms = np.column_stack([2 * fixed, -(fixed**2).sum(1), np.full(len(fixed), -1, "f")])
        self.exponents = Projection.onto(terms)

    def __call__(self, rows: Array) -> Array:
        terms = np.column_stack([rows, np.ones(len(rows), "f"), np.einsum("ij,ij->i", rows, rows)])
        exponents = self.exponents(terms)
        native.exponentiate(exponents)
        return exponents


class MLP(Discriminant):
    """A perceptron with one layer of ``hidden`` tanh units, over standardised vectors.

    ``ridge`` is scikit-learn's ``alpha``. Training makes up to ``max_iter`` steps of L-BFGS or,
    past 10,000 vectors, as many epochs of Adam. Scores are logits.

    Fitted: ``classes_``, ``mean_``, and each layer's ``weights_`` and ``biases_``.
    """

    def __init__(
        self,
        hidden: int = 16,
        *,
        ridge: float = 1,
        balanced: bool = False,
        max_iter: int = 100,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.ridge = ridge
        self.balanced = balanced
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("hidden", self.hidden)
        check_number("ridge", self.ridge)
        check_count("max_iter", self.max_iter)
        check_count("random_state", self.random_state, 0, optional=True)

    def _train(self, centred: Array, codes: Array) -> None:
        from sklearn.neural_network import MLPClassifier

        spread = centred.std(0)
        spread[spread <= 1e-6 * np.abs(self.mean_)] = (
            np.inf
        )  # a constant feature counts for nothing
        few = len(codes) <= _MOST_FOR_LBFGS
        network = MLPClassifier(
            (self.hidden,),
            "tanh",
            solver="lbfgs" if few else "adam",
            alpha=self.ridge if few else self.ridge * 200 / len(codes),  # it is for each batch
            max_iter=self.max_iter,
            random_state=self.random_state,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(centred / spread, codes, self._weights(codes))
        first, second = network.coefs_
        self.weights_ = [x.astype(np.float32) for x in (first / spread[:, None], second)]
        self.biases_ = [x.astype(np.float32) for x in network.intercepts_]

    @derived
    def _maps(self) -> list[Projection]:
        return [*map(Projection, self.weights_)]

    def _outputs(self, centred: Array) -> Array:
        first, second = self._maps()
        return second(np.tanh(first(centred) + self.biases_[0])) + self.biases_[1]

    def _breadth(self) -> int:
        return sum(self.weights_[0].shape)


def classes_of(labels: Any, samples: int) -> tuple[Array, Array]:
    """The sorted classes, and each sample's place among them."""
    groups = Groups.of(labels, samples, "labels")
    if "" in groups.labels:
        row = np.argmax(groups.codes == groups.labels.index(""))
        raise SameIdError(f"labels: row {row} is empty; give its class, or leave the sample out")
    if len({isinstance(label, str) for label in groups.labels}) > 1:
        raise SameIdError("labels must be all text or all numbers")
    if len(groups) < 2:
        raise SameIdError(f"a classifier needs 2 classes or more, not {len(groups)}")
    classes, places = np.unique(np.array(groups.labels), return_inverse=True)
    return classes, places[groups.codes]


def by_class(decisions: Array) -> Array:
    """``(N, classes)`` from a ``decision_function``, which gives two classes a single column."""
    return np.column_stack([-decisions, decisions]) / 2 if decisions.ndim == 1 else decisions


def thinned(codes: Array, most: int, rng: np.random.Generator) -> Array:
    """Up to ``most`` rising rows, drawn from the classes in turn, but some of every class."""
    if len(codes) <= most:
        return np.arange(len(codes))
    shuffled = rng.permutation(len(codes))
    turns = Groups.coded(list(range(codes.max() + 1)), codes[shuffled]).turns
    return np.sort(shuffled[np.argsort(turns, kind="stable")[: max(most, codes.max() + 1)]])


def _checked(X: Any, width: int | None = None) -> Array:
    vectors = as_matrix(X, "vectors", width)
    check_finite(vectors, "vectors")
    return vectors
