import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import sameid
from sameid import GMM, SameIdError
from sameid.experiment.recipes import recipe_names
from sameid.extras import SVM, AttributeClassifier, MaximumLikelihood, attribute_recipe
from sameid.reference import gmm as reference


def samples(rng, shares, count=3000):
    """Vectors, their classes, and the true probabilities."""
    centres, codes = 3 + 1.5 * np.eye(len(shares), 4), rng.choice(len(shares), count, p=shares)
    vectors = centres[codes] + rng.normal(size=(count, 4))
    logits = np.log(shares) - ((vectors[:, None] - centres) ** 2).sum(2) / 2
    return vectors, np.array(list("abc"))[codes], softmax(logits, axis=1)


def test_each_class_has_its_own_mixture(rng):
    _, recordings, people = synthetic.speakers(rng, people=3, each=6)
    last = MaximumLikelihood(GMM(1), n_components=2, variance_floor=1e-3)
    scores = AttributeClassifier(last).fit(recordings, people).decision_function(recordings)
    mixtures = [GMM(2, variance_floor=1e-3).fit(recordings[k::3]) for k in range(3)]
    wanted = np.array(
        [
            [reference.log_likelihoods(x, synthetic.parameters(own)).mean() for own in mixtures]
            for x in recordings
        ]
    )
    assert_allclose(scores - scores[:, :1], wanted - wanted[:, :1], atol=1e-3)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.85, 0.15), (0.7, 0.2, 0.1)])
def test_calibration_gives_the_true_probabilities(rng, shares):
    vectors, labels, wanted = samples(rng, shares, 6000)
    classifier = AttributeClassifier(sameid.Euclidean()).fit(vectors[:3000], labels[:3000])
    assert not hasattr(classifier, "predict_proba")
    found = classifier.calibrate(vectors[3000:], labels[3000:]).predict_proba(vectors)
    assert np.abs(found - wanted).mean() < 0.04
    assert_array_equal(classifier.predict(vectors), classifier.classes_[found.argmax(1)])


def test_wrong_labels_in_calibration_leave_a_good_boundary(rng):
    labels = np.arange(600) % 2
    vectors = rng.normal(6.0 * labels[:, None], 1, (600, 1))
    classifier = AttributeClassifier(sameid.Euclidean()).fit(vectors, labels)
    classifier.calibrate(vectors, labels | (np.arange(600) < 80))
    assert classifier.predict([[2.8], [3.2]]).tolist() == [0, 1]


@pytest.mark.parametrize("last", [SVM(), LogisticRegression()], ids=["ours", "theirs"])
def test_it_works_in_scikit_learns_tools(rng, last):
    vectors, labels, truth = samples(rng, (0.5, 0.3, 0.2), 600)
    classifier = AttributeClassifier(sameid.LDA(), last)
    search = GridSearchCV(classifier, {"lda__n_components": [1, 2]}, cv=3).fit(vectors, labels)
    assert is_classifier(classifier) and search.best_params_ == {"lda__n_components": 2}
    assert search.best_score_ > truth.max(1).mean() - 0.05
    with pytest.raises(SameIdError, match="not fitted"):
        clone(search.best_estimator_).predict(vectors)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        ("aaabbc", r"class 'c' has one training sample \(row 5\)"),
        (["a", "a", "", "b", "b", "b"], "row 2 is empty"),
        (["a", "a", None, "b", "b", "b"], "row 2 is None"),
        ([0, 0, np.nan, 1, 1, 1], "row 2 is nan"),
        ([0, 0, 0, "b", "b", "b"], "all text or all numbers"),
        ("aaaaaa", "2 classes or more"),
        ("aabb", "6 samples came with 4 labels"),
    ],
)
def test_bad_labels_are_refused(labels, fault):
    with pytest.raises(SameIdError, match=fault):
        AttributeClassifier(sameid.Cosine()).fit(np.eye(6), list(labels))


@pytest.mark.parametrize("kind", ["speech", "face", "embedding", "features"])
def test_every_shipped_recipe_builds(kind):
    assert all(is_classifier(attribute_recipe(x, kind)) for x in recipe_names(kind, True))
    assert all(sameid.recipe(x, kind).steps for x in recipe_names(kind))
