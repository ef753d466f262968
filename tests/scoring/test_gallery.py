"""The engine's promises, held for every scorer."""

import copy
import functools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import synthetic
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import Cosine, SameIdError, reference
from sameid.core.arrays import take

pytestmark = pytest.mark.kernels


@functools.cache
def fitted(name):
    """A scorer, 150 samples, and their 30 people."""
    rng = np.random.default_rng(0)
    if name in ("MAP", "ISV", "JFA", "LikelihoodRatio"):
        ubm, samples, people = synthetic.speakers(
            rng, 30, 5, frames=20, components=8, width=70 if name == "MAP" else 5
        )
        if name == "LikelihoodRatio":
            return sameid.LikelihoodRatio(ubm).fit(samples), samples, people
        samples = ubm.transform(samples)
    else:
        samples, people, _ = synthetic.embeddings(rng, [5] * 30, 21)
    scorer = sameid.PLDA(length_norm="model") if name == "Kaldi" else getattr(sameid, name)()
    return scorer.fit(samples, people), samples, people


@pytest.fixture(
    params=["MAP", "ISV", "JFA", "LikelihoodRatio", "Cosine", "PLDA", "Kaldi", "HeavyTailedPLDA"]
)
def case(request):
    return fitted(request.param)


def part(samples, start, stop):
    return take(samples, np.arange(start, stop))


@pytest.mark.parametrize("method", [None, "zt", "as"])
def test_every_route_gives_the_same_bits(case, method, rng):
    scorer, samples, people = case
    gallery = scorer.enroll(part(samples, 0, 70), people[:70])
    if method:
        gallery = gallery.normalize(part(samples, 70, 150), method, people[70:])
    for groups in None, np.minimum(np.arange(150), rng.integers(0, 400, 150)):
        with sameid.threads(3):
            scores = gallery.score(samples, groups)
        assert scores.dtype == np.float32 and len(scores) == len(gallery)
        rows, columns = rng.integers(0, scores.shape, (333, 2)).T
        assert_array_equal(
            gallery.score_pairs(samples, rows, columns, groups), scores[rows, columns]
        )
        best, found = gallery.search(samples, 4, groups)
        assert_array_equal(found, np.argsort(-scores, 0, kind="stable")[:4].T)
        assert_array_equal(best, np.take_along_axis(scores.T, found, 1))
    scores = gallery.score(samples)
    for count in 1, 3:
        assert_array_equal(gallery.score(part(samples, 20, 20 + count)), scores[:, 20 : 20 + count])


def test_normalisations_equal_the_reference(case):
    scorer, samples, people = case
    cohort, members, probes = part(samples, 70, 150), people[70:], part(samples, 40, 60)
    gallery, others = (
        scorer.enroll(part(samples, 0, 40), people[:40]),
        scorer.enroll(cohort, members),
    )
    scores, z, t = gallery.score(probes), gallery.score(cohort), others.score(probes)
    zt = np.where(others.identities[:, None] == members, np.nan, others.score(cohort))
    for method, top, wanted in (
        ("z", None, reference.scoring.z_norm(scores, z)),
        ("t", None, reference.scoring.t_norm(scores, t)),
        ("zt", None, reference.scoring.zt_norm(scores, z, t, zt)),
        ("s", None, reference.scoring.s_norm(scores, z, t)),
        ("as", 9, reference.scoring.s_norm(scores, z, t, 9)),
    ):
        assert_allclose(
            gallery.normalize(cohort, method, members, top).score(probes),
            wanted,
            atol=2e-4,
            rtol=1e-4,
        )
    assert_array_equal(gallery.score(probes), scores)


def test_adding_and_removing_equal_enrolling_afresh(case):
    scorer, samples, people = case

    def enrolled(rows):
        return scorer.enroll(take(samples, rows), people[rows]).normalize(
            part(samples, 100, 150), "s"
        )

    gallery, kept = enrolled(np.arange(10)), np.arange(10)
    for start, stop, leaving in (
        (10, 11, []),
        (11, 50, [0, 5]),
        (50, 53, [7]),
        (53, 100, [2, 3, 4, 60, 61]),
    ):
        gallery.add(part(samples, start, stop), people[start:stop]).remove(people[leaving])
        kept = np.array(
            [row for row in [*kept, *range(start, stop)] if people[row] not in people[leaving]]
        )
        fresh = enrolled(kept)
        assert_array_equal(gallery.identities, fresh.identities)
        assert_allclose(gallery.score(samples), fresh.score(samples), atol=2e-4, rtol=1e-4)
        assert_allclose(
            gallery.score(samples, people), fresh.score(samples, people), atol=1e-3, rtol=1e-4
        )
    assert gallery.remove(gallery.identities).score(samples).shape == (0, 150)
    assert gallery.search(samples, 3)[0].shape == (150, 0)
    assert gallery.add(part(samples, 0, 1), ["back"]).score(part(samples, 0, 0)).shape == (1, 0)


