"""How often the 95% intervals hold the truth: ``python -m bench.coverage [PEOPLE...]``.

Each simulated person is easier or harder to recognise, to imitate and to pass as another, and each
two people are more or less alike. Scores stay Gaussian, so the true figures are known exactly.
"""

import sys
from collections import Counter

import numpy as np
from scipy.stats import norm

import sameid
from sameid.evaluation.comparison import paired_test

SEPARATION = 3.0
THRESHOLD = 1.7
P_TARGET = 0.05


def simulate(random, people, probes_each=10):
    """Two equally good, correlated systems' scores: targets N(SEPARATION, 1), others N(0, 1)."""
    identities = np.arange(people).repeat(probes_each)
    labels = np.arange(people)[:, None] == identities

    def effects():
        own, model, probe = random.normal(size=(3, people))
        pair, noise = random.normal(size=(people, people)), random.normal(size=labels.shape)
        impostor = 0.3 * model[:, None] + 0.3 * probe + 0.4 * pair  # variance 0.34
        person = np.where(labels, 0.34**0.5 * own[identities], impostor[:, identities])
        return person + 0.66**0.5 * noise

    shared = effects()
    return [SEPARATION * labels + 0.8 * shared + 0.6 * effects() for _ in "ab"], labels, identities


def as_llrs(scores):
    return SEPARATION * (scores - SEPARATION / 2)


def truth():
    far, frr = norm.sf(THRESHOLD), norm.cdf(THRESHOLD - SEPARATION)
    odds = (1 - P_TARGET) / P_TARGET
    bayes = np.log(odds) / SEPARATION + SEPARATION / 2
    dcf = norm.cdf(bayes - SEPARATION) + odds * norm.sf(bayes)
    cllr = norm.expect(lambda score: np.logaddexp(0, as_llrs(score))) / np.log(2)
    rates = {"eer": norm.cdf(-SEPARATION / 2), "far": far, "frr": frr, "hter": (far + frr) / 2}
    return rates | {"min_dcf": dcf, "actual_dcf": dcf, "cllr": cllr}


def coverage(people, experiments=1000):
    """For each measure, the share of experiments whose interval holds the true value."""
    random, true, held = np.random.default_rng(people), truth(), Counter()
    for seed in range(experiments):
        systems, labels, identities = simulate(random, people)
        known = {"models": range(people), "identities": identities, "random_state": seed}
        first, second = (
            sameid.evaluate(s, labels, P_TARGET, threshold=THRESHOLD, llrs=as_llrs(s), **known)
            for s in systems
        )
        for measure, value in true.items():
            held[measure] += first.intervals[measure].low <= value <= first.intervals[measure].high
        held["paired test"] += paired_test(first, second).p_value >= 0.05
    return {measure: count / experiments for measure, count in held.items()}


if __name__ == "__main__":
    for people in map(int, sys.argv[1:] or (20, 50, 100)):
        shares = (f"{name} {100 * share:.1f}" for name, share in coverage(people).items())
        print(f"{people} people:", *shares, sep="  ", flush=True)
