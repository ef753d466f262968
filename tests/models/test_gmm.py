import pickle
import tracemalloc

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture

from sameid import GMM, MAP, LikelihoodRatio, SameIdError, SameIdWarning, Statistics, reference

pytestmark = pytest.mark.kernels


@given(st.integers(1, 70), st.integers(1, 110), st.integers(1, 200), st.sampled_from("fd"))
def test_likelihoods_and_statistics_equal_the_reference(components, width, count, kind):
    rng = np.random.default_rng([components, width, count])
    model = synthetic.mixture(rng, components, width, spread=2 / np.sqrt(width))
    frames = synthetic.draw(rng, model, count).astype(kind)
    gmm = GMM.from_parameters(*model)
    assert_allclose(
        gmm.score_samples(frames), reference.gmm.log_likelihoods(frames, model), atol=2e-4
    )
    found = gmm.transform([frames], squares=True)
    expected = reference.gmm.statistics(frames, model)
    for ours, theirs in zip((found.counts, found.sums, found.squares), expected, strict=True):
        assert_allclose(ours[0], theirs, atol=1e-3, rtol=1e-4)
    assert_array_equal(gmm.transform([frames]).sums, found.sums)


@pytest.mark.parametrize("count", [4096, 4097, 70_000])
def test_statistics_of_long_recordings(rng, count):
    model = synthetic.mixture(rng)
    frames = synthetic.draw(rng, model, count)
    found = GMM.from_parameters(*model).transform([frames[:9], frames, frames[:9]])
    assert_allclose(found.sums[1], reference.gmm.statistics(frames, model)[1], atol=0.02)
    assert_array_equal(found.sums[0], found.sums[2])


def test_training_equals_scikit_learn_and_the_reference(rng):
    start = synthetic.mixture(rng)
    frames = synthetic.draw(rng, start, 5000, offset=0.7)
    ours = GMM(init=GMM.from_parameters(*start), max_iter=3, tol=0).fit(frames)
    theirs = GaussianMixture(
        8, covariance_type="diag", reg_covar=0, max_iter=3, tol=0,
        weights_init=start.weights, means_init=start.means, precisions_init=1 / start.variances,
    )  # fmt: skip
    with pytest.warns(UserWarning, match="did not converge"):
        theirs.fit(frames.astype(float))
    textbook = start
    for _ in range(3):
        textbook = reference.gmm.em_step(frames, textbook)
    for expected in textbook, (theirs.weights_, theirs.means_, theirs.covariances_):
        for found, wanted in zip(synthetic.parameters(ours), expected, strict=True):
            assert_allclose(found, wanted, atol=2e-5)
    assert ours.history_[-1] == pytest.approx(theirs.lower_bound_, abs=1e-5)


def test_recovers_a_mixture_and_the_likelihood_never_falls(rng):
    truth = synthetic.mixture(rng, 4, 6, spread=4)
    gmm = GMM(4, tol=0, max_iter=30).fit(synthetic.draw(rng, truth, 40_000))
    order = np.linalg.norm(truth.means[:, None] - gmm.means_, axis=2).argmin(1)
    for found, wanted in zip(synthetic.parameters(gmm), truth, strict=True):
        assert_allclose(found[order], wanted, atol=0.12)
    assert gmm.n_iter_ == 30
    assert np.diff(gmm.history_).min() > -1e-5


class OnDisk:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        return np.load(self.paths[number])


def test_chunks_from_disk_give_the_same_bits_in_little_memory(rng, tmp_path):
    frames = synthetic.draw(rng, synthetic.mixture(rng), 300_000)
    paths = [tmp_path / f"{number}.npy" for number in range(100)]
    for path, chunk in zip(
        paths, np.split(frames, np.sort(rng.choice(len(frames), 99))), strict=True
    ):
        np.save(path, chunk)
    whole = GMM(128, max_iter=2, kmeans_iter=2).fit(frames)
    tracemalloc.start()
    chunked = GMM(128, max_iter=2, kmeans_iter=2).fit(OnDisk(paths))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(synthetic.parameters(chunked), synthetic.parameters(whole))
    assert peak < len(frames) * 128 * 4 / 10


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 0)[::2],
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
    ],
)
def test_any_layout_of_the_frames(rng, form):
    model = synthetic.mixture(rng)
    frames, gmm = synthetic.draw(rng, model, 100), GMM.from_parameters(*model)
    assert_allclose(gmm.score_samples(form(frames)), gmm.score_samples(frames), atol=1e-5)


