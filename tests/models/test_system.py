import pickle

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sameid
from sameid import GMM, MAP, MFCC, SameIdError, ScoreNorm, System
from sameid.models.fitting import Batch, fit_together


def test_a_system_equals_its_parts(voices):
    paths = sorted(voices.glob("*/*.wav"))
    names = [path.parent.name for path in paths]
    system = System(MFCC(), GMM(16), MAP(), norm=ScoreNorm("zt")).fit(paths[:48], names[:48])
    scores = system.enroll(paths[48::2], names[48::2]).score(paths[49::2])

    statistics = make_pipeline(MFCC(), GMM(16)).fit(paths[:48], names[:48]).transform(paths)
    gallery = MAP().fit(statistics).enroll(statistics[48::2], names[48::2])
    assert_array_equal(
        scores, gallery.normalize(statistics[:48], "zt", names[:48]).score(statistics[49::2])
    )
    assert (gallery.identities[scores.argmax(0)] == names[49::2]).mean() > 0.7


def test_frozen_and_foreign_steps(rng):
    ubm, recordings, identities = synthetic.speakers(rng)
    means, halve = ubm.means_, FunctionTransformer(lambda items: [x[::2] for x in items])
    system = clone(System(halve, FrozenEstimator(ubm), MAP())).fit(recordings, identities)
    assert_array_equal(system.named_steps["gmm"].means_, means)
    assert_allclose(
        system.transform(recordings).counts.sum(1), [len(x[::2]) for x in recordings], rtol=1e-5
    )


def test_settings_by_name():
    system = System(GMM(), MAP(), norm=ScoreNorm())
    twin = clone(system.set_params(gmm__n_components=4, norm__size=9, map=MAP(2)))
    assert (twin.steps[0].n_components, twin.norm.size, twin.get_params()["map__relevance"]) == (
        4,
        9,
        2,
    )
    assert twin.steps[0] is not system.steps[0]
    with pytest.raises(SameIdError, match="did you mean 'map__relevance'"):
        system.set_params(map__relevence=1)


def test_a_gallery_outlives_a_refit_and_pickles(rng):
    _, recordings, identities = synthetic.speakers(rng)
    system = System(GMM(4), MAP(), norm=ScoreNorm()).fit(recordings, identities)
    gallery = system.enroll(recordings, identities)
    before = gallery.score(recordings)
    system.fit(recordings[:20], identities[:20])
    assert_array_equal(gallery.score(recordings), before)
    assert_array_equal(pickle.loads(pickle.dumps(gallery)).score(recordings), before)


def test_systems_share_their_equal_first_steps(rng):
    _, recordings, identities = synthetic.speakers(rng)
    systems = [System(GMM(4), MAP(1)), System(GMM(8), MAP(1)), System(GMM(4), MAP(9))]
    assert len(list(fit_together(systems, Batch.of([recordings], identities, None)))) == 3
    assert systems[0].steps[0] is systems[2].steps[0] is not systems[1].steps[0]


def test_the_cohort_is_spread_over_people_or_absent(rng):
    _, recordings, identities = synthetic.speakers(rng)
    order = np.argsort(identities)
    recordings, identities = [recordings[i] for i in order], identities[order]
    cohort = System(GMM(4), MAP(), norm=ScoreNorm(size=20)).fit(recordings, identities).norm.cohort_
    assert (len(cohort.probes), len(cohort.models)) == (20, 12)
    assert (
        System(GMM(4), MAP(), norm=ScoreNorm(min_people=13))
        .fit(recordings, identities)
        .norm.cohort_
        is None
    )


@pytest.mark.parametrize(
    ("system", "count", "message"),
    [
        (System(MFCC(), GMM()), 2, "last step must be a scorer"),
        (System(MFCC(), GMM(), MAP(-1)), 2, "relevance"),
        (System(MFCC(), GMM(), MAP(), norm=ScoreNorm("q")), 2, "method"),
        (System(MFCC(), GMM(), MAP()), 3, "2 samples came with 3 identities"),
    ],
)
def test_cheap_faults_are_found_before_any_file_is_read(system, count, message):
    with pytest.raises(SameIdError, match=message):
        system.fit(["absent.wav", "missing.wav"], range(count))


def test_a_choice_adapts_as_the_system_that_it_picked(rng):
    vectors, people, _ = synthetic.embeddings(rng, [5] * 40, 8)
    candidates = {"plda": sameid.recipe("plda", "embedding")}
    system = sameid.System(sameid.Choice(candidates), folds=0).fit(vectors, people)
    found, wanted = (
        x.adapt(vectors + 0.5).enroll(vectors, people).score(vectors)
        for x in (system, system.steps[-1].best_)
    )
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    "scorer", [sameid.JFA(update_diagonal="no"), sameid.LikelihoodRatio(adapt_variances="no")]
)
def test_a_word_is_not_taken_for_true(scorer):
    with pytest.raises(sameid.SameIdError, match="False, True, not 'no'"):
        scorer._check_settings()
