"""Passwords that users choose, as HMMs inferred from a few repetitions (Idiap 2003, 2.4).

csrc/hmm/password.hpp has the layout of utterances and of models.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sameid.core import native
from sameid.core.arrays import Array, Groups, blocks
from sameid.core.errors import SameIdError, check_count, check_number
from sameid.core.estimator import derived
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.models.frame_scorer import FrameKeeper
from sameid.models.gmm import GMM, KernelModel, likelihood_table
from sameid.models.map import mean_offsets
from sameid.scoring.scorer import Models, Probes

LEAST_STATES = 3
MOST_STATES = 1000
_ALIGNMENTS = 4
GARBAGE = 1e-6  # the UBM's share in every state, which bounds what one odd frame can cost


class PasswordScorer(FrameKeeper):
    """Base of the scorers whose identity is one person's password, said once in each recording.

    The HMM runs from left to right. Its states start as equal parts of each repetition, and are
    aligned anew by Viterbi four times.
    """

    n_states: int | None
    state_frames: float
    max_states: int
    units_per_state: int
    speaker_weight: float
    relevance: float

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("n_states", self.n_states, optional=True)
        check_count("max_states", self.max_states, LEAST_STATES)
        check_number("the number of states", self._most_states, most=MOST_STATES)
        check_number("state_frames", self.state_frames, positive=True)
        check_count("units_per_state", self.units_per_state)
        check_number("speaker_weight", self.speaker_weight, most=1)
        check_number("relevance", self.relevance, positive=True)

    @property
    def _most_states(self) -> int:
        return self.n_states or self.max_states

    def _form(self) -> tuple[int, int, int, float, float | None]:
        """The core's ``PasswordForm``."""
        raise NotImplementedError

    def _priors(self) -> Array:
        """Each unit's share of all speech."""
        raise NotImplementedError

    def _utterance(self, frames: Array) -> Array:
        """The core's form of a recording."""
        raise NotImplementedError

    def _changes(self, units: Array, counts: Array, sums: Array) -> Array:
        """From the weighted sums of features ``(entries, F)`` to the entries' own columns."""
        raise NotImplementedError

    def _records(self, X: Any) -> Array:
        recordings = self._recordings(X)
        _refuse_short([*map(len, recordings)], self.n_states or LEAST_STATES)
        return self._as_records(recordings)

    def _hmms(self, records: Array, starts: Array) -> Array:
        """A row for each person."""
        _, features, mixed, *_ = self._form()
        rows = np.zeros((len(starts) - 1, 1 + self._most_states * mixed * (2 + features)), "f")
        for row, (begin, end) in zip(rows, pairwise(starts), strict=True):
            self._infer(tuple(map(self._utterance, self._recordings_in(records[begin:end]))), row)
        return rows

    def _infer(self, repetitions: tuple[Array, ...], row: Array) -> None:
        """Segmental k-means, into a model's row."""
        form, lengths = self._form(), [*map(len, repetitions)]
        wanted = max(LEAST_STATES, round(np.median(lengths) / self.state_frames))
        row[0] = count = self.n_states or min(wanted, self.max_states, *lengths)
        entries = row[1:].reshape(-1, form[2], 2 + form[1])[:count]
        log_posteriors, features = np.hsplit(np.concatenate(repetitions), [form[0]])
        posteriors = np.exp(np.maximum(log_posteriors, -60))
        states = np.concatenate([np.arange(length) * count // length for length in lengths])
        for turn in range(_ALIGNMENTS + 1):
            if turn:
                native.align_password(form, row[None], repetitions, states)
            self._estimate(entries, states, posteriors, features)

    def _estimate(self, entries: Array, states: Array, posteriors: Array, features: Array) -> None:
        """Each state's likeliest units, their weights and their changes, given the alignment."""
        count, mixed, _ = entries.shape
        totals = _sums_by(states[:, None], np.ones((len(states), 1), "f"), count, posteriors)
        units = np.argsort(-totals, 1, kind="stable")[:, :mixed]
        counts = np.take_along_axis(totals, units, 1)
        entries[..., 0] = units
        entries[..., 1] = np.log(
            (1 - GARBAGE) * counts / counts.sum(1, keepdims=True) / self._priors()[units]
        )
        if features.shape[1]:
            weights = np.take_along_axis(posteriors, units[states], 1)
            places = states[:, None] * mixed + np.arange(mixed)
            sums = _sums_by(places, weights, count * mixed, features)
            changes = self._changes(units.ravel(), counts.ravel(), sums)
            entries[..., 2:] = changes.reshape(count, mixed, -1)

    def _decoded(self, hmms: Array, utterances: Sequence[Array]) -> tuple[Array, Array]:
        """The mean log ratios against the UBM, of the adapted HMMs and of the unadapted."""
        client, world = np.empty((2, len(hmms), len(utterances)), np.float32)
        native.score_passwords(self._form(), hmms, tuple(utterances), client, world, thread_count())
        return client, world

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        if len(groups) < len(probes):
            raise SameIdError("a password is said once in a probe; score each recording by itself")
        return probes

    def _check_trials(self, models: Models, probes: Probes) -> None:
        """A probe must fit one of the HMMs. For longer ones it is slowed down, and scores low."""
        if len(models):
            states = models.vectors[slice(None) if models.picks is None else models.picks, 0]
            _refuse_short([len(probe[0]) for probe in probes.vectors], int(states.min()))


class PasswordHMM(PasswordScorer):
    """SYS-A: the password's HMM, whose units are the UBM's components, adapted to its owner.

    The speaker score is the adapted HMM's log-likelihood less the unadapted one's, and the
    utterance score is the same less that of anyone saying anything: the UBM, with all its means
    moved by the one shift that suits the probe best. The result is their mean by
    ``speaker_weight``, in nats a frame. With a ``world_weight``, both HMMs follow one path, as in
    ``SynchronousRatio``.

    The HMM has ``n_states``, or else one for every ``state_frames`` frames of a repetition, up to
    ``max_states``; each mixes ``units_per_state`` units. ``ubm`` and ``relevance`` are as in
    ``LikelihoodRatio``.
    """

    def __init__(
        self,
        ubm: GMM | None = None,
        *,
        n_states: int | None = None,
        state_frames: float = 3,
        max_states: int = 64,
        units_per_state: int = 8,
        speaker_weight: float = 0.1,
        relevance: float = 2,
        world_weight: float | None = None,
    ) -> None:
        self.ubm = ubm
        self.n_states = n_states
        self.state_frames = state_frames
        self.max_states = max_states
        self.units_per_state = units_per_state
        self.speaker_weight = speaker_weight
        self.relevance = relevance
        self.world_weight = world_weight

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("world_weight", self.world_weight or 0, most=1)

    def _form(self) -> tuple[int, int, int, float, float | None]:
        units, width = self.ubm_.means_.shape
        mixed = min(self.units_per_state, units)
        return units, width + 1, mixed, np.log(GARBAGE), self.world_weight

    def _priors(self) -> Array:
        return np.maximum(self.ubm_.weights_, 1e-10)

    @derived
    def _likelihoods(self) -> tuple[Array, Projection]:
        """The coordinates, and the map from [x, 1, x*x] in them to each component's l_c."""
        ubm = self.ubm_
        axes = ubm._kernel_model().axes
        model = KernelModel.of(ubm.weights_, ubm.means_, ubm.variances_, axes, expanded=True)
        return axes.astype(model.table.dtype), Projection.onto(model.table)

    def _utterance(self, frames: Array) -> Array:
        (centre, unit), likelihoods = self._likelihoods()
        with np.errstate(over="ignore", invalid="ignore"):  # the engine refuses such scores
            scaled = (frames - centre) / unit
            terms = np.hstack([scaled, np.ones((len(frames), 1), scaled.dtype), scaled**2])
            log_posteriors = log_shares(likelihoods(terms))
            return np.hstack([log_posteriors, terms[:, : len(centre) + 1]], dtype=np.float32)

    def _changes(self, units: Array, counts: Array, sums: Array) -> Array:
        axes, means, variances = self._likelihoods()[0], self.ubm_.means_, self.ubm_.variances_
        centred = sums[:, :-1] * axes[1] - counts[:, None] * (means[units] - axes[0])
        both = means[units] + [[[1]], [[0]]] * mean_offsets(counts, centred, self.relevance)
        adapted, unadapted = likelihood_table(np.ones(len(units)), both, variances[units], axes)
        return (adapted - unadapted)[:, : sums.shape[1]]

    def _models(self, records: Array, starts: Array) -> Models:
        return Models(self._hmms(records, starts))

    def _probes(self, X: Any) -> Probes:
        """Each utterance, with what the UBM gains on it by the best shift, in nats a frame."""
        recordings, gains = self._recordings(X), []
        for rows in blocks(len(recordings), 256):
            # (sum_c f_c / v_c)^2 / (2 sum_c n_c / v_c), summed over the features
            statistics, precisions = self.ubm_.transform(recordings[rows]), 1 / self.ubm_.variances_
            pulls = (statistics.sums * precisions).sum(1)
            stiffness = (statistics.counts[..., None] * precisions).sum(1)
            gains += list((pulls**2 / stiffness).sum(1) / (2 * statistics.counts.sum(1)))
        return Probes([*zip(map(self._utterance, recordings), gains, strict=True)])

    def _tile(self, hmms: Array, probes: Sequence[tuple[Array, float]]) -> Array:
        utterances, gains = zip(*probes, strict=True)
        client, world = self._decoded(hmms, utterances)
        anything = np.array(gains, np.float32)
        return client - anything + np.float32(self.speaker_weight) * (anything - world)


def log_shares(logits: Array) -> Array:
    """Each row less the logarithm of the sum of its exponentials."""
    gaps = np.maximum(logits - logits.max(1, keepdims=True), -1e4)
    return gaps - np.log(np.exp(np.maximum(gaps, -60)).sum(1, keepdims=True))


def _sums_by(places: Array, weights: Array, count: int, values: Array) -> Array:
    """Row t of ``values`` goes to each of ``places[t]``, times its weight."""
    starts = np.arange(0, places.size + 1, places.shape[1])
    return csr_array((weights.ravel(), places.ravel(), starts), (len(places), count)).T @ values


def _refuse_short(lengths: Sequence[int], states: int) -> None:
    for number, length in enumerate(lengths):
        if length < states:
            raise SameIdError(
                f"recording {number} is too short for the password: it has {length} frames of"
                f" speech, and the HMM has {states} states that each need one"
            )
