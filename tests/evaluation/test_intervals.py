"""Intervals and paired tests. ``bench/coverage.py`` measures how often they hold the truth."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

import sameid
from sameid import SameIdError, SameIdWarning, evaluate
from sameid.evaluation import intervals
from sameid.evaluation.comparison import paired_test, relative_common_error


def gallery(rng, people=30, probes=8, personal=0.7):
    identities = np.arange(people).repeat(probes)
    labels = np.arange(people)[:, None] == identities
    offsets = personal * rng.normal(size=(2, people, 1))
    scores = rng.normal(size=labels.shape) + np.where(labels, 2.5 + offsets[0], offsets[1] / 2)
    return scores, labels, {"models": np.arange(people), "identities": identities}


def width(result, measure):
    return result.intervals[measure].high - result.intervals[measure].low


def test_resamples_vary_like_a_plain_bootstrap_of_people(rng):
    scores, labels, people = gallery(rng)
    result = evaluate(scores, labels, 0.2, threshold=1.2, **people)
    plain = []
    for _ in range(400):
        drawn = np.bincount(rng.integers(30, size=30), minlength=30)
        weights = drawn[:, None] * np.where(labels, 1, drawn[people["identities"]])
        far, accepted, _ = roc_curve(labels.flat, scores.flat, sample_weight=weights.flat)

        def mean(values, kind, weights=weights):
            return np.average(values[kind], weights=weights[kind])

        losses = mean(np.logaddexp(0, -scores), labels) + mean(np.logaddexp(0, scores), ~labels)
        bayes = scores >= np.log(4)
        first = scores.argmax(0) == people["identities"]
        plain.append(
            {
                "eer": np.interp(0, far + accepted - 1, far),
                "min_dcf": (1 - accepted + 4 * far).min(),
                "actual_dcf": mean(~bayes, labels) + 4 * mean(bayes, ~labels),
                "far": mean(scores >= 1.2, ~labels),
                "frr": mean(scores < 1.2, labels),
                "cllr": losses / np.log(4),
                "rank1": np.average(first, weights=drawn[people["identities"]]),
            }
        )
    for measure in plain[0]:
        ours, theirs = result.resamples.values[measure], [found[measure] for found in plain]
        assert ours.std() == pytest.approx(np.std(theirs), rel=0.12), measure
        assert ours.mean() == pytest.approx(np.mean(theirs), abs=0.2 * ours.std()), measure
        assert result.intervals[measure].low < getattr(result, measure)
        assert result.intervals[measure].high > getattr(result, measure)


def test_copies_of_trials_are_no_new_evidence(rng):
    scores, labels, people = gallery(rng, personal=1.5)
    once = evaluate(scores, labels, **people)
    people["identities"] = np.tile(people["identities"], 5)
    copied = evaluate(np.tile(scores, 5), np.tile(labels, 5), **people)
    assert copied.intervals["eer"] == pytest.approx(once.intervals["eer"], rel=0.02)


def test_neither_the_order_of_trials_nor_threads_matter(rng):
    scores, labels, people = gallery(rng)
    models, identities = np.broadcast_arrays(people["models"][:, None], people["identities"])
    order = rng.permutation(scores.size)
    with sameid.threads(1):
        first = evaluate(scores, labels, **people)
    with sameid.threads(3):
        assert evaluate(scores, labels, **people) == first
    shuffled = {"models": models.flat[order].astype(str), "identities": identities.flat[order]}
    second = evaluate(scores.flat[order], labels.flat[order], **shuffled)
    assert second.intervals["eer"] == first.intervals["eer"]


def test_sampling_easy_trials_and_grouping_people_keep_the_width(rng, monkeypatch):
    scores, labels, people = gallery(rng, people=200, probes=3)
    monkeypatch.setattr(intervals, "_HARDEST", 10**6)
    exact = evaluate(scores, labels, threshold=1.5, **people)
    monkeypatch.setattr(intervals, "_HARDEST", 5000)
    monkeypatch.setattr(intervals, "_MOST_GROUPS", 100)
    sampled = evaluate(scores, labels, threshold=1.5, **people)
    for measure in "eer", "far", "frr", "cllr":
        assert width(sampled, measure) == pytest.approx(width(exact, measure), rel=0.25)
        centre = sampled.resamples.values[measure].mean()
        assert centre == pytest.approx(getattr(exact, measure), rel=0.05)


def test_no_errors_do_not_prove_none(rng):
    scores, labels, people = gallery(rng)
    result = evaluate(scores + 100 * labels, labels, threshold=50, **people)
    wilson = binomtest(0, result.targets).proportion_ci(method="wilson")
    assert result.intervals["frr"] == pytest.approx(tuple(wilson))
    assert min(high for _, high in result.intervals.values()) > 1e-4


def test_too_few_people_get_no_intervals(rng):
    scores, labels, people = gallery(rng, people=3)
    with pytest.warns(SameIdWarning, match="fewer than 5 people"):
        assert evaluate(scores, labels, **people).intervals == {}


def test_pairing_finds_a_gain_that_the_separate_intervals_hide(rng):
    scores, labels, people = gallery(rng, personal=1.2)
    worse, better = (evaluate(scores + gain * labels, labels, **people) for gain in (0, 0.25))
    assert better.intervals["eer"].high > worse.eer
    test = paired_test(worse, better)
    assert test.difference == better.eer - worse.eer
    assert test.p_value < 0.01 and test.interval.high < 0
    assert paired_test(worse, worse).p_value == 1


def test_unpaired_evaluations_are_refused(rng):
    scores, labels, people = gallery(rng)
    first = evaluate(scores, labels, **people)
    with pytest.raises(SameIdError, match="needs intervals"):
        paired_test(first, evaluate(scores, labels))
    with pytest.raises(SameIdError, match="same people"):
        paired_test(first, evaluate(scores, labels, random_state=1, **people))


def test_relative_common_error():
    errors = np.array([[1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 1, 0]], bool).T
    assert relative_common_error(errors) == 0.5
    assert relative_common_error(errors & [True, False]) == 0
