"""A chain of transformers and a scorer, from the user's samples to a gallery."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from sklearn.base import clone

from sameid.core.arrays import Groups, Identities
from sameid.core.errors import SameIdError, check_count
from sameid.core.estimator import Estimator, is_fitted
from sameid.models.chain import Chain, as_samples, thawed
from sameid.models.fitting import Batch, fit_steps, fit_together, twin_of
from sameid.models.normalization import ScoreNorm
from sameid.models.plda import PLDA
from sameid.models.rotation import calibrate_by_rotation
from sameid.scoring.decisions import Decider
from sameid.scoring.gallery import Gallery
from sameid.scoring.rehearsal import sittings_of
from sameid.scoring.scorer import Scorer


class System(Chain):
    """``steps`` are transformers, any of scikit-learn's among them, and then a scorer.

    ``fit`` trains each in place on the output of those before it, and leaves a ``FrozenEstimator``
    as it is. ``norm`` normalises scores by a cohort of the training data. A system whose steps are
    all fitted, and that has no ``norm``, needs no ``fit``. Steps are named after their classes in
    lower case, as in ``set_params(gmm__n_components=64)``.

    To calibrate, ``fit`` also trains all but the front end up to ``folds`` more times, each
    without some of the people; 0 leaves that out. ``decider_`` is the calibration, or None.
    """

    _options = "norm", "folds"

    def __init__(self, *steps: Any, norm: ScoreNorm | None = None, folds: int = 5) -> None:
        self.steps = steps
        self.norm = norm
        self.folds = folds

    @property
    def decider_(self) -> Decider | None:
        """The calibration, for as long as no step has been replaced, changed or fitted again."""
        decider, states = vars(self).get("_calibrated", (None, []))
        return decider if [*map(id, states)] == [*map(id, self._states())] else None

    @decider_.setter
    def decider_(self, decider: Decider | None) -> None:
        self._calibrated = decider, self._states()

    def _changed(self, name: str) -> None:
        if name != "folds":
            self.decider_ = None
        if name not in self._options:
            self.norm = clone(self.norm, safe=False)  # its cohort belonged to the old steps

    def __getstate__(self) -> dict[str, Any]:
        return self.get_params(deep=False) | {"decider_": self.decider_}

    def fit(self, X: Any, identities: Identities, sessions: Identities | None = None) -> Self:
        """Train on samples, with the identity of each, and calibrate if the people are enough.

        ``sessions`` says which samples share a sitting; calibration prefers trials across them.
        """
        X = as_samples(X)
        return self._fit(Batch.of([X], identities, X), sessions)

    def _fit(self, batch: Batch, sessions: Identities | None) -> Self:
        self._check_settings()
        self.decider_ = None
        sittings = sittings_of(sessions, Groups.of(batch.labels, batch.real))
        # Folds share the front end alone. A UBM that has heard people scores them unlike strangers.
        depth = int(hasattr(thawed(self.steps[0]), "extract"))
        for _, shared in fit_steps([self], batch, lambda _: depth):
            kept = list(shared.parts) if self.folds else shared.parts
            for _ in fit_together([self], replace(shared, parts=kept)):
                pass
            if self.folds:
                self.decider_ = calibrate_by_rotation(self, shared, sittings)
        return self

    def calibrate(self, X: Any, identities: Identities, sessions: Identities | None = None) -> Self:
        """Calibrate anew, on samples of people that the system was not trained on."""
        self.decider_ = self.gallery().calibrate(X, identities, sessions).decider
        return self

    def compare(self, a: Any, b: Any) -> float:
        """The natural-log likelihood ratio that two samples are of one person, in either order."""
        return self.gallery().compare(a, b)

    def __sklearn_is_fitted__(self) -> bool:
        parts = [thawed(step) for step in self.steps] + [self.norm]
        return all(is_fitted(part) for part in parts if isinstance(part, Estimator))

    def adapt(self, X: Any, *arguments: Any, **options: Any) -> System:
        """A new system for the domain of these unlabelled samples; see ``PLDA.adapt``.

        They also become the cohort, each as a person of its own. The calibration is dropped.
        """
        system, scorer = copy.copy(self), thawed(self.steps[-1])
        if (chosen := getattr(scorer, "best_", None)) is not None:  # a Choice's
            system = System(*self.steps[:-1], *chosen.steps, norm=chosen.norm, folds=self.folds)
            return system.adapt(X, *arguments, **options)
        vectors = self.transform(X)
        if not isinstance(scorer, PLDA):
            raise SameIdError(
                f"only a system that ends in PLDA can adapt, not {type(scorer).__name__}"
            )
        system.steps = (
            *map(copy.copy, self.steps[:-1]),
            scorer.adapt(vectors, *arguments, **options),
        )
        if self.norm is not None:
            system.norm = clone(self.norm).fit(system.steps[-1], vectors, range(len(vectors)))
        return system

    def enroll(self, X: Any, identities: Identities) -> Gallery:
        """A gallery with one model for each identity, which takes samples like these."""
        return self.gallery().add(X, identities)

    def gallery(self) -> Gallery:
        """A gallery with nobody in it yet."""
        return self._gallery(self.steps[:-1])

    def _gallery(self, front_end: Sequence[Any] = ()) -> Gallery:
        """An empty gallery; without a front end, it takes the output of ``transform``."""
        self._check_settings()
        self._check_fitted()
        cohort = None if self.norm is None else self.norm.cohort_
        gallery = thawed(self.steps[-1])._gallery([thawed(step) for step in front_end], cohort)
        gallery.decider = self.decider_
        return gallery

    def _stand_in(self, share: float, depth: int = 0) -> System:
        """A twin, unfitted from ``depth`` on, to be built like this on a share of the people."""
        twin = twin_of(self, depth)
        if hasattr(scorer := self.steps[-1], "_stand_in") and scorer is thawed(scorer):
            twin.steps = *twin.steps[:-1], scorer._stand_in(share)
        if self.norm is not None:
            twin.norm = clone(self.norm).set_params(min_people=3) if self.norm.cohort_ else None
        return twin

    def _states(self) -> list[Any]:
        """For each part, an object that is replaced whenever the part changes."""
        parts = [*map(thawed, self.steps), self.norm]
        return [getattr(part, "_derived", part) for part in parts]

    def _check_settings(self) -> None:
        if self.folds != 0:
            check_count("folds, unless 0,", self.folds, 2)
        if not self.steps or not isinstance(thawed(self.steps[-1]), Scorer):
            raise SameIdError("a System's last step must be a scorer, such as MAP() or Cosine()")
        if not isinstance(self.norm, ScoreNorm | None):
            raise SameIdError(
                f"norm must be a ScoreNorm, such as ScoreNorm('zt'), not {self.norm!r}"
            )
        if self.norm is not None and self.norm.method and hasattr(self.steps[-1], "candidates"):
            raise SameIdError(
                "a Choice takes no norm, since each candidate has its own; name one with --system"
            )
        super()._check_settings()


def uncalibrated(system: System, X: Any, identities: Identities) -> System:
    """A fitted copy of a system that serves inside another, and so needs no calibration."""
    return clone(system).set_params(folds=0).fit(X, identities)
