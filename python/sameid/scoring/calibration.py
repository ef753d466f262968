"""Scores to likelihood ratios, by prior-weighted logistic regression (El Shafey 2014, 7.2.2)."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from sameid.core.arrays import Array, as_matrix, as_numbers, blocks, check_finite
from sameid.core.errors import SameIdError, check_count, check_number, warn
from sameid.core.parallel import single_blas_thread
from sameid.scoring.labels import as_labels

_BLOCK = 2**14
_FARTHEST = 100  # spreads from the centre


class Calibration(TransformerMixin, BaseEstimator):
    """Turns the scores of one system, or fuses those of several, into log-likelihood ratios.

    ``prior`` is the share of the training weight that goes to targets; the output excludes it.
    ``ridge`` is the precision of a Gaussian prior on each standardised slope. It keeps the
    ratios modest when a few trials happen to be separable, and fades as trials are added.

    After ``fit``, the ratio is ``intercept_ + scores @ coef_``, with absurd scores (a failure
    written as -1e9) clipped to ``score_limits_``. Each quality measure q, clipped to
    ``quality_range_`` and mapped to [-1, 1], adds ``q * ([1, scores] @ quality_coef_[i])``.
    """

    def __init__(
        self, prior: float = 0.5, *, ridge: float = 0.01, max_iter: int = 100, tol: float = 1e-12
    ) -> None:
        self.prior = prior
        self.ridge = ridge
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, scores: ArrayLike, labels: ArrayLike, quality: ArrayLike | None = None) -> Self:
        """Learn from scores ``(N,)`` or ``(N, systems)``, with labels true for the same person.

        ``quality`` ``(N,)`` or ``(N, measures)``, such as the log of the duration, lets both the
        offset and the slopes vary from trial to trial.
        """
        check_number("prior", self.prior, positive=True, most=0.999999)
        check_number("ridge", self.ridge)
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter)
        columns = as_columns(scores, "scores")
        targets = as_labels(labels, (len(columns),))
        measures = as_quality(quality, len(columns))
        limits = np.array([measures.min(0), measures.max(0)], float)
        centre, spread = centre_and_spread(columns, targets)
        sane = centre + np.array([[-_FARTHEST], [_FARTHEST]]) * spread

        def terms(rows: slice) -> Array:
            standard = (columns[rows].clip(*sane) - centre) / spread
            return _terms(standard, measures[rows], limits)

        with single_blas_thread():
            weights = self._minimise(terms, targets).reshape(-1, 1 + columns.shape[1])
            weights[:, 1:] /= spread
            weights[:, 0] -= weights[:, 1:] @ centre
        self.n_features_in_, self.score_limits_ = columns.shape[1], sane
        self.intercept_, self.coef_ = float(weights[0, 0]), weights[0, 1:].copy()
        self.quality_coef_, self.quality_range_ = weights[1:].copy(), limits
        return self

    def transform(self, scores: ArrayLike, quality: ArrayLike | None = None) -> Array:
        """Natural-log likelihood ratios ``(N,)``, in float64."""
        if not hasattr(self, "coef_"):
            from sameid.core.estimator import NotFittedError  # scikit-learn is slow to import

            raise NotFittedError("this Calibration is not fitted; call fit(scores, labels) first")
        columns = as_columns(scores, "scores", self.n_features_in_)
        measures = as_quality(quality, len(columns), len(self.quality_coef_))
        weights = np.r_[self.intercept_, self.coef_, self.quality_coef_.ravel()]
        llrs = np.empty(len(columns))
        for rows in blocks(len(columns), _BLOCK):
            sane = columns[rows].clip(*self.score_limits_)
            terms = _terms(sane, measures[rows], self.quality_range_)
            llrs[rows] = (weights[:, None] * terms).sum(0)  # not BLAS: equal scores must stay tied
        return llrs

    def fit_transform(
        self, scores: ArrayLike, labels: ArrayLike, quality: ArrayLike | None = None
    ) -> Array:
        """The ratios of the training trials themselves."""
        return self.fit(scores, labels, quality).transform(scores, quality)

    def _minimise(self, terms: Callable[[slice], Array], targets: Array) -> Array:
        """Newton's method from zero, halving any step that does not lower the loss."""
        count = np.count_nonzero(targets)
        shares = np.array([(1 - self.prior) / (len(targets) - count), self.prior / count])
        log_odds = np.log(self.prior / (1 - self.prior))
        # One trial of the rarer kind is the unit of evidence that the ridge is weighed against.
        penalty = np.full(len(terms(slice(1))), self.ridge * shares @ [1 - self.prior, self.prior])
        penalty[0] = 0

        def objective(weights: Array) -> tuple[float, Array, Array]:
            # loss = sum of share * softplus(z), where z is the log odds of the wrong answer
            loss, gradient, hessian = penalty @ weights**2 / 2, penalty * weights, np.diag(penalty)
            for rows in blocks(len(targets), _BLOCK):
                x, sign = terms(rows), 1 - 2.0 * targets[rows]
                share = np.where(targets[rows], shares[1], shares[0])
                z = sign * (weights @ x + log_odds)
                small = np.exp(-np.abs(z))
                loss += share @ (np.maximum(z, 0) + np.log1p(small))
                gradient += x @ (share * sign * np.where(z > 0, 1, small) / (1 + small))
                hessian += (x * (share * small / (1 + small) ** 2)) @ x.T
            return loss, gradient, hessian

        weights = np.zeros(len(penalty))
        loss, gradient, hessian = objective(weights)
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            step = np.linalg.lstsq(hessian, gradient)[0]
            if gradient @ step <= self.tol * loss:
                return weights - step
            while (tried := objective(weights - step))[0] > loss:
                step /= 2
            weights = weights - step
            loss, gradient, hessian = tried
        warn(f"calibration did not converge in {self.max_iter} steps; raise max_iter or ridge")
        return weights


