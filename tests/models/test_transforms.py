import numpy as np
import pytest
import scipy.linalg
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from sameid import (
    LDA,
    PLDA,
    WCCN,
    Centering,
    Cosine,
    LengthNorm,
    SameIdError,
    SameIdWarning,
    Whitening,
)

pytestmark = pytest.mark.kernels


def within_scatter(vectors, people):
    rest = (
        vectors - np.array([vectors[people == x].mean(0) for x in range(people.max() + 1)])[people]
    )
    return rest.T @ rest


@pytest.mark.parametrize("width", [1, 12, 75])
def test_whitening_and_wccn_are_the_theses(rng, width):
    vectors, people, _ = synthetic.embeddings(rng, rng.integers(1, 200, 50), width, 1)
    wanted = np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(vectors.T))))
    assert_allclose(
        Whitening().fit_transform(vectors), (vectors - vectors.mean(0)) @ wanted, atol=1e-9
    )
    wanted = np.linalg.cholesky(np.linalg.inv(within_scatter(vectors, people) / 50))
    assert_allclose(WCCN().fit_transform(vectors, people), vectors @ wanted, atol=1e-9)


def test_lda_spans_what_scikit_learns_does(rng):
    vectors, people, _ = synthetic.embeddings(rng, rng.integers(2, 20, 30))
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(vectors, people).scalings_[:, :4]
    ours = LDA(4).fit(vectors, people)
    assert scipy.linalg.subspace_angles(ours.projection_, theirs).max() < 1e-7
    assert_allclose(
        within_scatter(ours.transform(vectors), people) / (len(vectors) - 30), np.eye(4), atol=1e-9
    )


@pytest.mark.parametrize("kind", ["f", "d"])
def test_useless_columns_change_no_score(rng, kind):
    vectors, people, _ = synthetic.embeddings(rng, [5] * 50, 18)
    padded = (
        1000 * np.column_stack([vectors, np.full(250, 0.1), vectors[:, 3] - vectors[:, 4]])
    ).astype(kind)
    for step in Whitening, WCCN, LDA:
        plain, singular = (
            make_pipeline(Centering(), step(), LengthNorm()).fit_transform(x, people)
            for x in (vectors, padded)
        )
        assert singular.shape == (250, 18) and singular.dtype == kind
        assert_allclose(singular @ singular.T, plain @ plain.T, atol=1e-4)


def test_features_in_very_different_units_all_count(rng):
    vectors = rng.standard_normal((500, 3)) * [1e-8, 1, 1e8]
    assert_allclose(np.cov(Whitening().fit_transform(vectors).T), np.eye(3), atol=1e-9)


def test_more_dimensions_than_vectors(rng):
    vectors, people, _ = synthetic.embeddings(rng, [4] * 10, 512, 9)
    train = np.sort(np.concatenate([np.flatnonzero(people == x)[:3] for x in range(10)]))
    for step in LDA(5), WCCN():
        mapped = step.fit(vectors[train], people[train]).transform(vectors)
        gallery = Cosine().enroll(mapped[train], people[train])
        assert (gallery.identities[gallery.score(mapped).argmax(0)] == people).mean() > 0.9
    with pytest.raises(SameIdError, match="10 people give at most 9 discriminant directions"):
        LDA(128).fit(vectors[train], people[train])


@pytest.mark.parametrize("model", [LDA, WCCN, PLDA])
def test_within_person_variation_is_needed(rng, model):
    vectors = rng.standard_normal((5, 3))
    for data, people in (vectors, range(5)), (np.tile(vectors, (3, 1)), [*range(5)] * 3):
        with pytest.raises(SameIdError, match="within-person variation cannot be estimated"):
            model().fit(data, people)


def test_cosine_normalises_both_sides():
    for first, second in ([3, 4], [6, 8]), ([6, 8], [3, 4]), ([3e-30, 4e-30], [6e30, 8e30]):
        assert Cosine().enroll(np.float32([first]), ["a"]).score([second])[0, 0] == pytest.approx(1)
    gallery = Cosine().enroll([[10, 0], [0, 1]], ["a", "a"])
    assert gallery.score([[1, 1]])[0, 0] == pytest.approx(1)
    with pytest.raises(SameIdError, match="row 1 is zero"):
        gallery.score([[1, 1], [0, 0]])
    with pytest.raises(SameIdError, match="3 dimensions.* 2"):
        gallery.score([[1, 1, 1]])


@pytest.mark.parametrize("model", [Centering, Whitening, WCCN, LDA, LengthNorm])
def test_nan_is_located_and_a_row_ignores_its_batch(rng, model):
    vectors, people, _ = synthetic.embeddings(rng, [30] * 30)
    fitted = model().fit(vectors, people)
    assert_array_equal(fitted.transform(vectors[77:78]), fitted.transform(vectors)[77:78])
    vectors[501, 2] = np.nan
    for call in fitted.transform, lambda x: model().fit_transform(x, people):
        with pytest.raises(SameIdError, match="row 501 holds nan"):
            call(vectors)


def test_vectors_of_another_extractor(rng):
    whitening = Whitening().fit(rng.standard_normal((1000, 256)))
    with pytest.raises(SameIdError, match="192 features.* 256"):
        whitening.transform(np.ones((3, 192)))
    with pytest.warns(SameIdWarning, match="as far from the training mean"):
        whitening.transform(rng.normal(50, 1, (3, 256)))
