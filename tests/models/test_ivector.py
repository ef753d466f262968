import numpy as np
import pytest
import scipy.stats
import synthetic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import GMM, IVector, SameIdError, SameIdWarning, Statistics, reference
from sameid.models import subspace

pytestmark = pytest.mark.kernels


def gram(loading):
    flat = loading.reshape(-1, loading.shape[-1]).astype(float)
    return flat @ flat.T


@settings(max_examples=20)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 150), st.booleans())
def test_extraction_and_a_step_equal_the_reference(components, width, rank, min_divergence):
    rng = np.random.default_rng([components, width, rank])
    statistics, _, _ = synthetic.planted(rng, np.arange(23), 0, 2, components, width)
    ubm, (counts, sums) = statistics.ubm, synthetic.whitened(statistics)
    start = IVector.from_parameters(ubm, rng.normal(0, 0.2, (components, width, rank)))
    loading = synthetic.whitened_loading(start.loading_, ubm)
    wanted = [
        reference.factors.posterior(loading, *item)[0] for item in zip(counts, sums, strict=True)
    ]
    assert_allclose(start.transform(statistics), wanted, atol=1e-4)
    trained = IVector(
        init=start, max_iter=1, min_divergence=min_divergence, update_variances=False
    ).fit(statistics)
    wanted = reference.factors.em_step(loading, counts, sums, min_divergence)
    assert_allclose(synthetic.whitened_loading(trained.loading_, ubm), wanted, atol=2e-4)


def test_objective_is_the_density_of_hard_aligned_frames(rng):
    ubm = GMM.from_parameters([0.5, 0.5], [[-40, 0], [40, 0]], [[1, 2], [3, 1]])
    loading, picks = rng.normal(0, 1, (2, 2, 3)), rng.integers(0, 2, (5, 7))
    recordings = ubm.means_[picks] + rng.normal(0, 2, (5, 7, 2))
    densities = [
        scipy.stats.multivariate_normal.logpdf(
            frames.ravel(),
            ubm.means_[c].ravel(),
            gram(loading[c]) + np.diag(ubm.variances_[c].ravel()),
        )
        for frames, c in zip(recordings, picks, strict=True)
    ]
    trained = IVector(init=IVector.from_parameters(ubm, loading), max_iter=1).fit(
        ubm.transform(recordings, squares=True)
    )
    assert trained.history_[0] == pytest.approx(np.mean(densities), rel=1e-4)


@pytest.mark.parametrize("frames", [60, 400_000])
def test_a_planted_subspace_is_found_and_the_objective_never_falls(rng, frames):
    statistics, _, planted = synthetic.planted(rng, np.zeros(900, int), within=3, frames=frames)
    centred = (
        statistics.sums
        - statistics.counts[..., None] * statistics.sums.sum(0) / statistics.counts.sum(0)[:, None]
    )
    squares = statistics.squares + (centred**2 - statistics.sums**2) / statistics.counts[..., None]
    model = IVector(3, max_iter=15, tol=0).fit(
        Statistics(statistics.counts, centred, statistics.ubm, squares)
    )
    assert np.linalg.norm(gram(model.loading_) - gram(planted)) < 0.15 * np.linalg.norm(
        gram(planted)
    )
    assert_allclose(model.variances_, statistics.ubm.variances_, rtol=0.1)
    assert np.diff(model.history_).min() > -1e-6 * abs(model.history_[-1])


def test_float32_holds_for_recordings_of_an_hour(rng):
    statistics, _, _ = synthetic.planted(
        rng, np.arange(40), components=32, width=10, frames=360_000
    )
    model = IVector(30, max_iter=5, update_variances=False).fit(statistics)
    loading, (counts, sums) = (
        synthetic.whitened_loading(model.loading_, statistics.ubm),
        synthetic.whitened(statistics),
    )
    wanted = [
        reference.factors.posterior(loading, *item)[0] for item in zip(counts, sums, strict=True)
    ]
    assert_allclose(model.transform(statistics), wanted, atol=1e-4)
    stepped = IVector(init=model, max_iter=1, update_variances=False).fit(statistics)
    wanted = reference.factors.em_step(loading, counts, sums, True)
    assert_allclose(synthetic.whitened_loading(stepped.loading_, statistics.ubm), wanted, atol=1e-3)


