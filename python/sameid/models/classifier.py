"""Recognising an attribute, such as gender, from the samples that identify people (thesis B)."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from sameid.core.arrays import Array, Groups, blocks, take
from sameid.core.errors import SameIdError
from sameid.core.parallel import single_blas_thread
from sameid.models.chain import Chain, as_samples, thawed
from sameid.models.fitting import Batch, fit_steps
from sameid.scoring.calibration import Calibration
from sameid.scoring.discriminants import by_class, classes_of
from sameid.scoring.engine import Trials
from sameid.scoring.posteriors import class_priors, posteriors
from sameid.scoring.roster import Roster, grouped_records
from sameid.scoring.scorer import Models, Scorer

MOST_CLASSES = 1000
_BLOCK_SAMPLES = 256
_LEAST_GAIN = 0.01


class AttributeClassifier(ClassifierMixin, Chain):
    """A scikit-learn classifier whose ``steps`` are those of a ``System``, with classes for people.

    The last step is a scorer, which enrols each class, or a classifier of vectors that has a
    ``decision_function``, such as ``SVM``. The best score wins. After ``calibrate`` the likeliest
    class does, and there is ``predict_proba``.

    Fitted: the sorted ``classes_``.
    """

    def __init__(self, *steps: Any) -> None:
        self.steps = steps

    def fit(self, X: Any, y: Any) -> Self:
        """Train on samples, with the class of each: all text or all numbers."""
        self._check_settings()
        X = as_samples(X)
        classes, codes = checked_classes(y, len(X))
        for _, seen in fit_steps([self], Batch.of([X], codes, X), lambda x: len(x.steps) - 1):
            self._fit_last(seen, classes, codes)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Learn the probabilities, from samples of people that it was not trained on.

        Logistic regression moves the classes' boundaries to suit these samples and their shares.
        Unless that gains a point of accuracy, the boundaries stay and only a scale is learnt,
        since a few wrong labels can drag them far.
        """
        return self._calibrate(self._scores(self.transform(X)), y)

    def decision_function(self, X: Any) -> Array:
        """A score for each class ``(N, classes)``; for two, the second's lead ``(N,)``.

        Once calibrated, these are log probabilities, and so for two classes log odds.
        """
        scores = self._scores(self.transform(X))
        if self.calibrations_:
            scores = np.log(np.maximum(self._posteriors(scores), 1e-300))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """The class of each sample."""
        best = by_class(self.decision_function(X)).argmax(1)
        return self.classes_[best]

    def _is_calibrated(self) -> bool:
        if not getattr(self, "calibrations_", None):
            raise AttributeError("probabilities need calibrate(X, y), on other people")
        return True

    @available_if(_is_calibrated)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, ``(N, classes)``."""
        return self._posteriors(self._scores(self.transform(X)))

    def _changed(self, name: str) -> None:
        for fitted in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, fitted)

    def _check_settings(self) -> None:
        last = thawed(self.steps[-1]) if self.steps else None
        if not hasattr(last, "decision_function") and not (
            isinstance(last, Scorer) and not hasattr(last, "_stand_in")  # those choose by people
        ):
            raise SameIdError(
                "a classifier's last step must be one scorer, such as Cosine(), or have a"
                " decision_function, such as SVM()"
            )
        super()._check_settings()

    def _fit_last(self, seen: Batch, classes: Array, codes: Array) -> None:
        """From the output of the other steps. Altered copies have no class, and are left out."""
        samples, last = seen.parts[0][: len(codes)], thawed(self.steps[-1])
        with single_blas_thread():
            self.steps[-1].fit(samples, codes)
        self.models_: Models | None = None
        if isinstance(last, Scorer):
            records = last._records(samples)
            groups = grouped_records(last, records, Groups.coded([*range(len(classes))], codes))
            self.models_ = Roster.of(last, records, groups).models
        self.calibrations_: list[Calibration] = []
        self.classes_ = classes

    def _scores(self, samples: Any) -> Array:
        """``(N, classes)``, of samples as the last step sees them."""
        last = thawed(self.steps[-1])
        if self.models_ is None:
            with single_blas_thread():
                return by_class(last.decision_function(samples))
        scores = np.empty((len(samples), len(self.classes_)), np.float32)
        for rows in blocks(len(samples), _BLOCK_SAMPLES):
            probes = last._probes(take(samples, np.arange(rows.start, rows.stop)))
            scores[rows] = Trials(last, self.models_, probes).matrix().T
        return scores

    def _calibrate(self, scores: Array, labels: Any) -> Self:
        codes = self._codes(labels, len(scores))
        priors = class_priors(codes, len(self.classes_))
        if not priors.all():
            raise SameIdError(
                f"calibration needs every class, and has no {self.classes_.item(priors.argmin())!r}"
            )
        leads = leads_of(scores)
        self.calibrations_ = [Calibration(x).fit(leads, codes == k) for k, x in enumerate(priors)]
        self.scale_: float | None = None
        moved, kept = (np.mean(x.argmax(1) == codes) for x in (self._posteriors(scores), scores))
        if moved < kept + _LEAST_GAIN:
            own = np.eye(len(priors), dtype=bool)[codes]
            margins = scores[own] - np.where(own, -np.inf, scores).max(1)
            both_ways = np.r_[margins, -margins], np.repeat([True, False], len(margins))
            self.scale_ = max(float(Calibration().fit(*both_ways).coef_[0]), 0)
        return self

    def _codes(self, labels: Any, samples: int) -> Array:
        groups = Groups.of(labels, samples, "labels")
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in groups.labels if label not in places]:
            raise SameIdError(f"{unknown[0]!r} is none of the classes that it was trained on")
        return np.array([places[label] for label in groups.labels], np.int64)[groups.codes]

    def _posteriors(self, scores: Array) -> Array:
        if self.scale_ is not None:
            return softmax(self.scale_ * scores.astype(float), axis=1)
        llrs = [calibration.transform(leads_of(scores)) for calibration in self.calibrations_]
        return posteriors(llrs, np.array([calibration.prior for calibration in self.calibrations_]))


def leads_of(scores: Array) -> Array:
    """Each later class's score less the first's, ``(N, classes - 1)``."""
    return scores[:, 1:] - scores[:, :1]


def checked_classes(labels: Any, samples: int) -> tuple[Array, Array]:
    """``classes_of``, for classes that are few and have several samples each."""
    classes, codes = classes_of(labels, samples)
    if len(classes) > MOST_CLASSES:
        raise SameIdError(f"{len(classes):,} classes are more than the limit of {MOST_CLASSES:,}")
    if (sizes := np.bincount(codes)).min() < 2:
        raise SameIdError(
            f"the class {classes.item(sizes.argmin())!r} has one training sample (row"
            f" {np.argmax(codes == sizes.argmin())}), and needs 2; add some, or leave it out"
        )
    return classes, codes
