import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose

from sameid import GMM, MAP, LikelihoodRatio, SameIdError, Statistics, reference

pytestmark = pytest.mark.kernels
PARTS = [(False, False), (True, False), (False, True), (True, True)]


@pytest.mark.parametrize(("weights", "variances"), PARTS)
def test_adaptation_equals_the_reference(rng, weights, variances):
    ubm, recordings, _ = synthetic.speakers(rng)
    found = MAP(3).adapt(
        ubm.transform(recordings[:2], squares=True), weights=weights, variances=variances
    )
    wanted = reference.gmm.adapt(
        np.vstack(recordings[:2]), synthetic.parameters(ubm), 3, weights, variances
    )
    for ours, theirs in zip(synthetic.parameters(found), wanted, strict=True):
        assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(("weights", "variances"), PARTS)
def test_exact_ratio_equals_the_reference(rng, weights, variances):
    ubm, recordings, _ = synthetic.speakers(rng, people=35, each=2)
    scorer = LikelihoodRatio(ubm, adapt_weights=weights, adapt_variances=variances).fit(recordings)
    scores = scorer.enroll(recordings[:35], range(35)).score(recordings[35:38])
    background = synthetic.parameters(ubm)
    models = [reference.gmm.adapt(x, background, 4, weights, variances) for x in recordings[:35]]
    wanted = [
        [reference.gmm.log_likelihood_ratio(x, m, background) for x in recordings[35:38]]
        for m in models
    ]
    assert_allclose(scores, wanted, atol=2e-5)


def test_linear_score_is_the_ratios_derivative(rng):
    ubm, recordings, identities = synthetic.speakers(rng)
    statistics, background = ubm.transform(recordings), synthetic.parameters(ubm)
    score = (
        MAP().fit(statistics).enroll(statistics[:24], identities[:24]).score(statistics[30])[2, 0]
    )
    offset = (
        reference.gmm.adapt(np.vstack([recordings[2], recordings[14]]), background).means
        - ubm.means_
    )
    up, down = (
        reference.gmm.log_likelihood_ratio(
            recordings[30], background._replace(means=ubm.means_ + step * offset), background
        )
        for step in (1e-4, -1e-4)
    )
    assert score == pytest.approx((up - down) / 2e-4, abs=1e-5)
    counts, sums, _ = reference.gmm.statistics(recordings[30], background)
    assert score == pytest.approx(
        reference.gmm.linear_score(offset, counts, sums, ubm.variances_), abs=1e-5
    )


def test_statistics_of_another_ubm_are_refused(rng):
    ubm, recordings, identities = synthetic.speakers(rng)
    gallery = MAP().fit(ubm.transform(recordings)).enroll(ubm.transform(recordings), identities)
    with pytest.raises(SameIdError, match="another UBM"):
        gallery.score(GMM(8).fit(recordings).transform(recordings))
    with pytest.raises(SameIdError, match=r"GMM\.transform"):
        gallery.score(recordings)
    assert gallery.score(
        GMM.from_parameters(*synthetic.parameters(ubm)).transform(recordings)
    ).shape == (12, 48)


def test_bobs_adaptation(bob, bob_gmm):
    prior = bob_gmm("learn_em_2x/gmm_ML")
    found = MAP(4).adapt(prior.transform(bob("learn_em_2x/faithful.torch3_f64")))
    assert_allclose(found.means_, bob_gmm("learn_em_2x/gmm_MAP").means_, atol=1e-3)
    prior = GMM.from_parameters(
        *(bob(f"learn_em_2x/{x}") for x in ("weights", "means", "variances"))
    )
    found = MAP(4).adapt(prior.transform(bob("learn_em_2x/data")[None]))
    assert_allclose(found.means_, bob("learn_em_2x/new_adapted_mean").T, atol=1e-4)


def test_bobs_complete_system(bob_gmm, bob_inputs):
    ubm = bob_gmm("bio_gmm_2x/gmm_projector")
    enrol, probe = bob_inputs["enroll_gmm"], bob_inputs["probe"]
    linear = MAP().fit(ubm.transform(enrol)).enroll(ubm.transform(enrol), [0] * 5)
    assert linear.score(ubm.transform(probe))[0, 0] == pytest.approx(-0.01676570, abs=1e-6)
    exact = LikelihoodRatio(ubm).fit(enrol).enroll(enrol, [0] * 5)
    assert exact.score(probe)[0, 0] == pytest.approx(-0.40840148, abs=2e-5)


def test_bobs_linear_scores(bob_cases):
    case = bob_cases["linear_scoring"]
    ubm = GMM.from_parameters(**case["ubm"])
    counts = np.array([probe["n"] for probe in case["probes"]])
    probes = Statistics(
        counts, [x["sum_px"] for x in case["probes"]] - counts[..., None] * ubm.means_, ubm
    )
    # With one frame a component and a relevance of 4, sums of 5 offsets give those offsets.
    people = Statistics(np.ones((2, 2)), 5 * (case["model_means"] - ubm.means_), ubm)
    scores = MAP().fit(people).enroll(people, [0, 1]).score(probes)
    assert_allclose(scores, case["scores_per_frame"], rtol=1e-6)