def test_variance_far_from_the_origin(rng):
    frames = (10_000 + rng.standard_normal((1000, 3))).astype(np.float32)
    assert_allclose(GMM(1).fit(frames).variances_[0], frames.astype(float).var(0), atol=1e-4)


@pytest.mark.parametrize(
    ("shift", "scale"), [(1e9, 1), (0, 1e-20), (0, 1e20), (0, [1e-6, 1, 1e6, 1, 1])]
)
def test_likelihoods_do_not_depend_on_origin_or_units(rng, shift, scale):
    model, scale = synthetic.mixture(rng), np.broadcast_to(scale, 5).astype(float)
    frames = synthetic.draw(rng, model, 300).astype(float)
    moved = GMM.from_parameters(
        model.weights, model.means * scale + shift, model.variances * scale**2
    )
    found = moved.score_samples(frames * scale + shift) + np.log(scale).sum()
    assert_allclose(found, reference.gmm.log_likelihoods(frames, model), atol=2e-3)


@pytest.mark.parametrize(("spread", "tolerance"), [(30, 1e-3), (3000, 3e-3), (1e5, 1e-6)])
def test_narrow_components_far_apart(rng, spread, tolerance):
    model = synthetic.mixture(rng, 4, 3, spread)
    frames = model.means[np.arange(500) % 4] + rng.standard_normal((500, 3))
    gmm = GMM.from_parameters(*model)
    assert_allclose(
        gmm.score_samples(frames), reference.gmm.log_likelihoods(frames, model), atol=tolerance
    )
    found = gmm.transform(frames, squares=True)
    for ours, theirs in zip(
        (found.counts, found.sums, found.squares),
        reference.gmm.statistics(frames, model),
        strict=True,
    ):
        assert_allclose(ours[0], theirs, atol=100 * tolerance)
    for variances in False, True:
        gallery = (
            LikelihoodRatio(gmm, adapt_variances=variances).fit(frames).enroll([frames[:99]], [0])
        )
        adapted = reference.gmm.adapt(frames[:99], model, variances=variances)
        wanted = reference.gmm.log_likelihood_ratio(frames[99:], adapted, model)
        assert gallery.score([frames[99:]])[0, 0] == pytest.approx(wanted, abs=1e-3)


def test_an_empty_component_is_kept_and_reported(rng):
    means = np.array([[-1, 0], [0, 1], [1, 0], [1000, 1000]])
    start = GMM.from_parameters(np.full(4, 0.25), means, np.ones((4, 2)))
    frames = rng.standard_normal((2000, 2)).astype(np.float32)
    with pytest.warns(SameIdWarning, match=r"1 of 4 components are empty \(the first is 3\)"):
        gmm = GMM(init=start).fit(frames)
    assert np.diff(gmm.history_).min() > -1e-5
    adapted = MAP().adapt(gmm.transform(frames[:3], squares=True), variances=True)
    for model in gmm, adapted:
        assert_array_equal([model.means_[3], model.variances_[3]], [[1000, 1000], [1, 1]])


def test_constant_features_and_repeated_frames_stay_finite(rng):
    frames = np.vstack([rng.standard_normal((500, 3)), np.full((500, 3), 2.0)])
    frames[:, 1] = 7
    gmm = GMM(4, variance_floor=1e-3).fit(frames)
    assert np.isfinite(gmm.score_samples(frames)).all()
    assert gmm.variances_[:, 0].min() == pytest.approx(1e-3 * frames[:, 0].var(), rel=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e37])
