"""Learnt rules for decisions and fusion, with measures of confidence (Idiap 2003, 2.3 and 4)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError, check_choice
from sameid.core.estimator import Estimator, generator
from sameid.scoring.calibration import Calibration, as_columns, as_quality, centre_and_spread
from sameid.scoring.confidence import MEASURES
from sameid.scoring.discriminants import MLP, SVM, Discriminant, thinned
from sameid.scoring.labels import as_labels

RULES = "logistic", "svm", "mlp"
_MOST_TRAINING = 4000  # trials for the machine
_MOST_CALIBRATING = 200_000
_BLOCK_TRIALS = 2**16
_OUTLYING = 0.002  # the share of each kind of trial that lies past either limit


class Rule(Estimator):
    """``Calibration`` with an ``"svm"`` or ``"mlp"`` in front, or plain (``"logistic"``).

    ``confidence`` lists measures of each score, ``"gaussian"`` or ``"histogram"``, that join the
    quality measures as further inputs. Inputs are held to the range of the training trials, since
    a machine knows nothing of what lies beyond. It trains on up to 4,000 trials, half of each kind.
    """

    def __init__(
        self,
        kind: str = "svm",
        *,
        confidence: Sequence[str] = (),
        prior: float = 0.5,
        random_state: int | None = 0,
    ) -> None:
        self.kind = kind
        self.confidence = confidence
        self.prior = prior
        self.random_state = random_state

    def fit(self, scores: ArrayLike, labels: ArrayLike, quality: ArrayLike | None = None) -> Self:
        """Learn from scores ``(N,)`` or ``(N, systems)``; the arguments are ``Calibration``'s."""
        self._check_settings()
        columns, rng = as_columns(scores, "scores"), generator(self.random_state)
        targets, measures = as_labels(labels, (len(columns),)), as_quality(quality, len(columns))
        rows = thinned(targets.view(np.uint8), _MOST_CALIBRATING, rng)
        inputs, targets = np.hstack([columns[rows], measures[rows]], dtype=float), targets[rows]
        ends = [np.quantile(inputs[x], [_OUTLYING, 1 - _OUTLYING], 0) for x in (targets, ~targets)]
        self.n_scores_ = columns.shape[1]
        self.limits_ = np.array([np.min(ends, (0, 1)), np.max(ends, (0, 1))])
        inputs = inputs.clip(*self.limits_)
        self.tables_ = [
            [MEASURES[name][0](column, targets) for column in inputs.T[: self.n_scores_]]
            for name in self.confidence
        ]
        self.scaling_ = np.array(centre_and_spread(inputs, targets))
        self.machine_: Discriminant | None = None
        if self.kind != "logistic":
            machine = (SVM if self.kind == "svm" else MLP)(
                balanced=True, random_state=self.random_state
            )
            rows = thinned(targets.view(np.uint8), _MOST_TRAINING, rng)
            self.machine_ = machine.fit(self._standard(inputs[rows]), targets[rows].astype(int))
        outputs, further = self._outputs(inputs)
        self.calibration_ = Calibration(self.prior).fit(outputs, targets, further)
        return self

    def transform(self, scores: ArrayLike, quality: ArrayLike | None = None) -> Array:
        """Natural-log likelihood ratios ``(N,)``, in float64."""
        self._check_fitted()
        columns = as_columns(scores, "scores", self.n_scores_)
        measures = as_quality(quality, len(columns), self.limits_.shape[1] - self.n_scores_)
        llrs = np.empty(len(columns))
        for rows in blocks(len(columns), _BLOCK_TRIALS):
            inputs = np.hstack([columns[rows], measures[rows]]).clip(*self.limits_)
            llrs[rows] = self.calibration_.transform(*self._outputs(inputs))
        return llrs

    def _check_settings(self) -> None:
        check_choice("the rule", self.kind, RULES)
        if not isinstance(self.confidence, list | tuple):
            raise SameIdError(
                f'confidence must be a list, such as ["gaussian"], not {self.confidence!r}'
            )
        if "adequacy" in self.confidence:
            raise SameIdError(
                "adequacy needs the models and not just scores: fuse the system 'adequacy' with"
                " the others, or set learnedratio.adequacy=true"
            )
        for name in self.confidence:
            check_choice("each measure of confidence", name, MEASURES)

    def _standard(self, inputs: Array) -> Array:
        """The inputs on one scale, followed by the confidences."""
        confidences = [
            MEASURES[name][1](table, column)
            for name, tables in zip(self.confidence, self.tables_, strict=True)
            for table, column in zip(tables, inputs.T, strict=False)
        ]
        return np.column_stack([(inputs - self.scaling_[0]) / self.scaling_[1], *confidences])

    def _outputs(self, inputs: Array) -> tuple[Array, Array | None]:
        """What is calibrated, and the quality measures for it."""
        standard = self._standard(inputs)
        if self.machine_ is not None:
            return self.machine_.decision_function(standard), None
        scores, further = np.hsplit(standard, [self.n_scores_])
        return scores, further if further.size else None


def chosen_rule(kind: str, confidence: Sequence[str]) -> Rule | None:
    """The checked rule with these settings, or None where plain ``Calibration`` is meant."""
    names = [confidence] if isinstance(confidence, str) else confidence
    rule = Rule(kind.lower(), confidence=[name.lower() for name in names])
    rule._check_settings()
    return None if rule.kind == "logistic" and not names else rule
