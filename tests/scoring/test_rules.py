import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import sameid
from sameid import SameIdError, extras
from sameid.scoring import confidence


def blobs(rng, classes, count=240):
    labels = np.arange(count) % classes
    return (50 + rng.normal(size=(classes, 5))[labels] + rng.normal(size=(count, 5))), labels


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_is_libsvms(rng, classes):
    vectors, labels = blobs(rng, classes)
    oracle = OneVsRestClassifier(SVC(C=3, gamma=0.5 / vectors.var(0).sum())).fit(vectors, labels)
    ours = extras.SVM(3, gamma=0.5).fit(vectors, labels)
    assert_allclose(ours.decision_function(vectors), oracle.decision_function(vectors), atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_the_mlp_is_scikit_learns(rng, classes):
    vectors, labels = blobs(rng, classes)
    standard = np.float32((vectors - vectors.mean(0)) / vectors.std(0))
    oracle = MLPClassifier((4,), "tanh", solver="lbfgs", alpha=1, max_iter=8, random_state=0)
    wanted = np.log(oracle.fit(standard, labels).predict_proba(standard))
    found = extras.MLP(4, max_iter=8).fit(vectors, labels).decision_function(vectors)
    leads = found if classes == 2 else found[:, 1] - found[:, 0]
    assert_allclose(leads, wanted[:, 1] - wanted[:, 0], atol=0.01)


def test_a_thinned_svm_keeps_the_classes_shares(rng):
    labels = (np.arange(5000) < 500).astype(int)
    scores = rng.normal(2.0 * labels)[:, None]
    grid = np.linspace(0, 3, 301)[:, None]
    for balanced, boundary in (False, 1 + np.log(9) / 2), (True, 1):
        machine = extras.SVM(balanced=balanced, max_samples=2000).fit(scores, labels)
        assert abs(grid[machine.predict(grid).argmax(), 0] - boundary) < 0.25


def test_a_client_mlp_scores_by_each_persons_own_network(rng):
    vectors, labels = blobs(rng, 12)
    world, own = vectors[labels > 0], vectors[labels == 0]
    scorer = extras.ClientMLP(3, max_iter=8).fit(world, labels[labels > 0])
    oracle = extras.MLP(3, balanced=True, max_iter=8)
    oracle.fit(np.vstack([world, own]), [0] * len(world) + [1] * len(own))
    scores = scorer.enroll(own, [0] * len(own)).score(vectors)[0]
    assert_allclose(scores, oracle.decision_function(vectors), atol=0.01)


@pytest.mark.parametrize("name", confidence.MEASURES)
def test_confidence_is_the_lead_of_the_likelier_kind(rng, name):
    labels = np.arange(200_000) < 40_000
    scores, grid = rng.normal(2.0 * labels), np.linspace(-0.5, 2.5, 31)
    fit, apply = confidence.MEASURES[name]
    same, different = norm.pdf(grid, 2), norm.pdf(grid)
    wanted = np.abs(same - different) / (same + different)
    assert_allclose(
        apply(fit(scores, labels), grid), wanted, atol=0.02 if name == "gaussian" else 0.15
    )


@pytest.mark.parametrize("kind", ["svm", "mlp"])
@pytest.mark.parametrize("measures", [[], ["gaussian", "histogram"]])
def test_a_rule_learns_a_curved_boundary_and_holds_beyond_its_data(rng, kind, measures):
    labels = np.arange(8000) < 2000
    either = rng.integers(2, size=(8000, 1)) == [0, 1]  # a target shows in one system alone
    scores = rng.normal(4.0 * (labels[:, None] & either))
    best = np.logaddexp(*(4 * scores - 8).T) - np.log(2)
    rule = extras.Rule(kind, confidence=measures).fit(scores[::2], labels[::2])
    learnt, linear = (
        sameid.evaluate(x.transform(scores[1::2]), labels[1::2]).cllr
        for x in (rule, sameid.Calibration().fit(scores[::2], labels[::2]))
    )
    assert learnt < sameid.evaluate(best[1::2], labels[1::2]).cllr + 0.05 < linear
    assert_array_equal(
        rule.transform([[-1e9, -1e9], [1e9, 0], [-40, -1]]) > 0, [False, True, False]
    )


def test_rules_refuse_what_they_cannot_use():
    scores, labels = np.arange(10.0), np.arange(10) > 4
    for rule, fault in [
        (extras.Rule("forest"), "one of 'logistic', 'svm', 'mlp'"),
        (extras.Rule(confidence=["adequacy"]), "fuse the system 'adequacy'"),
        (extras.Rule(confidence="gaussian"), "must be a list"),
    ]:
        with pytest.raises(SameIdError, match=fault):
            rule.fit(scores, labels)
    with pytest.raises(SameIdError, match="fitted with 0 quality measures"):
        extras.Rule().fit(scores, labels).transform(scores, scores)


def test_deferral_sets_the_nearest_trials_aside(rng):
    labels = np.arange(400_000) < 100_000
    found = sameid.evaluate(rng.normal(3.0 * labels), labels)
    shares, errors = found.roc.deferral(1.5, [0, norm.cdf(-1) - norm.cdf(-2)])
    assert_allclose(shares, [0, 0.136], atol=0.003)
    assert_allclose(errors, [norm.cdf(-1.5), norm.cdf(-2) / (1 - 0.136)], atol=0.002)


@pytest.mark.parametrize("options", [{}, {"prior": 0.8}])
def test_verify_defers_the_share_that_is_asked_for(rng, options):
    people = np.arange(4800) // 4
    vectors = rng.normal(size=(1200, 12))[people] + rng.normal(0, 0.7, (4800, 12))
    gallery = sameid.Cosine().enroll(vectors[:2400:4], range(600))
    gallery.calibrate(vectors[2400:], people[2400:])
    true, false = (
        [gallery.verify(x, vectors[4 * x + turn], defer=0.2, **options) for x in range(599)]
        for turn in (1, 5)
    )
    shares = [np.mean([x.undecided for x in claims]) for claims in (true, false)]
    prior = options.get("prior", 0.5)
    assert abs(prior * shares[0] + (1 - prior) * shares[1] - 0.2) < 0.04
    assert not any(x for x in true if x.undecided)
    sure = [x.score for x in true + false if not x.undecided]
    unsure = [x.score for x in true + false if x.undecided]
    assert not any(min(unsure) <= score <= max(unsure) for score in sure)
