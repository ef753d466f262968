"""The models of docs/extras.md, small and large, beside their bare arithmetic.

That is NumPy's time for matrix products and exponentials of the same sizes, and nothing else.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import sameid
from bench.common import audio, fastest, recordings, statistics, ubm
from bench.faces import pictures
from sameid import extras


def bare(products=(), exponentials=0):
    """Seconds for float32 products, given as (times, rows, depth, columns), and exponentials."""
    values = np.ones(2**14, "f")
    seconds = fastest(lambda: np.exp(values), 20)[0] * exponentials / len(values)
    for times, rows, depth, columns in products:
        left, right = np.ones((rows, depth), "f"), np.ones((depth, columns), "f")
        out = np.empty((rows, columns), "f")
        seconds += times * fastest(functools.partial(np.matmul, left, right, out=out), 5)[0]
    return seconds


def beside(job, *arithmetic):
    return {"sameid": fastest(job, 5)[0], "arithmetic": bare(*arithmetic)}


def phrases(count, frames=200):
    return list(np.concatenate(recordings())[: count * frames].reshape(count, frames, -1))


def small_ubm():
    return sameid.GMM(64, max_iter=3).fit(phrases(100))


def password_verify():
    """One claim from a 2 s WAV, by each of the two password systems."""
    clips = [sameid.Audio(x.samples[8000:40000], x.rate) for x in audio()[:120]]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "said.wav"), clips[0].samples, clips[0].rate)
        for name in "password", "password-hybrid":
            system = sameid.recipe(name).set_params(folds=0, mfcc__detector=None)
            system.fit(clips, np.arange(120) // 4).calibrate(clips, np.arange(120) // 4)
            gallery = system.enroll(clips[:3], [0] * 3)
            times[name] = fastest(functools.partial(gallery.verify, 0, path), 50)[0]
    return times


def password_matrix(people, probes):
    """Passwords of 2 s and 64 states of 8 units."""
    gallery = extras.PasswordHMM(small_ubm()).fit(None).enroll(phrases(people), range(people))
    said = phrases(probes)
    products = [(people * probes, 512, 61, 200), (probes, 200, 121, 64)]
    return beside(lambda: gallery.score(said), products, people * probes * 200 * 64 * 20)


def hybrid_matrix(people, probes):
    """The same by SYS-B."""
    scorer = extras.HybridPassword(small_ubm()).fit(phrases(20))
    gallery, trials = scorer.enroll(phrases(people), range(people)), people * probes
    said = phrases(probes)
    products = [(trials, 64, 61, 200), (probes, 200, 421, 64)]
    return beside(lambda: gallery.score(said), products, trials * 200 * 64 * 11)


def synchronous(people, probes):
    """Synchronous alignment with 512 components, on probes of 2 s."""
    gallery = extras.SynchronousRatio(ubm()).fit(None).enroll(phrases(people), range(people))
    said = phrases(probes)
    return beside(
        lambda: gallery.score(said), [(people * probes, 512, 61, 200), (probes, 512, 121, 200)]
    )


def maximum_likelihood(people, probes):
    """Mixtures of 8 components against a UBM of 512."""
    gallery = extras.MaximumLikelihood(ubm()).fit(None).enroll(phrases(people), range(people))
    said, components = phrases(probes), 8 * people + 512
    return beside(
        lambda: gallery.score(said), [(probes, components, 121, 200)], probes * 200 * components
    )


def mllr(people, _):
    """Enrolment: for each of 60 features, a system of 61 unknowns over 512 components."""
    data = statistics(people)
    scorer = extras.MLLR().fit(data)
    products = [(1, 60 * people, 512, 61 * 31 + 2 * 61), (60 * people / 6, 61, 61, 61)]
    return beside(lambda: scorer.enroll(data, range(people)), products)


def eigenvoices(people, _):
    """Enrolment at rank 100."""
    data, scorer = statistics(people), extras.Eigenvoices(100, max_iter=1)
    scorer.fit(statistics(200), range(200))
    return beside(
        lambda: scorer.enroll(data, range(people)),
        [(2, people, 30720, 100), (1, people, 512, 5050)],
    )


def adequacy(people, probes):
    """With 512 components; scaling and squaring the probes counts as one exponential a value."""
    data = statistics(probes)
    gallery = extras.Adequacy().fit(data).enroll(statistics(people), range(people))
    return beside(lambda: gallery.score(data), [(1, people, 31232, probes)], probes * 30720)


def svm(_, probes):
    """Decisions on vectors of 400, trained on 2,000."""
    vectors = np.random.default_rng(0).standard_normal((2000 + 20 * probes, 400), "f")
    machine = extras.SVM().fit(vectors[:2000], vectors[:2000, 0] > 0)
    sizes = 20 * probes, 400, len(machine.support_)
    return beside(lambda: machine.predict(vectors[2000:]), [(1, *sizes)], sizes[0] * sizes[2])


def svm_rule(people, probes):
    """Fusing two systems' scores."""
    rng, count = np.random.default_rng(0), 10 * people * probes
    labels = rng.random(100_000) < 0.02
    scores = rng.normal(3.0 * labels[:, None], 1, (100_000, 2))
    rule, given = extras.Rule().fit(scores, labels), np.resize(scores, (count, 2))
    support = len(rule.machine_.support_)
    return beside(
        lambda: rule.transform(given),
        [(count / 200, 200, 5, support), (count / 200, 200, support, 1)],
        count * support,
    )


def client_mlp(people, probes):
    """Networks of 16 hidden units on 3,978 features."""
    vectors = np.random.default_rng(0).standard_normal((max(people, probes), 3978), "f")
    scorer = extras.ClientMLP(max_iter=1).fit(vectors[:2].repeat(2, 0), range(4))
    gallery = scorer.enroll(vectors[:people], range(people))
    return beside(lambda: gallery.score(vectors[:probes]), [(1, 16 * people, 3978, probes)])


def descriptors():
    """Seconds for each face, beside that for its pixels alone."""
    images = pictures(500)
    steps = (
        sameid.Pixels("crop", lighting=None),
        extras.DCTMod2("crop"),
        extras.LBP("crop"),
        extras.HOG("crop"),
    )
    return {
        type(x).__name__: fastest(functools.partial(x.transform, images))[0] / 500 for x in steps
    }


JOBS = {job.__name__: job for job in (password_verify, descriptors)}
for job in (
    password_matrix, hybrid_matrix, synchronous, maximum_likelihood, mllr, eigenvoices, adequacy,
    svm, svm_rule, client_mlp,
):  # fmt: skip
    for size, counts in ("small", (4, 8)), ("large", (100, 250)):
        JOBS[f"{job.__name__}_{size}"] = functools.wraps(job)(functools.partial(job, *counts))
