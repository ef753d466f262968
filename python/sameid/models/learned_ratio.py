"""A learnt decision rule over the client's and the world's likelihoods (Idiap 2003, 2.3, 4)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Groups, Identities, take
from sameid.core.errors import SameIdError, check_choice
from sameid.core.estimator import derived, generator
from sameid.models.adequacy import Adequacy
from sameid.models.frame_scorer import FrameScorer
from sameid.models.gmm import GMM
from sameid.models.holdout import deal_folds
from sameid.scoring.engine import Trials
from sameid.scoring.roster import Roster
from sameid.scoring.rules import Rule
from sameid.scoring.scorer import Models, Probes


class LearnedRatio(FrameScorer):
    """MAP enrolment, where a ``Rule`` takes the place of the difference of two likelihoods.

    The rule sees the linear score, which is that difference, and the probe's mean log-likelihood
    under the UBM. ``rule`` and ``confidence`` are as in ``Rule``, and ``adequacy`` adds that of
    the person's model and of the UBM. Scores are natural-log likelihood ratios.

    A third of the training people train the rule, and the others the UBM, which would score
    people that it had heard unlike strangers. Fitted: ``ubm_`` and ``rule_``.
    """

    _probe_batch = 252

    def __init__(
        self,
        ubm: GMM | None = None,
        *,
        rule: str = "svm",
        confidence: Sequence[str] = (),
        adequacy: bool = False,
        relevance: float = 4,
        random_state: int | None = 0,
    ) -> None:
        self.ubm = ubm
        self.rule = rule
        self.confidence = confidence
        self.adequacy = adequacy
        self.relevance = relevance
        self.random_state = random_state

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Train on ``(frames, D)`` recordings, with the identity of each."""
        self._check_settings()
        people = Groups.of(identities, len(X))
        if not (folds := deal_folds(people, 3, generator(self.random_state))):
            raise SameIdError(
                "a learnt rule needs 9 training people with two recordings or more, and there are"
                f" {np.count_nonzero(people.sizes > 1)}"
            )
        fold = folds[0]
        super().fit(take(X, np.flatnonzero(~np.isin(people.codes, fold.people))))
        enrolled = Groups.of(people.codes[fold.enrol], len(fold.enrol))
        models = Roster.of(self, self._records(take(X, fold.enrol)), enrolled).models
        inputs = self._inputs(models.vectors, self._probes(take(X, fold.probe)).vectors)
        self.rule_ = self._rule().fit(inputs[:, 0], fold.targets.ravel(), inputs[:, 1:])
        return self

    def _rule(self) -> Rule:
        return Rule(self.rule, confidence=self.confidence, random_state=self.random_state)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("adequacy", self.adequacy, [False, True])
        self._rule()._check_settings()
        Adequacy(self.relevance)._check_settings()

    @derived
    def _adequacy(self) -> Adequacy:
        scorer = Adequacy(self.relevance)
        scorer.ubm_ = self.ubm_
        return scorer

    def _records(self, X: Any) -> Array:
        return self._adequacy()._records(self.ubm_.transform(X))

    def _models(self, records: Array, starts: Array) -> Models:
        return self._adequacy()._models(records, starts)

    def _probes(self, X: Any) -> Probes:
        """Counts, sums, and the total log-likelihood under the UBM: they all add up."""
        recordings = self._recordings(X)
        totals = self.ubm_._scores_of(recordings) * [*map(len, recordings)]
        return Probes(np.hstack([self._records(recordings), totals[:, None]], dtype=np.float32))

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        return Probes(groups.totals(probes.vectors))

    def _inputs(self, models: Array, probes: Array) -> Array:
        """The rule's inputs for each trial, model by model: the ratio first."""
        adequacy, width = self._adequacy(), self.ubm_.means_.size
        counts, sums, totals = np.hsplit(probes, [-width - 1, -1])
        frames = counts.sum(1, dtype=np.float64)
        # Adequacy's model vectors begin with twice MAP's.
        ratios = Trials(adequacy, Models(models[:, :width]), Probes(sums, 0.5 / frames))
        inputs = [ratios.matrix(), totals[:, 0] / frames]
        if self.adequacy:
            pulls = adequacy._of_sums(counts, sums)
            own = Trials(adequacy, Models(models), pulls).matrix()
            inputs += [own, -pulls.vectors[:, -1] * pulls.scales]
        return np.stack(np.broadcast_arrays(*inputs), -1).reshape(-1, len(inputs))

    def _tile(self, models: Array, probes: Array) -> Array:
        inputs = self._inputs(models, probes)
        llrs = self.rule_.transform(inputs[:, 0], inputs[:, 1:])
        return llrs.astype(np.float32).reshape(len(models), len(probes))
