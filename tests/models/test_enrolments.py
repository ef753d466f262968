import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import sameid
from sameid import GMM, SameIdError, extras
from sameid.reference import factors
from sameid.reference import gmm as reference

pytestmark = pytest.mark.kernels


@pytest.fixture
def speakers(rng):
    return synthetic.speakers(rng, components=12, width=4)


def linear_scores(offset, probes, ubm):
    mixture = synthetic.parameters(ubm)
    return [
        reference.linear_score(offset, *reference.statistics(x, mixture)[:2], ubm.variances_)
        for x in probes
    ]


def test_mllr_is_the_affine_map_of_highest_likelihood(speakers):
    ubm, recordings, _ = speakers
    statistics, frames = ubm.transform(recordings), np.vstack(recordings[:2])
    offset = reference.mllr_means(frames, synthetic.parameters(ubm)) - ubm.means_
    gallery = extras.MLLR(1e-4).fit(statistics).enroll(statistics[:2], [0, 0])
    assert_allclose(gallery.score(statistics)[0], linear_scores(offset, recordings, ubm), atol=1e-3)


def test_mllr_from_a_single_frame_stays_near_the_ubm(speakers):
    ubm, recordings, _ = speakers
    one, probes = ubm.transform(recordings[0][:1]), ubm.transform(recordings)
    assert np.abs(extras.MLLR().fit(one).enroll(one, [0]).score(probes)).max() < 0.5


def test_eigenvoices_find_the_planted_subspace_and_enrol_within_it(rng):
    people = np.arange(600) % 300
    statistics, planted, _ = synthetic.planted(rng, people, between=2, within=0)
    model = extras.Eigenvoices(2, max_iter=30).fit(statistics, people)
    found, planted = (synthetic.whitened_loading(x, model.ubm_) for x in (model.loading_, planted))
    assert np.linalg.svd(np.linalg.qr(found)[0].T @ np.linalg.qr(planted)[0])[1].min() > 0.95

    counts, sums = synthetic.whitened(statistics)
    offset = found @ factors.posterior(found, counts[[0, 300]].sum(0), sums[[0, 300]].sum(0))[0]
    scores = model.enroll(statistics[[0, 300]], [0, 0]).score(statistics)[0]
    assert_allclose(scores, sums @ offset / statistics.counts.sum(1), atol=1e-4)


@pytest.mark.parametrize("frames", [5, 45, 150])
def test_maximum_likelihood_trains_each_persons_own_mixture(speakers, frames):
    ubm, recordings, _ = speakers
    scorer = extras.MaximumLikelihood(ubm, n_components=3, variance_floor=1e-3).fit(None)
    own = GMM(min(3, max(1, frames // 20)), variance_floor=1e-3).fit(recordings[0][:frames])
    mixtures = synthetic.parameters(own), synthetic.parameters(ubm)
    wanted = [reference.log_likelihood_ratio(x, *mixtures) for x in recordings]
    scores = scorer.enroll([recordings[0][:frames]], [0]).score(recordings)
    assert_allclose(scores[0], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_synchronous_alignment_takes_one_component_for_both_models(speakers, weight):
    ubm, recordings, _ = speakers
    world = synthetic.parameters(ubm)
    client = reference.adapt(recordings[0], world)
    gallery = (
        extras.SynchronousRatio(ubm, world_weight=weight).fit(None).enroll(recordings[:1], [0])
    )
    wanted = [reference.synchronous_ratio(x, client, world, weight) for x in recordings]
    assert_allclose(gallery.score(recordings)[0], wanted, atol=1e-4)


def test_adequacy_is_the_length_of_a_numerical_gradient(speakers):
    ubm, recordings, _ = speakers
    world, probe = synthetic.parameters(ubm), recordings[1].astype(float)
    client = reference.adapt(recordings[0], world)
    posteriors = softmax(reference.joint_log_densities(probe, world), axis=1)

    def likelihood(step):
        moved = client._replace(means=client.means + step * np.sqrt(world.variances))
        return (posteriors * reference.joint_log_densities(probe, moved)).sum() / len(probe)

    steps = 1e-4 * np.eye(client.means.size).reshape(-1, *client.means.shape)
    gradient = [(likelihood(x) - likelihood(-x)) / 2e-4 for x in steps]
    statistics = ubm.transform(recordings[:2])
    score = extras.Adequacy().fit(statistics).enroll(statistics[0], [0]).score(statistics[1])
    assert_allclose(score, -np.sum(np.square(gradient)), rtol=1e-4)
    halves = ubm.transform(np.array_split(recordings[1], 2))
    gallery = extras.Adequacy().fit(statistics).enroll(statistics[0], [0])
    assert_allclose(gallery.score(halves, groups=[0, 0]), score, rtol=1e-4)


@pytest.mark.parametrize("rule", ["svm", "mlp"])
def test_a_learnt_rule_sees_both_likelihoods_and_decides_well(rng, rule):
    ubm, recordings, people = synthetic.speakers(rng, people=60)
    train, enrol = np.flatnonzero(people < 45), np.arange(45, 60)
    scorer = extras.LearnedRatio(ubm, rule=rule).fit([recordings[i] for i in train], people[train])
    known, probes = ([recordings[i + turn] for i in enrol] for turn in (0, 60))
    scores = scorer.enroll(known, enrol).score(probes)
    assert np.mean((scores > 0) == np.eye(15)) > 0.97

    statistics = ubm.transform(known)
    ratios = sameid.MAP().fit(statistics).enroll(statistics, enrol).score(ubm.transform(probes))
    world = np.tile([ubm.score(x) for x in probes], 15)
    assert_allclose(scores.ravel(), scorer.rule_.transform(ratios.ravel(), world), atol=0.01)


def test_a_learnt_rule_needs_people(speakers):
    ubm, recordings, people = speakers
    with pytest.raises(SameIdError, match="needs 9 training people .* there are 4"):
        extras.LearnedRatio(ubm).fit(recordings, people % 4)


@pytest.mark.parametrize(
    "scorer",
    [
        extras.MaximumLikelihood(GMM(4), n_components=2),
        extras.SynchronousRatio(GMM(4)),
        extras.LearnedRatio(GMM(4), adequacy=True, confidence=["gaussian"]),
        extras.PasswordHMM(GMM(4)),
        extras.HybridPassword(GMM(4), n_units=4, hidden=4),
    ],
    ids=lambda scorer: type(scorer).__name__,
)
def test_every_route_gives_the_same_scores(speakers, scorer, tmp_path):
    _, recordings, people = speakers
    scorer.fit(recordings, people)
    whole = scorer.enroll(recordings[:24], people[:24])
    scores = whole.score(recordings[24:])
    sameid.save(scorer.enroll(recordings[:13], people[:13]), tmp_path / "gallery.h5")
    grown = sameid.load(tmp_path / "gallery.h5").add(recordings[13:24], people[13:24])
    with sameid.threads(3):
        assert_array_equal(grown.score(recordings[24:]), scores)
    assert_array_equal(whole.score_pairs(recordings[24:], [3, 5], [7, 0]), scores[[3, 5], [7, 0]])
    assert_array_equal(whole.remove([0, 4]).score(recordings[24:]), np.delete(scores, [0, 4], 0))
    assert np.isfinite(whole.normalize(recordings[:24], "zt", people[:24]).score(recordings)).all()
    with pytest.raises(SameIdError, match="recording 0: row 0 holds nan"):
        whole.score([recordings[0] * np.nan])
    with pytest.raises(SameIdError):
        whole.score([recordings[0] * 1e30])
