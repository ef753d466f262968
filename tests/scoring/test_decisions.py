import copy
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.base import BaseEstimator, TransformerMixin

import sameid
from sameid import PLDA, Cosine, NoDecision, SameIdError, System
from sameid.experiment.people import listed_people, listed_samples
from sameid.scoring.decisions import Decider
from sameid.scoring.rehearsal import Rehearsal


def population(seed, people, each, noise=0.8, width=10):
    rng, identities = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    centres = rng.normal(size=(people, width))
    return centres[identities] + rng.normal(0, noise, (len(identities), width)), identities


@pytest.fixture(scope="module")
def system():
    return System(PLDA()).fit(*population(0, 200, 12))


@pytest.fixture
def gallery(system):
    return system.enroll(*population(1, 20, 3))


@pytest.fixture(scope="module")
def true_ratios():
    """Targets N(2, 1) and impostors N(0, 1), for which the ratio is 2 s - 2."""
    targets, impostors = np.random.default_rng(0).normal([[2], [0]], size=(2, 10**5))
    return Decider.of([Rehearsal(1, 300, 10**5, targets, np.ones(10**5, bool), impostors)])


def test_a_prior_and_costs_set_the_threshold(true_ratios):
    assert_allclose(true_ratios.lines, [[-2, 2]], atol=0.03)
    exact = replace(true_ratios, lines=np.array([[0.0, 1]]))
    assert exact.verify(0, 1, prior=0.01).probability == pytest.approx(0.01)
    assert exact.verify(4.596, 1, prior=0.01) and not exact.verify(4.594, 1, prior=0.01)
    assert exact.verify(2.31, 1, costs=(1, 10)) and not exact.verify(2.3, 1, costs=(1, 10))
    assert exact.verify(3, 1, 0.01, prior=1e-6)


def test_a_rate_sets_the_threshold_at_the_impostors_quantile(true_ratios):
    for rate in 0.001, 0.0123, 0.3:
        assert true_ratios.threshold(rate, 1) == pytest.approx(norm.isf(rate), abs=0.05)
    assert true_ratios.verify(2.4, 1) and not true_ratios.verify(2.25, 1)


@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("scorer", [Cosine, PLDA])
def test_the_promise_holds_for_new_people_at_each_enrolment_size(scorer, size):
    system = System(scorer()).fit(*population(0, 200, 12))
    vectors, people = population(1, 400, size + 4)
    first = np.arange(len(people)) % (size + 4) < size
    scores = system.enroll(vectors[first], people[first]).score(vectors[~first])
    targets = np.arange(400)[:, None] == people[~first]
    for rate in 0.002, 0.01, 0.1:
        accepted = scores[~targets] > system.decider_.threshold(rate, size)
        assert 0.6 * rate < accepted.mean() < 1.5 * rate
    found = sameid.evaluate(system.decider_.llrs(scores, size).ravel(), targets.ravel())
    assert found.cllr - found.min_cllr < 0.02


def test_a_decision_has_its_parts_for_every_form_of_sample(gallery):
    own = population(1, 20, 3)[0][:3].mean(0)
    decision = gallery.verify(0, own)
    assert decision and decision.accepted is True and not gallery.verify(0, -own)
    assert decision.score == gallery.score(own[None])[0, 0]
    assert decision.probability == pytest.approx(expit(decision.llr))
    assert decision == gallery.verify(0, own[None]) == gallery.verify(0, own.tolist())
    with pytest.raises(SameIdError, match="one sample at a time, and got 2"):
        gallery.verify(0, [own, own])
    with pytest.raises(SameIdError, match="one sample at a time, and got 2"):
        gallery.verify(0, np.array([own, own]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_accept_rate": 1e-6}, "cannot vouch for 0.0001% .* 7,800 pairs"),
        ({"false_accept_rate": 5}, "false_accept_rate must be"),
        ({"false_accept_rate": 0.01, "costs": (1, 2)}, "not both"),
        ({"prior": 1}, "prior must be"),
        ({"costs": 3}, "costs must be"),
        ({"costs": (1, 0)}, "each cost"),
    ],
)
def test_bad_requests(gallery, options, message):
    with pytest.raises(SameIdError, match=message):
        gallery.verify(0, np.ones(10), **options)


