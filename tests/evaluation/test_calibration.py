import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from sameid import Calibration, SameIdError, evaluate
from sameid.scoring.fusion import Fusion, compound_llrs


def gaussian(rng, trials, systems=1):
    """Independent systems, each with the true ratio 2 s - 2."""
    labels = rng.random(trials) < 0.3
    return rng.normal(size=(trials, systems)) + 2 * labels[:, None], labels


@pytest.mark.parametrize("prior", [0.5, 0.05])
def test_the_true_ratio_is_found_at_any_prior(rng, prior):
    fitted = Calibration(prior).fit(*gaussian(rng, 300_000))
    assert fitted.transform([0, 1, 2]) == pytest.approx([-2, 0, 2], abs=0.02)


def test_fusion_is_weighted_logistic_regression(rng):
    scores, labels = gaussian(rng, 2000, 3)
    fitted = Calibration(0.2, ridge=0).fit(scores, labels)
    weights = np.where(labels, 0.2 / labels.mean(), 0.8 / (~labels).mean())
    oracle = LogisticRegression(alpha=0, tol=1e-12, solver="newton-cholesky")
    oracle.fit(scores, labels, weights)
    expected = oracle.decision_function(scores) - np.log(0.2 / 0.8)
    assert fitted.transform(scores) == pytest.approx(expected, abs=1e-6)
    assert clone(fitted).get_params() == fitted.get_params()


def test_units_copies_and_constants_do_not_matter(rng):
    scores, labels = gaussian(rng, 2000)
    plain = Calibration().fit_transform(scores, labels)
    for changed in 1e6 - 1e-3 * scores, 1e30 * scores, np.c_[scores, scores, np.ones(2000)]:
        assert Calibration().fit_transform(changed, labels) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("failure", [-1e3, -1e9, -1e30])
def test_an_impostor_with_an_absurd_score_changes_little(rng, failure):
    scores, labels = gaussian(rng, 2000, 2)
    plain = Calibration().fit(scores, labels)
    scores[labels.argmin(), 0] = failure
    fitted = Calibration().fit(scores, labels)
    assert fitted.coef_ == pytest.approx(plain.coef_, rel=0.02)
    assert -1000 < fitted.transform(scores).min() < -100


def test_a_few_separable_trials_give_modest_ratios():
    llrs = Calibration().fit_transform([0, 1, 4, 5], [0, 0, 1, 1])
    assert llrs == pytest.approx(-llrs[::-1])
    assert 1 < llrs[2] < llrs[3] < 10


def test_knowing_the_duration_beats_one_line(rng):
    scores, labels = gaussian(rng, 40_000)
    true, short = 2 * scores[:, 0] - 2, rng.random(40_000) < 0.5
    shrunk, duration = np.where(short, true / 2, true), np.where(short, 2.0, 10.0)
    dev, test = slice(20_000), slice(20_000, None)
    line = Calibration().fit(shrunk[dev], labels[dev]).transform(shrunk[test])
    informed = Calibration().fit(shrunk[dev], labels[dev], duration[dev])
    llrs = informed.transform(shrunk[test], duration[test])
    ideal, ours, plain = (evaluate(s, labels[test]).cllr for s in (true[test], llrs, line))
    assert ours < ideal + 0.002 < plain - 0.01
    assert informed.transform([1], [1e6]) == informed.transform([1], [10])  # never extrapolated
    with pytest.raises(SameIdError, match="1 quality measures"):
        informed.transform([1])


def test_bad_input_is_named():
    with pytest.raises(SameIdError, match="not fitted"):
        Calibration().transform([1])
    with pytest.raises(SameIdError, match="row 1 holds nan"):
        Calibration().fit([0, np.nan], [0, 1])
    with pytest.raises(SameIdError, match="no non-target"):
        Calibration().fit([0, 1], [1, 1])
    with pytest.raises(SameIdError, match="prior"):
        Calibration(1).fit([0, 1], [0, 1])
    with pytest.raises(SameIdError, match="trained on 1"):
        Calibration().fit([0, 1], [0, 1]).transform([[1, 2]])


def test_a_trial_is_fused_from_the_systems_that_scored_it(rng, monkeypatch):
    monkeypatch.setattr("sameid.scoring.fusion._BLOCK_TRIALS", 2)
    scores, labels = gaussian(rng, 100_000, 2)
    scores[::7, 0] = np.nan
    llrs = Fusion(scores, labels).transform(np.array([[2, 2], [np.nan, 2], [0, np.nan]]))
    assert llrs == pytest.approx([4, 2, -2], abs=0.06)


def test_systems_never_seen_together_are_averaged(rng):
    scores, labels = gaussian(rng, 100_000, 2)
    scores[::2, 0] = scores[1::2, 1] = np.nan
    assert Fusion(scores, labels).transform(np.array([[2.0, 3.0]])) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("p_known", [0, 0.4, 1])
def test_compound_ratios_follow_from_the_posterior(rng, p_known):
    llrs = 3 * rng.normal(size=(4, 3))
    llrs[0, 0] = 900
    for (model, probe), found in np.ndenumerate(compound_llrs(llrs, p_known)):
        rivals = np.r_[np.delete(llrs[:, probe], model), 0]
        impostor = logsumexp(rivals, b=[*[p_known / 3] * 3, 1 - p_known])
        assert found == pytest.approx(llrs[model, probe] - impostor)