def test_a_probe_of_several_recordings_is_their_frames_together(rng):
    ubm, recordings, people = synthetic.speakers(rng)
    joined = [np.vstack(recordings[person::12]) for person in range(12)]
    for system in (
        sameid.System(ubm, sameid.MAP().fit(ubm.transform(joined))),
        sameid.LikelihoodRatio(ubm).fit(joined),
    ):
        gallery = system.enroll(recordings, people)
        assert_allclose(gallery.score(recordings, groups=people), gallery.score(joined), atol=1e-5)


@given(
    st.integers(1, 1200), st.integers(1, 700), st.sampled_from([1, 7, 128, 600]), st.integers(1, 40)
)
def test_awkward_shapes_with_ties(people, count, width, k):
    rng = np.random.default_rng([people, count, width])
    vectors, probes = (rng.choice([-1.0, 1.0], (size, width)) for size in (people, count))
    gallery = Cosine().enroll(vectors, range(people))
    with sameid.threads(3):
        scores, (_, rows) = gallery.score(probes), gallery.search(probes, k)
    assert_allclose(scores, vectors @ probes.T / width, atol=1e-5)
    assert_array_equal(rows, np.argsort(-scores, 0, kind="stable")[:k].T)


@given(st.integers(3, 3000), st.floats(0, 1), st.sampled_from([2, 3, 30]), st.booleans())
def test_adaptive_moments_on_any_distribution(size, share, width, tied):
    rng, top = np.random.default_rng(size), 2 + int(share * (size - 2))
    cohort, vectors = rng.standard_normal((size, width)) + 1, rng.standard_normal((5, width))
    cohort = cohort[rng.integers(0, 3, size)] if tied else cohort
    gallery, others = Cosine().enroll(vectors, range(5)), Cosine().enroll(cohort, range(size))
    z = gallery.score(cohort)
    spreads = np.sort(z.astype(float))[:, -top:].std(1)
    assume(((spreads == 0) | (spreads > 1e-3)).all())  # near float32's rounding, no answer is right
    wanted = reference.scoring.s_norm(gallery.score(vectors), z, others.score(vectors), top)
    assert_allclose(
        gallery.normalize(cohort, "as", top=top).score(vectors), wanted, atol=1e-3, rtol=1e-3
    )


def test_worked_example_of_adaptive_s_norm():
    enrolled, probe = np.array([1, 0, 0]), np.array([0.8, 0.6, 0])
    first, second = (
        np.array([0.1, 0.3, 0.5]),
        (np.array([0, 0.2, 0.6]) - 0.8 * np.array([0.1, 0.3, 0.5])) / 0.6,
    )
    cohort = np.column_stack([first, second, np.sqrt(1 - first**2 - second**2)])
    gallery = Cosine().enroll([enrolled], ["a"])
    assert gallery.normalize(cohort, "as", top=2).score([probe])[0, 0] == pytest.approx(
        2.121, abs=1e-3
    )
    assert gallery.normalize([[0, 0, 1]] * 5, "as", top=3).score([probe])[0, 0] == pytest.approx(
        0.8
    )
    with pytest.raises(SameIdError, match="top=4 is more than the cohort's 3"):
        gallery.normalize(cohort, "as", top=4)


class Stored(Cosine):
    """The plain dot product, by which stored scores can be given to the engine."""

    def _records(self, X):
        return np.array(X, np.float32)

    def _models(self, records, starts):
        return sameid.scoring.scorer.Models(records)


