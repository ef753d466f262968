import numpy as np
import pytest
import scipy.linalg
import synthetic
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import GMM, ISV, JFA, MAP, SameIdError, SameIdWarning, Statistics, reference
from sameid.models import subspace

pytestmark = pytest.mark.kernels
SIZES = [1, 2, 5, 3, 70]  # the last is past the exact solver's reach


def offsets_of(gallery):
    """Whitened, as the reference has them."""
    return gallery._roster.models.vectors * np.sqrt(gallery.scorer.ubm_.variances_).ravel()


@pytest.mark.parametrize("sweeps", [1, 4, None])
@pytest.mark.parametrize("rank", [1, 19])
@pytest.mark.parametrize("kind", [ISV, JFA])
def test_enrolment_and_scores_equal_the_reference(rng, kind, rank, sweeps):
    people = np.repeat(np.arange(len(SIZES)), SIZES)
    statistics, v, u = synthetic.planted(rng, people, between=3, within=rank, width=7)
    ubm, diagonal = statistics.ubm, rng.uniform(0.2, 0.7, (6, 7))
    if kind is ISV:
        model, v, diagonal = ISV.from_parameters(ubm, u), 0 * v, np.full((6, 7), 0.5)
    else:
        model = JFA.from_parameters(ubm, v, u, diagonal * np.sqrt(ubm.variances_))
    gallery = model.set_params(sweeps=sweeps).enroll(statistics, people)

    parts = *(synthetic.whitened_loading(x, ubm) for x in (v, u)), diagonal.ravel()
    counts, sums = synthetic.whitened(statistics)
    solve = (
        reference.factors.exact_offset
        if sweeps is None
        else lambda *x: reference.factors.gauss_seidel(*x, sweeps)
    )
    wanted = np.array(
        [solve(*parts, counts[people == x], sums[people == x]) for x in range(len(SIZES))]
    )
    assert_allclose(offsets_of(gallery), wanted, atol=1e-4 if sweeps else 2e-3)
    probes = [
        reference.factors.compensated(parts[1], *item) for item in zip(counts, sums, strict=True)
    ]
    assert_allclose(
        gallery.score(statistics),
        wanted @ np.transpose(probes) / statistics.counts.sum(1),
        atol=1e-4 if sweeps else 4e-3,
    )


def test_isv_training_is_algorithm_4(rng, monkeypatch):
    people = rng.permutation(np.repeat(np.arange(12), rng.integers(2, 7, 12)))
    statistics, _, u = synthetic.planted(rng, people, within=5)
    start, ubm = (
        ISV.from_parameters(statistics.ubm, u + rng.normal(0, 0.3, u.shape)),
        statistics.ubm,
    )
    wanted = reference.factors.train_isv(
        synthetic.whitened_loading(start.session_loading_, ubm),
        *synthetic.whitened(statistics),
        people,
        3,
        4,
    )
    for items in 1000, 2:
        monkeypatch.setattr(subspace, "PIECE_ITEMS", items)
        found = ISV(init=start, relevance=3, max_iter=4, tol=0).fit(statistics, people)
        assert_allclose(synthetic.whitened_loading(found.session_loading_, ubm), wanted, atol=1e-4)


def angle(found, planted):
    return np.degrees(
        scipy.linalg.subspace_angles(*(x.reshape(-1, x.shape[2]) for x in (found, planted)))
    ).max()


def test_isv_finds_a_planted_subspace_and_beats_map(rng):
    people = np.tile(np.arange(150), 6)
    statistics, _, u = synthetic.planted(rng, people, within=3)
    model = ISV(3).fit(statistics, people)
    assert angle(model.session_loading_, u) < 8
    errors = [
        sameid.evaluate(
            x.enroll(statistics[:150], range(150)).score(statistics[150:300]).ravel(),
            np.eye(150).ravel(),
        ).eer
        for x in (model, MAP().fit(statistics))
    ]
    assert errors[0] < errors[1] / 3


def test_jfa_finds_planted_subspaces_and_no_objective_falls(rng):
    people = np.tile(np.arange(200), 16)
    statistics, v, u = synthetic.planted(rng, people, between=2, within=3, components=12)
    model = JFA(2, 3, update_diagonal=True, max_iter=20, tol=0).fit(statistics, people)
    assert angle(model.identity_loading_, v) < 15 and angle(model.session_loading_, u) < 15
    assert np.median(model.diagonal_ / np.sqrt(statistics.ubm.variances_)) == pytest.approx(
        0.5, abs=0.07
    )
    assert list(model.histories_) == ["V", "U", "d"]
    assert all(
        len(x) == 20 and np.diff(x).min() > -1e-6 * abs(x[-1]) for x in model.histories_.values()
    )