def test_same_bits_for_any_batch_or_thread_count(rng):
    statistics, _, _ = synthetic.planted(rng, np.arange(700), components=40, width=15)
    with sameid.threads(1):
        model = IVector(70, max_iter=2).fit(statistics)
        vectors = model.transform(statistics)
    with sameid.threads(7):
        assert_array_equal(IVector(70, max_iter=2).fit(statistics).transform(statistics), vectors)
        assert_array_equal(model.transform(statistics[333]), vectors[333:334])


def test_shards_add_up(rng, monkeypatch):
    statistics, _, _ = synthetic.planted(rng, np.arange(100))
    whole = IVector(4, max_iter=3).fit(statistics)
    monkeypatch.setattr(subspace, "PIECE_ITEMS", 4)
    assert_allclose(IVector(4, max_iter=3).fit(statistics).loading_, whole.loading_, atol=1e-4)


def test_an_unvisited_component_and_too_high_a_rank(rng):
    statistics, _, _ = synthetic.planted(rng, np.arange(6))
    statistics.counts[:, 2] = statistics.sums[:, 2] = statistics.squares[:, 2] = 0
    with pytest.warns(SameIdWarning, match="rank=20 is more than 6 recordings.*Use 6 or less"):
        model = IVector(20, max_iter=40, tol=0).fit(statistics)
    assert_array_equal(model.variances_[2], statistics.ubm.variances_[2])
    assert np.abs(model.transform(statistics)).max() < 10
    with pytest.raises(SameIdError, match="another UBM"):
        model.transform(synthetic.planted(rng, np.arange(6))[0])
    with pytest.raises(SameIdError, match="limit"):
        IVector(10**6).fit(statistics)


def test_bobs_extraction(bob_cases):
    case = bob_cases["ivector"]
    ubm, counts = GMM.from_parameters(**case["ubm"]), np.array([case["probe"]["n"]])
    probe = Statistics(counts, case["probe"]["sum_px"] - counts[..., None] * ubm.means_, ubm)
    found = IVector.from_parameters(ubm, case["T"], case["sigma"]).transform(probe)
    assert_allclose(found[0], case["ivector"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "variances"), [("nosigma_step1", False), ("nosigma_step2", False), ("step1", True)]
)
def test_bobs_training(bob, bob_cases, name, variances):
    case = bob_cases["ivector"]
    ubm = GMM.from_parameters(**case["ubm"])
    n, f, s = (
        np.array([bob(f"learn_em_3x/ivector_gs{i}", x) for i in (1, 2)])
        for x in ("n", "sumPx", "sumPxx")
    )
    n, m = n[..., None], ubm.means_
    statistics = Statistics(n[..., 0], f - n * m, ubm, s - 2 * m * f + n * m**2)
    start = IVector.from_parameters(ubm, case["T"], case["sigma"])
    model = IVector(
        init=start,
        max_iter=int(name[-1]),
        tol=0,
        min_divergence=False,
        update_variances=variances,
        variance_floor=1e-6,
    ).fit(statistics)
    assert_allclose(
        model.loading_, bob(f"learn_em_3x/ivector_ref_{name}", "T"), rtol=1e-3, atol=1e-4
    )
    if variances:
        assert_allclose(
            model.variances_, bob(f"learn_em_3x/ivector_ref_{name}", "sigma"), rtol=1e-3, atol=1e-4
        )


def test_bobs_complete_system(bob, bob_gmm, bob_inputs):
    name = "bio_gmm_2x/ivector_projector"
    ubm = bob_gmm(name, "Projector")
    loading, variances = (bob(name, f"Enroller/{x}") for x in ("m_T", "m_sigma"))
    extractor = IVector.from_parameters(ubm, loading.reshape(2, 45, -1), variances.reshape(2, 45))
    whitening = sameid.Affine.from_parameters(
        bob(name, "Whitener/input_sub"), bob(name, "Whitener/weights")
    )
    enrol, probe = (
        whitening.transform(extractor.transform(ubm.transform(bob_inputs[x])))
        for x in ("enroll", "probe")
    )
    assert sameid.Cosine().enroll(enrol, [0] * 5).score(probe)[0, 0] == pytest.approx(
        -0.00187151, abs=1e-4
    )