def test_bobs_zt_norm(bob):
    names = "eval_eval", "znorm_eval", "eval_tnorm", "znorm_tnorm", "result"
    scores, z, t, zt, wanted = (bob(f"learn_em_2x/ztnorm_{x}") for x in names)
    assert_allclose(reference.scoring.zt_norm(scores, z, t, zt), wanted, atol=1e-9)
    # Each model is its own row of scores, and each probe picks one column.
    models, cohort_models = np.hstack([scores, z]), np.hstack([t, zt])
    probes, cohort_probes = np.split(np.eye(models.shape[1], dtype=np.float32), [scores.shape[1]])
    scorer, (z_side, t_side) = (
        Stored(),
        (
            sameid.scoring.scorer.Probes(cohort_probes),
            Stored().enroll(cohort_models, range(len(t))),
        ),
    )
    cohort = sameid.scoring.cohort.Cohort(
        "zt", None, z_side, t_side.normalize(cohort_probes, "z")._roster.models
    )
    gallery = sameid.Gallery(scorer, cohort=cohort).add(models, range(len(models)))
    assert_allclose(gallery.score(probes), wanted, atol=1e-4)


def test_identities_come_back_unchanged():
    names = ["007", 7, "7", "Zoë", 2**70, "007"]
    gallery = Cosine().enroll(np.eye(6), names)
    assert [(x, type(x)) for x in gallery.identities] == [(x, type(x)) for x in names[:5]]
    assert 7 in gallery and 8 not in gallery and "7" not in gallery.remove("7")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.remove(["ada", "adda"]), "'adda' is not in the gallery; did you mean 'ada'"),
        (lambda x: x.add(np.eye(2), ["a"]), "2 samples came with 1 identities"),
        (lambda x: x.add(np.eye(2), ["a", None]), "row 1 is None"),
        (lambda x: x.add(np.eye(3), "abc"), "one label for each sample"),
        (lambda x: x.add(np.eye(3), range(3)), "3 dimensions"),
        (lambda x: x.add([[1, np.nan]], ["ada"]), "row 0 holds nan"),
        (
            lambda x: x.score_pairs(np.eye(2), [0, 2], [0, 0]),
            r"rows\[1\] is 2, but there are 2 people",
        ),
        (lambda x: x.score_pairs(np.eye(2), [0], [-1]), r"columns\[0\] is -1"),
        (lambda x: x.score_pairs(np.eye(2), ["ada"], [0]), "integers"),
        (lambda x: x.search(np.eye(2), 0), "k must be"),
        (lambda x: x.normalize(np.eye(2), "zt"), "cohort of 3"),
    ],
)
def test_a_refusal_changes_nothing(call, message):
    gallery = Cosine().enroll(np.eye(2), ["ada", "bo"])
    with pytest.raises(SameIdError, match=message):
        call(gallery)
    assert_array_equal(gallery.score(np.eye(2)), np.eye(2))


def test_statistics_spoilt_in_place_give_no_nan():
    scorer, statistics, people = fitted("MAP")
    spoilt = statistics[np.arange(20)]
    spoilt.sums[3, 2, 1] = np.nan
    with pytest.raises(SameIdError, match="not finite"):
        scorer.enroll(statistics, people).score(spoilt)


def test_scoring_threads_never_see_half_a_change(rng):
    vectors = rng.standard_normal((300, 16))
    gallery, wanted = (
        Cosine().enroll(vectors[:100], range(100)),
        Cosine().enroll(vectors, range(300)).score(vectors[:9]),
    )

    def change():
        for start in range(100, 300, 2):
            gallery.add(vectors[start : start + 2], [start, start + 1]).remove(
                [start - 100, start - 99]
            )

    def watch():
        for _ in range(200):
            scores = gallery.score(vectors[:9])
            first = np.flatnonzero((wanted == scores[0]).all(1))[0]
            assert_array_equal(scores, wanted[first : first + len(scores)])
            assert len(scores) in (100, 102)

    with ThreadPoolExecutor(5) as pool:
        for job in [pool.submit(x) for x in (watch, watch, change, watch, watch)]:
            job.result()
    assert list(gallery.identities) == list(range(200, 300))


def test_copies_of_a_gallery_grow_apart(rng):
    vectors = rng.standard_normal((40, 8))
    first = Cosine().enroll(vectors[:38], range(38))
    others = copy.copy(first), first.normalize(vectors, "z")
    before = first.add(vectors[38:39], ["x"]).score(vectors)
    for other in others:
        other.add(vectors[39:], ["y"])
    assert_array_equal(first.score(vectors), before)


def test_nothing_holds_a_matrix_or_copies_the_gallery(rng):
    vectors = rng.standard_normal((50_000, 64), np.float32)
    gallery = Cosine().enroll(vectors, range(50_000))
    assert 0 in gallery
    tracemalloc.start()
    gallery.search(vectors[:2000], 5)
    gallery.score_pairs(vectors[:2000], np.arange(2000), np.arange(2000))
    gallery.add(vectors[:2], [7, "new"]).remove(9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes / 3
