"""Measures against their definitions, written out slowly."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression, linprog
from sklearn.metrics import roc_auc_score, roc_curve

from sameid import SameIdError, SameIdWarning, evaluate

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=25)
any_order = pytest.mark.filterwarnings("ignore:targets mostly score below")


def joined(targets, nontargets, dtype=float):
    labels = np.arange(len(targets) + len(nontargets)) < len(targets)
    return np.r_[targets, nontargets].astype(dtype), labels


@any_order
@given(tied_scores, tied_scores, st.sampled_from(["f4", "f8"]), st.sampled_from([0.01, 0.5, 0.9]))
def test_measures_match_oracles_under_ties(targets, nontargets, dtype, prior):
    scores, labels = joined(targets, nontargets, dtype)
    result = evaluate(scores, labels, prior, c_miss=3)
    far, accepted, _ = roc_curve(labels, scores, drop_intermediate=False)
    frr = 1 - accepted

    assert result.auc == pytest.approx(roc_auc_score(labels, scores))
    assert result.eer == pytest.approx(np.interp(0, far - frr, far))
    nearest = np.isclose(abs(far - frr), abs(far - frr).min())
    assert np.isclose(result.eer_nearest, (far + frr)[nearest] / 2).any()
    worst_prior = linprog([-1, 0], np.c_[np.ones_like(far), far - frr], far, bounds=(0, 1))
    assert result.eer_hull == pytest.approx(-worst_prior.fun, abs=1e-9)
    cost = (3 * prior * frr + (1 - prior) * far) / min(3 * prior, 1 - prior)
    assert result.min_dcf == pytest.approx(cost.min())
    for limit in 0, 0.1, 0.5, 1:
        assert result.roc.acceptance_at(limit) == pytest.approx(accepted[far <= limit].max())
    curve = result.roc.curve(None)
    assert set(zip(curve.far.round(9), curve.frr.round(9), strict=True)) == set(
        zip(far.round(9), frr.round(9), strict=True)
    )


@any_order
@given(tied_scores, tied_scores)
def test_min_cllr_is_cllr_after_isotonic_regression(targets, nontargets):
    scores, labels = joined(targets, nontargets)
    _, group, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    posterior = isotonic_regression(np.bincount(group, labels) / sizes, weights=sizes).x[group]
    odds = len(targets) / len(nontargets)
    same, other = posterior[labels], posterior[~labels]
    bits = np.log2(1 + odds * (1 - same) / same).mean()
    bits += np.log2(1 + other / (1 - other) / odds).mean()
    assert evaluate(scores, labels).min_cllr == pytest.approx(bits / 2, abs=1e-9)


@any_order
@given(tied_scores, tied_scores, st.sampled_from([1.0, 2.0**-23]))
def test_thresholds_give_the_rates_reported_even_between_adjacent_floats(targets, others, step):
    scores, labels = joined(1.5 + step * np.array(targets), 1.5 + step * np.array(others), "f4")
    result = evaluate(scores, labels, 0.5)
    for threshold, hter in [
        (result.eer_threshold, result.eer_nearest),
        (result.min_dcf_threshold, result.min_dcf / 2),
    ]:
        accepted = scores >= threshold
        assert (accepted[~labels].mean() + 1 - accepted[labels].mean()) / 2 == pytest.approx(hter)
        assert evaluate(scores, labels, threshold=threshold).hter == pytest.approx(hter)


def test_the_eers_of_a_tiny_set_differ_as_defined():
    result = evaluate([1, 3, 0, 2], [1, 1, 0, 0])
    assert (result.eer, result.eer_nearest, result.eer_hull) == (0.5, 0.5, 0.25)


def test_millions_of_trials(rng):
    result = evaluate(*joined(rng.normal(2, 1, 20_000), rng.normal(size=3_500_000), "f4"))
    assert result.eer == pytest.approx(0.159, abs=0.005)
    assert len(result.roc.curve().far) < 1500


def test_cllr_and_actual_cost_take_scores_for_likelihood_ratios():
    assert evaluate(np.zeros(4), [1, 1, 0, 0]).cllr == pytest.approx(1)
    result = evaluate([4.59, 4.6, 1000, -1000, 0, 4.6], [1, 1, 1, 0, 0, 0])  # ln 99 is 4.595
    assert result.actual_dcf == pytest.approx(1 / 3 + 99 / 3)
    nats = np.logaddexp(0, [-4.59, -4.6, 0, 4.6]).sum()
    assert result.cllr == pytest.approx(nats / 3 / np.log(4))
    calibrated = evaluate([3, 2, 1, 0], [1, 1, 0, 0], llrs=np.zeros(4))
    assert (calibrated.eer, calibrated.cllr) == (0, pytest.approx(1))


def test_distances_are_noticed():
    scores, labels = joined([0, 1], [2, 3])
    with pytest.warns(SameIdWarning, match="look reversed"):
        assert evaluate(scores, labels).eer == 1
    assert evaluate(-scores, labels).eer == 0


def test_ranks_lose_ties_and_tell_strangers_apart():
    scores = np.array([[5, 2, 1, 4], [1, 2, 0, 0], [0, 1, 3, 2]])
    labels = np.equal.outer(["a", "b", "c"], ["a", "b", "c", "stranger"])
    flat = {"probes": list("wxyz") * 3, "threshold": 4}
    for result in evaluate(scores, labels, threshold=4), evaluate(scores.flat, labels.flat, **flat):
        assert result.ranking.cmc().tolist() == [2 / 3, 1]
        assert (result.rank1, result.detection_rate, result.false_alarm_rate) == (2 / 3, 1 / 3, 1)


def test_expected_performance_uses_the_thresholds_of_dev():
    dev = evaluate(*joined([2, 5, 6, 7], [0, 1, 3, 4])).roc
    test = evaluate(*joined([1, 3, 4, 9], [0, 0, 0, 2])).roc
    assert test.epc(dev, [0.1, 0.9]).tolist() == [0.25, 0.375]  # thresholds 1.5 and 4.5


def test_input_of_any_layout_is_left_as_it_was(rng):
    labels = rng.random((30, 40)) < 0.3
    scores = rng.normal(size=labels.shape) + labels
    scores.flags.writeable = False
    plain = evaluate(scores, labels).as_dict()
    assert evaluate(np.asfortranarray(scores), np.where(labels, 1, -1)).as_dict() == plain
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain


@pytest.mark.parametrize(
    ("scores", "labels", "options", "message"),
    [
        ([1, 2], [1, 1], {}, "no non-target"),
        ([1, 2], [0, 0], {}, "no target"),
        ([], [], {}, "no target"),
        ([1, np.nan, 0], [1, 0, 0], {}, r"scores\[1\] is nan"),
        ([[1, 0], [-np.inf, 1]], np.eye(2), {}, r"scores\[1, 0\] is -inf"),
        ([1, 0], [1, 0, 0], {}, "shape"),
        ([1, 0], [1, 2], {}, "label 1 is 2"),
        ([1, 0, 0], [1, 0, -1], {}, "label 1 is 0"),
        ([1, 0], ["yes", "no"], {}, "label 0 is 'yes'"),
        ([1, 0], [1, 0], {"p_target": 1.0}, "p_target"),
        ([1, 0], [1, 0], {"c_fa": 0}, "c_fa"),
        ([1, 0], [1, 0], {"threshold": np.nan}, "threshold"),
        ([1, 0], [1, 0], {"models": ["a", "b"]}, "both models and identities"),
        ([1, 0], [1, 0], {"probes": ["a"]}, "need 2 probes"),
        ([1, 0], [1, 0], {"probes": ["a", None]}, "entry 1 is missing"),
    ],
)
def test_bad_input_is_named(scores, labels, options, message):
    with pytest.raises(SameIdError, match=message):
        evaluate(scores, labels, **options)
