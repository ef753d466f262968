"""``search`` gives what sorting the matrix gives, by whichever route it takes."""

import pickle

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sameid
from sameid.core import native
from sameid.core.errors import quietly
from sameid.scoring import sketch
from sameid.scoring.engine import Trials
from sameid.scoring.scorer import Models, Probes

pytestmark = pytest.mark.kernels


def assert_sorts_the_matrix(gallery, probes, k):
    matrix = gallery.score(probes).T
    rows = np.argsort(-matrix, 1, kind="stable")[:, :k]
    found = gallery.search(probes, k)
    assert_array_equal(found[1], rows)
    assert_array_equal(found[0], np.take_along_axis(matrix, rows, 1))


@given(st.integers(1, 3000), st.integers(1, 70), st.integers(1, 400), st.sampled_from([2, 5, 999]))
def test_equals_a_stable_sort_with_many_ties(people, probes, k, levels):
    rng = np.random.default_rng([people, probes, k])
    vectors = rng.integers(-levels, levels, (people + probes, 3)) + np.eye(3)[0] / 2
    gallery = sameid.Cosine().enroll(vectors[:people], range(people))
    assert_sorts_the_matrix(gallery, vectors[people:], k)


def test_scores_that_only_rise_are_sorted_too():
    angles = np.linspace(3, 0, 9000)
    gallery = sameid.Cosine().enroll(np.c_[np.cos(angles), np.sin(angles)], range(9000))
    assert_sorts_the_matrix(gallery, np.eye(2)[[0] * 5], 100)


@given(st.integers(1, 700), st.integers(-44, 15), st.integers(-44, 15), st.integers(0, 2))
def test_a_bound_is_never_under_the_score(width, model_power, probe_power, kind):
    rng = np.random.default_rng([width, kind])
    rows = [
        rng.normal(size=(40, width)),
        rng.standard_cauchy((40, width)).clip(-1e3, 1e3),
        np.c_[np.full(40, 127), rng.integers(-127, 127, (40, width - 1))],  # only rounding is left
    ][kind]
    vectors = (rows * 10.0**model_power).astype(np.float32)
    scale = np.abs(rows[0]).max() / 127
    lost = rows[0] / scale - np.round(rows[0] / scale)  # the direction where the bound is tight
    for probe in rng.normal(size=width), lost, rows[1] / 100:
        probes = Probes((probe[None] * 10.0**probe_power).astype(np.float32))
        trials = Trials(sameid.Cosine(), Models(vectors), probes)
        bounds, order = trials.best(40, native.make_sketch(vectors, 1))
        assert (bounds[0] >= trials.matrix()[order[0], 0]).all()


@pytest.fixture
def full_searches(monkeypatch):
    """Lets small galleries use a sketch, and lists the searches that scored everyone exactly."""
    monkeypatch.setattr(sketch, "_LEAST_VALUES", 0)
    monkeypatch.setattr(sketch, "_PRICE", 0.01)
    calls, best = [], Trials.best

    def counting(trials, k, sketch=None):
        calls.extend([k] * (sketch is None and len(trials.models) > 1000))
        return best(trials, k, sketch)

    monkeypatch.setattr(Trials, "best", counting)
    return calls


@pytest.mark.parametrize("norm", [None, "zt", "as"])
@pytest.mark.parametrize("scorer", [sameid.Cosine, sameid.PLDA])
def test_one_probe_is_exact_through_every_change(scorer, norm, rng, full_searches):
    vectors, people, _ = synthetic.embeddings(rng, [1, 2] * 1600, 45)
    gallery = scorer().fit(vectors, people).enroll(vectors[:4500], people[:4500])
    gallery = gallery.normalize(vectors[-200:], norm) if norm else gallery
    for change in (
        lambda: None,
        lambda: gallery.add(vectors[4500:], people[4500:]),
        lambda: gallery.add(vectors[-3:], [people[0]] * 3),
        lambda: gallery.remove(gallery.identities[1:90].tolist()),
    ):
        change()
        for row in 0, 1, -1:
            assert_sorts_the_matrix(gallery, vectors[[row]], 5)
    assert not full_searches


def test_a_gallery_of_copies_is_scored_whole(rng, full_searches):
    vectors = rng.normal(size=32) + rng.normal(0, 1e-4, (3000, 32))
    assert_sorts_the_matrix(sameid.Cosine().enroll(vectors, range(3000)), vectors[:1], 5)
    assert full_searches == [5]


def test_the_sketch_is_not_stored(rng, full_searches):
    vectors = rng.normal(size=(3000, 32))
    gallery = sameid.Cosine().enroll(vectors, range(3000))
    before = pickle.dumps(gallery)
    gallery.search(vectors[:1], 1)
    assert not full_searches
    assert len(pickle.dumps(gallery)) == len(before)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_long_trial_list_keeps_its_order(rng, threads):
    vectors = rng.standard_normal((2200, 500), np.float32)  # enough that pairs are dealt in blocks
    gallery = sameid.Cosine().enroll(vectors, range(2200)).normalize(vectors[:20], "s").remove(7)
    rows, columns = rng.integers(2199, size=(2, 9001))
    with sameid.threads(threads):
        found = gallery.score_pairs(vectors, rows, columns)
    assert_array_equal(found, gallery.score(vectors)[rows, columns])


@pytest.mark.parametrize(("count", "place"), [(1, 0), (37, 5), (37, 36)])
def test_a_score_that_overflows_is_refused_wherever_it_is(count, place):
    gallery = sameid.PLDA.from_covariances([0], [[1]], [[1]]).enroll([[1.0], [2.0]], [0, 1])
    probes = np.ones((count, 1), np.float32)
    probes[place] = 1e25  # its product is finite, and its square is not
    with pytest.raises(sameid.SameIdError, match="not finite"), quietly():
        gallery.score(probes)