@pytest.mark.parametrize("kind", [ISV, JFA])
def test_same_bits_for_any_thread_count_or_company(rng, kind):
    people = np.r_[np.tile(np.arange(60), 4), [0] * 70]
    statistics, _, _ = synthetic.planted(rng, people, between=2, components=40, width=15)

    def gallery(threads):
        with sameid.threads(threads):
            return kind(max_iter=2).fit(statistics, people).enroll(statistics, people)

    first = gallery(1)
    assert_array_equal(gallery(7).score(statistics), first.score(statistics))
    alone = first.scorer.enroll(statistics[people == 5], people[people == 5])
    assert_array_equal(alone.score(statistics[9]), first.score(statistics)[5:6, 9:10])


@pytest.mark.parametrize("kind", [ISV, JFA])
def test_lone_recordings_a_person_with_thousands_and_an_unvisited_component(rng, kind):
    people = np.r_[np.arange(1, 30), np.tile(np.arange(30, 50), 3), [0] * 3000]
    statistics, _, _ = synthetic.planted(rng, people)
    statistics.counts[:, 1] = statistics.sums[:, 1] = 0
    gallery = kind(*[2] * (1 + (kind is JFA))).fit(statistics, people).enroll(statistics, people)
    assert (gallery.identities[gallery.score(statistics).argmax(0)] == people).mean() > 0.8
    with pytest.raises(SameIdError, match="single recording.*--system gmm"):
        kind(2).fit(statistics[:29], people[:29])
    with pytest.raises(SameIdError, match="another UBM"):
        gallery.score(synthetic.planted(rng, people)[0])


def test_without_sessions_isv_of_no_given_rank_is_map(rng):
    statistics, _, _ = synthetic.planted(rng, np.arange(9))
    with pytest.warns(SameIdWarning, match="scores as MAP does"):
        models = ISV().fit(statistics, range(9)), MAP().fit(statistics)
    assert_allclose(
        *(x.enroll(statistics, [0, 1, 2] * 3).score(statistics) for x in models), atol=1e-5
    )


def test_a_rank_above_what_the_data_support(rng):
    people = np.tile(np.arange(4), 2)
    statistics, _, _ = synthetic.planted(rng, people)
    for model in ISV(20), JFA(20, 20):
        with pytest.warns(SameIdWarning, match="Use 4 or less"):
            model.fit(statistics, people)
        assert np.abs(model.enroll(statistics, people).score(statistics)).max() < 100


def bobs_score(model, offset, probe):
    """With Bob's own client, given as its offset from the UBM's means."""
    compensated = model._probes(probe)
    return (offset / model.ubm_.variances_.ravel()) @ compensated.vectors[0] * compensated.scales[0]


def test_bobs_small_case(bob_cases):
    case = bob_cases["isv_jfa"]
    ubm, counts = GMM.from_parameters(**case["ubm"]), np.array([case["probe"]["n"]])
    probe = Statistics(counts, case["probe"]["sum_px"] - counts[..., None] * ubm.means_, ubm)
    model = ISV.from_parameters(ubm, np.reshape(case["U"], (2, 3, 2)))
    own = np.multiply(case["d"], case["z"])
    assert_allclose(model.session_factors(probe)[0], case["x"], atol=1e-4)
    assert bobs_score(model, own, probe) == pytest.approx(case["isv_score"], abs=1e-3)
    assert bobs_score(model, own + np.dot(case["V"], case["y"]), probe) == pytest.approx(
        case["jfa_score"], abs=1e-3
    )


def test_bobs_complete_systems(bob, bob_gmm, bob_inputs):
    ubm = bob_gmm("bio_gmm_2x/isv_projector", "Projector")
    model = ISV.from_parameters(
        ubm, bob("bio_gmm_2x/isv_projector", "Enroller/U").reshape(2, 45, -1)
    )
    gallery = model.set_params(sweeps=1).enroll(ubm.transform(bob_inputs["enroll"]), [0] * 5)
    assert gallery.score(ubm.transform(bob_inputs["probe"]))[0, 0] == pytest.approx(
        0.02136784, abs=1e-5
    )

    ubm = bob_gmm("bio_gmm_2x/gmm_projector")
    v, u, d = (bob("bio_gmm_2x/jfa_enroller", x).reshape(2, 45, -1) for x in "VUd")
    model = JFA.from_parameters(ubm, v, u, d[..., 0]).set_params(sweeps=1)
    gallery = model.enroll(ubm.transform(bob_inputs["enroll"]), [0] * 5)
    assert gallery.score(ubm.transform(bob_inputs["probe"]))[0, 0] == pytest.approx(
        0.02225812, abs=1e-5
    )
