"""Passwords by a neural network's unit posteriors, and a GMM for the voice (Idiap 2003, 2.4.2)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sameid.core.arrays import Array, Identities, take
from sameid.core.errors import check_count
from sameid.core.estimator import derived, generator
from sameid.models.gmm import GMM
from sameid.models.kmeans import KMeans
from sameid.models.likelihood_ratio import LikelihoodRatio
from sameid.models.password import GARBAGE, PasswordScorer, log_shares
from sameid.scoring.discriminants import MLP
from sameid.scoring.scorer import Models, Probes

_CONTEXT = np.array([-4, -2, 0, 2, 4])  # frames that the network sees at once
_MOST_FRAMES = 100_000  # that it trains on


class HybridPassword(PasswordScorer):
    """SYS-B: an utterance score from a network, and a speaker score from ``LikelihoodRatio``.

    ``n_units`` clusters of the training frames stand in for phones, and an MLP of ``hidden`` units
    learns to tell them from five frames of context. The utterance score is the password HMM's
    log-likelihood under those posteriors, each divided by its prior. The result is the mean of
    the two scores by ``speaker_weight``, in nats a frame. The rest is as in ``PasswordHMM``.

    Fitted: ``ubm_``, ``network_`` and its units' ``priors_``.
    """

    def __init__(
        self,
        ubm: GMM | None = None,
        *,
        n_units: int = 32,
        hidden: int = 64,
        n_states: int | None = None,
        state_frames: float = 3,
        max_states: int = 64,
        units_per_state: int = 8,
        speaker_weight: float = 0.35,
        relevance: float = 2,
        random_state: int | None = 0,
    ) -> None:
        self.ubm = ubm
        self.n_units = n_units
        self.hidden = hidden
        self.n_states = n_states
        self.state_frames = state_frames
        self.max_states = max_states
        self.units_per_state = units_per_state
        self.speaker_weight = speaker_weight
        self.relevance = relevance
        self.random_state = random_state

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Train the UBM and the network on recordings of any speech."""
        super().fit(X)
        recordings, frames = [], 0
        for row in generator(self.random_state).permutation(len(X)):
            recordings += self._recordings(take(X, row[None]))
            if (frames := frames + len(recordings[-1])) >= _MOST_FRAMES:
                break
        centre, spread = self.ubm_._moments()
        standard = (np.concatenate(recordings) - centre) / spread
        clusters = KMeans(self.n_units, random_state=self.random_state).fit(standard)
        units = clusters.predict(standard)[:_MOST_FRAMES]
        inputs = np.concatenate([_in_context(x[: _MOST_FRAMES + 4]) for x in recordings])
        network = MLP(self.hidden, ridge=1, max_iter=30, random_state=self.random_state)
        self.network_ = network.fit(inputs[: len(units)], units)
        self.priors_ = np.bincount(units)[network.classes_] / len(units)
        return self

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("n_units", self.n_units, 3)
        check_count("hidden", self.hidden)

    @derived
    def _speaker(self) -> LikelihoodRatio:
        return LikelihoodRatio(self.ubm_, relevance=self.relevance).fit(None)

    def _form(self) -> tuple[int, int, int, float, float | None]:
        units = len(self.priors_)
        return units, 0, min(self.units_per_state, units), np.log(GARBAGE), None

    def _priors(self) -> Array:
        return self.priors_

    def _utterance(self, frames: Array) -> Array:
        return log_shares(self.network_.decision_function(_in_context(frames)))

    def _models(self, records: Array, starts: Array) -> Models:
        """The HMM, then the speaker's GMM."""
        people = [records[begin:end, :-1] for begin, end in pairwise(starts)]
        voices = self._speaker()._models(self._speaker()._records(people), starts)
        return Models(np.hstack([self._hmms(records, starts), voices.vectors], dtype=np.float32))

    def _probes(self, X: Any) -> Probes:
        return Probes([(self._utterance(frames), frames) for frames in self._recordings(X)])

    def _tile(self, models: Array, probes: Sequence[tuple[Array, Array]]) -> Array:
        utterances, recordings = zip(*probes, strict=True)
        hmms, voices = np.hsplit(models, [1 + 2 * self._most_states * self._form()[2]])
        precision = self._speaker()._kernel_model().table.dtype
        speaker = self._speaker()._tile(voices.astype(precision, copy=False), recordings)
        words = self._decoded(hmms, utterances)[0]
        return words + np.float32(self.speaker_weight) * (speaker - words)


def _in_context(frames: Array) -> Array:
    """Each frame with its neighbours, in float32; the first and the last repeat."""
    places = np.arange(len(frames))[:, None] + _CONTEXT
    return frames.take(places, 0, mode="clip").reshape(len(frames), -1).astype("f", copy=False)
