import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st

from sameid import KMeans, SameIdError, reference

pytestmark = pytest.mark.kernels


@given(st.integers(1, 130), st.integers(1, 70), st.sampled_from("fd"))
def test_a_step_equals_the_reference(clusters, width, kind):
    rng = np.random.default_rng([clusters, width])
    centres = rng.normal(0, 3, (clusters, width))
    frames = (centres[np.arange(701) % clusters] + rng.normal(0, 1e-3, (701, width))).astype(kind)
    fitted = KMeans(clusters, init=centres, max_iter=1).fit(frames)
    if fitted.counts_.all():
        expected = reference.gmm.kmeans_step(frames, centres)
        np.testing.assert_allclose(fitted.cluster_centers_, expected, atol=1e-5)
    assert fitted.counts_.sum() == len(frames)


def test_equals_scikit_learn(rng):
    frames = rng.standard_normal((5000, 7)) + 3 * rng.integers(0, 3, (5000, 7))
    ours = KMeans(12, init=frames[:12], max_iter=200, tol=0).fit(frames)
    theirs = sklearn.cluster.KMeans(12, init=frames[:12], max_iter=200, tol=0).fit(frames)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-4)
    np.testing.assert_array_equal(ours.predict(frames), theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    assert ours.n_iter_ == 200
    assert (np.diff(ours.history_) < 1e-5).all()


@pytest.mark.parametrize("seed", range(5))
def test_seeding_finds_every_blob(rng, seed):
    centres = rng.normal(0, 30, (40, 6))
    frames = centres[rng.integers(0, 40, 30_000)] + rng.standard_normal((30_000, 6))
    found = KMeans(40, random_state=seed).fit(frames).cluster_centers_
    assert np.linalg.norm(centres[:, None] - found, axis=2).min(1).max() < 0.5


def test_tight_clusters_far_from_each_other(rng):
    centres = np.array([[0, 0], [0, 3], [1e5, 0], [1e5, 3]])
    frames = centres[np.arange(4000) % 4] + rng.normal(0, 0.1, (4000, 2))
    fitted = KMeans(4, init=centres + 0.5).fit(frames)
    np.testing.assert_allclose(fitted.cluster_centers_, centres, atol=0.02)


def test_an_empty_cluster_moves_to_the_farthest_frame(rng):
    frames = np.vstack([rng.standard_normal((500, 2)), [[30, 30]]])
    fitted = KMeans(2, init=[[0, 0], [-1000, 0]]).fit(frames)
    np.testing.assert_allclose(fitted.cluster_centers_[1], [30, 30], atol=1e-4)


@pytest.mark.parametrize("copies", [20, 10_000])
def test_repeated_frames(rng, copies):
    frames = np.tile(rng.standard_normal((3, 4)), (copies, 1))
    with pytest.raises(SameIdError, match="only 3 are distinct"):
        KMeans(5).fit(frames)
    assert KMeans(3).fit(frames).inertia_ < 1e-6


def test_rare_frames_that_the_seeding_sample_misses(rng):
    frames = np.zeros((600_000, 2), np.float32)
    frames[[5, 300_000, 599_999]] = [[1, 0], [0, 1], [1, 1]]
    assert sorted(KMeans(4).fit(frames).counts_) == [1, 1, 1, 599_997]


def test_bobs_old_faithful(bob):
    frames = bob("learn_em_2x/faithful.torch3").astype(float)
    spread = frames.std(0)
    fitted = KMeans(2).fit(frames / spread)
    ours, theirs = np.argsort(fitted.counts_), np.argsort(bob("learn_em_2x/gmm.init_weights"))
    for found, name, tolerance in (
        (fitted.counts_ / len(frames), "weights", 1e-9),
        (fitted.variances_ * spread**2, "variances", 1e-3),
        (fitted.cluster_centers_ * spread, "means", 0.2),
    ):
        np.testing.assert_allclose(
            found[ours], bob(f"learn_em_2x/gmm.init_{name}")[theirs], atol=tolerance
        )
