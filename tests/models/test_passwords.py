import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp

import sameid
from sameid import SameIdError, extras
from sameid.core import native
from sameid.reference import gmm as reference
from sameid.reference import hmm

pytestmark = pytest.mark.kernels


def emissions(entries, utterance, units, floor):
    """The client's and the world's, as csrc/hmm/password.hpp defines them."""
    world = utterance[:, entries[..., 0].astype(int)] + entries[..., 1]
    client = world + np.einsum("skf,tf->tsk", entries[..., 2:], utterance[:, units:])
    return [np.logaddexp(logsumexp(x.astype(float), 2), floor) for x in (client, world)]


@pytest.mark.parametrize("weight", [None, 0, 0.4, 1])
@pytest.mark.parametrize(
    ("states", "frames", "features"),
    [(1, 1, 2), (3, 70, 0), (3, 67, 5), (6, 12, 17), (17, 20, 3), (35, 37, 1), (9, 4, 2)],
)
def test_viterbi_finds_the_best_of_all_paths(rng, states, frames, features, weight):
    entries = rng.standard_normal((40, 3, 2 + features), np.float32)
    entries[..., 0] = rng.integers(7, size=(40, 3))
    model = np.r_[states, entries.ravel()].astype(np.float32)[None]
    utterance = rng.standard_normal((frames, 7 + features), np.float32)
    form, found = (7, features, 3, -2.0, weight), np.empty((2, 1, 1), np.float32)
    native.score_passwords(form, model, (utterance,), *found, 1)

    steps = max(states, frames)
    slowed = utterance.repeat(np.diff(np.arange(frames + 1) * steps // frames), 0)
    client, world = emissions(entries[:states], slowed, 7, -2)
    assert_allclose(found.ravel(), hmm.decode(client, world, weight), atol=1e-4)
    if weight is None and frames >= states:
        path = np.empty(2 * frames, np.int64)
        native.align_password(form, model, (utterance, utterance), path)
        assert_array_equal(path, np.tile(hmm.best_path(client), 2))


@pytest.fixture
def language(rng):
    """A UBM, and a function that says a sequence of its components in a voice."""
    mixture = synthetic.mixture(rng, components=8, width=6, spread=3)
    mixture = mixture._replace(weights=np.full(8, 1 / 8))

    def say(word, voice=0, lengths=None):
        units = np.repeat(word, rng.integers(6, 14, len(word)) if lengths is None else lengths)
        noise = rng.standard_normal((len(units), 6)) * np.sqrt(mixture.variances[units])
        return ((mixture.means + voice)[units] + noise).astype(np.float32)

    return sameid.GMM.from_parameters(*mixture), say


def test_the_score_is_that_of_the_true_hmm_adapted_by_map(language, rng):
    ubm, say = language
    word, voice, world = [5, 1, 3], rng.normal(0, 0.3, (8, 6)), synthetic.parameters(ubm)
    repetitions, probe = [say(word, voice) for _ in range(3)], say(word, voice)
    scorer = extras.PasswordHMM(ubm, n_states=3, units_per_state=1, speaker_weight=0.3).fit(None)
    client = reference.adapt(np.vstack(repetitions), world, relevance=2)
    background = reference.log_likelihoods(probe, world)[:, None] + np.log(1 / 8)
    sides = [reference.joint_log_densities(probe, x)[:, word] - background for x in (client, world)]
    own, anyones = hmm.decode(*sides, None)

    counts, sums, _ = reference.statistics(probe, world)
    shift = (sums / world.variances).sum(0) / (counts[:, None] / world.variances).sum(0)
    shifted = reference.log_likelihood_ratio(
        probe, world._replace(means=world.means + shift), world
    )
    wanted = 0.3 * (own - anyones) + 0.7 * (own - shifted)
    assert_allclose(scorer.enroll(repetitions, [0] * 3).score([probe]), wanted, atol=0.02)


def test_the_hybrid_score_is_its_networks_and_the_gmms(language, rng):
    ubm, say = language
    speech = [say(rng.permutation(8)) for _ in range(40)]
    scorer = extras.HybridPassword(ubm, n_units=8, n_states=3, speaker_weight=0.25).fit(speech)
    repetitions, probe = [say([5, 1, 3]) for _ in range(3)], say([5, 1, 3])
    gallery = scorer.enroll(repetitions, [0] * 3)

    network, context = scorer.network_, np.arange(len(probe))[:, None] + [-4, -2, 0, 2, 4]
    inputs = probe[context.clip(0, len(probe) - 1)].reshape(len(probe), -1) - network.mean_
    hidden = np.tanh(inputs @ network.weights_[0] + network.biases_[0])
    posteriors = log_softmax(hidden @ network.weights_[1] + network.biases_[1], axis=1)
    entries = gallery._roster.models.vectors[0, 1:49].reshape(3, 8, 2)
    words = hmm.decode(*emissions(entries, posteriors, 8, np.log(1e-6)), None)[0]
    world = synthetic.parameters(ubm)
    client = reference.adapt(np.vstack(repetitions), world, relevance=2)
    voice = reference.log_likelihood_ratio(probe, client, world)
    assert words > 1
    assert_allclose(gallery.score([probe]), 0.75 * words + 0.25 * voice, atol=1e-3)


@pytest.mark.parametrize("kind", [extras.PasswordHMM, extras.HybridPassword])
def test_the_same_sounds_in_another_order_are_no_password(language, rng, kind):
    ubm, say = language
    word, voice, other = [0, 4, 2, 7], *rng.normal(0, 0.6, (2, 8, 6))
    scorer = kind(ubm).fit([say(rng.permutation(8)) for _ in range(40)])
    gallery = scorer.enroll([say(word, voice) for _ in range(3)], ["ada"] * 3)
    true, impostor, backwards = (
        gallery.score([say(said, who) for _ in range(10)])[0]
        for said, who in [(word, voice), (word, other), (word[::-1], voice)]
    )
    assert true.min() > backwards.max() and true.mean() > impostor.mean() + 2 * true.std()


def test_a_password_shorter_than_its_hmm_is_refused(language):
    ubm, say = language
    long, brief = say([0, 1, 2], lengths=[10] * 3), say([3, 4], lengths=[3, 3])
    with pytest.raises(SameIdError, match="recording 1 is too short .* 6 frames .* 12 states"):
        extras.PasswordHMM(ubm, n_states=12).fit(None).enroll([long, brief], [0, 0])
    gallery = extras.PasswordHMM(ubm).fit(None).enroll([long, brief], ["long", "brief"])
    with pytest.raises(SameIdError, match="too short .* 6 frames .* 10 states"):
        gallery.score_pairs([brief], [0], [0])
    with pytest.raises(SameIdError, match="too short .* 2 frames .* 3 states"):
        gallery.score([brief[:2]])
    scores = gallery.score([brief])[:, 0]  # it fits somebody's, so the other is merely unlikely
    assert scores[0] < 0 < scores[1]
    with pytest.raises(SameIdError, match="said once"):
        gallery.score([long, long], groups=[0, 0])