def test_identify_gives_the_posterior_over_everyone_and_nobody(gallery):
    probe = population(1, 20, 3)[0][15:18].mean(0)
    llrs = np.array([gallery.verify(person, probe).llr for person in range(20)])
    expected = softmax(np.r_[llrs + np.log(0.3 / 20), np.log(0.7)])
    found = gallery.identify(probe, k=4, prior=0.3)
    assert [x.identity for x in found] == np.argsort(-llrs)[:4].tolist() and found[0].identity == 5
    assert_allclose([x.probability for x in found], np.sort(expected[:20])[::-1][:4])
    assert len(gallery.identify(probe, k=99)) == 20


def test_strangers_are_nobody_even_to_a_gallery_of_one(system):
    gallery = system.enroll(*population(1, 1, 3))
    named = [bool(gallery.identify(x)) for x in population(2, 500, 1)[0]]
    assert np.mean(named) < 0.03


def test_answers_beyond_the_calibration_are_marked(system):
    vectors = population(1, 8000, 1)[0]
    probe = vectors[0] * 0.7
    few, many = (system.enroll(vectors[:count], range(count)) for count in (10, 8000))
    assert not few.identify(probe, prior=0.99)[0].extrapolated
    assert many.identify(probe, prior=0.9999)[0].extrapolated
    assert few.add(np.full((1, 10), 3.5), ["far"]).verify("far", np.full(10, 3.5)).extrapolated
    assert few.add(vectors[:50], ["much"] * 50).verify("much", probe).extrapolated


def test_enrolling_later_decides_like_enrolling_at_once(system):
    vectors, people = population(1, 6, 5)
    whole = system.enroll(vectors, people)
    grown = system.enroll(vectors[:1], ["leaver"])
    for turn in range(5):
        grown.add(vectors[turn::5], people[turn::5])
    grown = copy.deepcopy(grown.remove("leaver"))
    for person in range(6):
        expected = whole.verify(person, vectors[7]).llr
        assert grown.verify(person, vectors[7]).llr == pytest.approx(expected, abs=1e-4)


def test_compare_is_symmetric_and_near_the_true_ratio(system):
    vectors = population(1, 20, 2)[0]
    true = PLDA.from_covariances(np.zeros(10), np.eye(10), 0.64 * np.eye(10))
    expected = true.enroll(vectors[::2], range(20)).score(vectors[1::2]).diagonal()
    found = [system.compare(a, b) for a, b in vectors.reshape(20, 2, 10)]
    assert np.abs(found - expected).mean() < 0.5
    assert system.compare(vectors[1], vectors[0]) == found[0]


def test_thirty_people_with_two_samples_are_enough():
    system = System(Cosine()).fit(*population(0, 30, 2))
    assert system.enroll(np.eye(10), range(10)).verify(3, np.eye(10)[3])


def test_too_few_people_score_but_do_not_decide_until_calibrated():
    system = System(PLDA()).fit(*population(0, 12, 8))
    vectors, people = population(1, 8, 4)
    gallery = system.enroll(vectors, people)
    assert gallery.score(vectors).shape == (8, 32)
    for ask in (lambda x: gallery.verify(0, x), gallery.identify, lambda x: system.compare(x, x)):
        with pytest.raises(NoDecision, match="not calibrated"):
            ask(vectors[0])
    with pytest.raises(SameIdError, match="needs 5 people"):
        gallery.calibrate(vectors[:12], people[:12])
    with pytest.raises(NoDecision, match="cannot vouch for 1%"):
        gallery.calibrate(*population(2, 8, 4)).verify(0, vectors[0])
    assert system.calibrate(*population(2, 40, 4)).enroll(vectors, people).verify(0, vectors[0])