def as_columns(values: ArrayLike, name: str, width: int | None = None) -> Array:
    """Finite ``(N,)`` or ``(N, columns)`` values, as the latter."""
    array = as_numbers(values, name)
    columns = as_matrix(array.reshape(-1, 1) if array.ndim < 2 else array, name, width)
    check_finite(columns, name)
    return columns


def as_quality(quality: ArrayLike | None, trials: int, count: int | None = None) -> Array:
    """``(trials, measures)``, with as many measures as ``count``, if that is given."""
    measures = np.empty((trials, 0)) if quality is None else as_columns(quality, "quality")
    if len(measures) != trials:
        raise SameIdError(f"{trials} scores came with {len(measures)} rows of quality measures")
    if count not in (None, measures.shape[1]):
        raise SameIdError(
            f"the calibration was fitted with {count} quality measures, but is given"
            f" {measures.shape[1]}"
        )
    return measures


def centre_and_spread(columns: Array, targets: Array) -> tuple[Array, Array]:
    """Each column's centre and spread, by medians, so that a failure scored -1e9 moves neither."""
    kinds = [columns[kind] for kind in (targets, ~targets)]
    centre = np.mean([np.median(kind, axis=0) for kind in kinds], axis=0, dtype=float)
    spread = np.mean([np.median(np.abs(kind - centre), axis=0) for kind in kinds], axis=0)
    widest = np.abs(columns - centre).max(0)
    return centre, np.where(spread > 0, spread, np.where(widest > 0, widest, 1))


def _terms(columns: Array, measures: Array, limits: Array) -> Array:
    """Every product of one of [1, qualities] with one of [1, scores]: ``(terms, N)``."""
    low, high = limits
    scaled = (2 * measures.clip(low, high) - low - high) / np.where(high > low, high - low, 1)
    ones = np.ones((1, len(columns)))
    products = np.vstack([ones, scaled.T])[:, None] * np.vstack([ones, columns.T])
    return products.reshape(-1, len(columns))