def test_a_bad_value_is_located(rng, value):
    model = synthetic.mixture(rng)
    recordings = [synthetic.draw(rng, model, 20_000) for _ in range(3)]
    recordings[2][1234, 3] = value
    gmm = GMM.from_parameters(*model)
    for call in GMM(4).fit, GMM(init=gmm).fit, gmm.transform, gmm.score_samples:
        with pytest.raises(SameIdError, match="recording 2: row 1234"):
            call(recordings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gmm: GMM(64).fit([]), "found 0 frames, but 64"),
        (lambda gmm: GMM(64).fit(np.eye(10)), "found 10 frames, but 64"),
        (lambda gmm: GMM(2).fit([np.eye(4), np.eye(3)]), "recording 1 has 3 features"),
        (lambda gmm: GMM(2).fit(np.arange(9.0)), "shape"),
        (lambda gmm: GMM(2).fit(["a.wav", "b.wav"]), "recording 0 must be real numbers"),
        (lambda gmm: GMM(0).fit(np.eye(3)), "n_components"),
        (lambda gmm: GMM(3, init=gmm).fit(np.eye(5)), "init has 8"),
        (lambda gmm: gmm.transform([np.eye(5), np.eye(4)]), "recording 1: 4 features.* 5"),
        (
            lambda gmm: gmm.transform([np.eye(5), np.empty((0, 5))]),
            "recording 1: there are no frames",
        ),
        (lambda gmm: GMM.from_parameters([0.5, 0.4], np.eye(2), np.ones((2, 2))), "sum to 1"),
        (lambda gmm: GMM.from_parameters([0.5, 0.5], np.eye(2), np.eye(2)), "variances: row 0"),
        (lambda gmm: Statistics(np.ones((2, 8)), np.ones((2, 8, 4)), gmm), r"\(2, 8, 5\)"),
    ],
)
def test_refusals(rng, call, message):
    with pytest.raises(SameIdError, match=message):
        call(GMM.from_parameters(*synthetic.mixture(rng)))


def test_scikit_learn_conventions(rng):
    start = GMM.from_parameters(*synthetic.mixture(rng))
    frames = synthetic.draw(rng, synthetic.parameters(start), 2000)
    with pytest.raises(NotFittedError):
        GMM().transform([frames])
    fitted = clone(GMM(init=start, max_iter=2)).fit(frames)
    assert_array_equal(fitted.means_, GMM(init=start, max_iter=2).fit(frames).means_)
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).score_samples(frames), fitted.score_samples(frames)
    )
    assert [len(GMM(max_iter=1).fit(frames[:count]).means_) for count in (50, 2000)] == [1, 16]


def test_statistics_index_like_an_array_and_outlive_a_refit(rng):
    gmm, recordings, _ = synthetic.speakers(rng)
    statistics, means = gmm.transform(recordings), gmm.means_
    for rows in [3, 1], slice(2, 9, 3), np.arange(48) % 5 == 0:
        assert_array_equal(statistics[rows].sums, statistics.sums[rows])
    assert len(statistics[-1]) == 1
    gmm.fit(recordings)
    assert_array_equal(statistics.ubm.means_, means)


def test_bobs_likelihoods_and_statistics(bob):
    parts = [bob(f"learn_em_2x/{name}") for name in ("weights", "means", "variances")]
    frame = bob("learn_em_2x/data")[None]
    assert GMM.from_parameters(*parts).score(frame) == pytest.approx(-236.1583051672024, rel=1e-6)
    gmm = GMM.from_parameters([0.5, 0.5], [[3, 70], [4, 72]], [[1, 10], [2, 5]])
    frames = bob("learn_em_2x/faithful.torch3_f64")
    found = gmm.transform(frames)
    assert gmm.score_samples(frames).sum() == pytest.approx(-3625.335257, rel=1e-6)
    assert_allclose(found.counts[0], bob("learn_em_2x/stats", "n"), rtol=1e-5)
    uncentred = found.sums[0] + found.counts[0, :, None] * gmm.means_
    assert_allclose(uncentred, bob("learn_em_2x/stats", "sumPx"), rtol=1e-5)


def test_bobs_training(bob, bob_gmm):
    start = GMM.from_parameters(
        *(bob(f"learn_em_2x/gmm.init_{x}") for x in ("weights", "means", "variances"))
    )
    trained = GMM(init=start, max_iter=2, tol=0).fit(bob("learn_em_2x/faithful.torch3_f64"))
    for found, wanted in zip(
        *map(synthetic.parameters, (trained, bob_gmm("learn_em_2x/gmm_ML"))), strict=True
    ):
        assert_allclose(found, wanted, rtol=2e-5)