def test_held_out_people_never_train_their_own_fold():
    class Memory(TransformerMixin, BaseEstimator):
        """Makes the samples of its training people perfectly alike."""

        def fit(self, X, y):
            self.known_ = {
                x.tobytes(): X[y == person].mean(0) for x, person in zip(X, y, strict=True)
            }
            return self

        def transform(self, X):
            return np.array([self.known_.get(x.tobytes(), x) for x in X])

    data = population(0, 60, 4)
    honest, remembering = (System(*x, Cosine()).fit(*data).decider_ for x in ([], [Memory()]))
    assert_allclose(remembering.errors, honest.errors)
    assert honest.errors[0, 0] > 0.05


def test_trials_within_a_sitting_are_left_out_or_reported():
    vectors, people = population(0, 100, 8, noise=0.2)
    sittings = np.arange(800) % 2
    vectors += np.random.default_rng(1).normal(size=(100, 2, 10))[people, sittings]
    blind, told, same = (
        System(Cosine()).fit(vectors, people, x).decider_ for x in (None, sittings, ["x"] * 800)
    )
    assert told.across_sittings and not blind.across_sittings and not same.across_sittings
    assert told.errors[0, 0] > 1.2 * blind.errors[0, 0]


def test_whatever_changes_the_scores_drops_the_calibration(system, gallery, tmp_path):
    vectors, people = population(3, 40, 3)
    assert gallery.normalize(vectors, "s").decider is None
    assert system.adapt(vectors).decider_ is None
    for change in (
        lambda x: x.set_params(plda__length_norm="simple"),
        lambda x: x.steps[0].set_params(length_norm="simple"),
        lambda x: x.steps[0].fit(vectors, people),
        lambda x: x.set_params(folds=0).fit(vectors, people),
    ):
        twin = copy.deepcopy(system)
        assert twin.decider_ is not None
        change(twin)
        sameid.save(twin, tmp_path / "twin.h5", overwrite=True)
        assert twin.decider_ is None and sameid.load(tmp_path / "twin.h5").decider_ is None


def test_a_fold_that_cannot_train_leaves_a_system_that_scores():
    with pytest.warns(sameid.SameIdWarning, match="scores but no decisions"):
        system = System(sameid.LDA(19), Cosine()).fit(*population(0, 20, 5, width=25))
    assert system.decider_ is None and system.transform(np.ones((1, 25))).shape == (1, 19)


def test_folds_keep_the_build_of_the_whole(rng):
    _, recordings, people = synthetic.speakers(rng, people=32)
    cohort = sameid.ScoreNorm("zt", min_people=30)
    system = System(sameid.GMM(8), sameid.MAP(), norm=cohort).fit(recordings, people)
    assert 1.5 < system.decider_.threshold(0.01, 3) < 4  # on the scale of normalised scores


def test_verifying_does_not_grow_memory(gallery):
    def held_after(calls):
        for _ in range(calls):
            gallery.verify(3, np.ones(10))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(300)
        assert held_after(1500) - before < 12_000
    finally:
        tracemalloc.stop()


def test_decisions_on_real_embeddings_keep_their_promise(data):
    protocol, file = (data / "embeddings/ge2e" / x for x in ("protocol.csv", "embeddings.npz"))
    gallery = sameid.train(protocol, "cosine", embeddings=file).gallery()
    rows = listed_people(protocol, "group", "eval")
    vectors, people = listed_samples(gallery, rows, file), rows.table["identity"].to_numpy()
    first = (rows.table["role"] == "enroll").to_numpy()
    scores = gallery.add(vectors[first], people[first]).score(vectors[~first])
    targets = gallery.identities[:, None] == people[~first]
    assert 0.003 < np.mean(scores[~targets] > gallery.decider.threshold(0.01, 3)) < 0.03
    found = sameid.evaluate(gallery.decider.llrs(scores, 3).ravel(), targets.ravel())
    assert found.cllr - found.min_cllr < 0.1
