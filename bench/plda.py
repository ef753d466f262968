"""PLDA and the scoring engine."""

import numpy as np

import sameid
from bench import baseline, peers
from bench.common import agree, extra_memory, fastest
from bench.peers import kaldi
from sameid import reference


def embeddings(count, people, width=400, rank=100):
    """Float32 vectors from a PLDA model, and their people, who have unequal numbers of them."""
    rng = np.random.default_rng(0)
    names = np.r_[np.arange(people), rng.integers(0, people, count - people)]
    mixing = np.eye(width, dtype="f") + rng.normal(0, 0.02, (width, width)).astype("f")
    centres = rng.standard_normal((people, rank), "f") @ rng.normal(0, 0.08, (rank, width)).astype(
        "f"
    )
    return centres[names] + rng.standard_normal((count, width), "f") @ mixing, names


def _units(count, seed, width=128):
    return sameid.LengthNorm().transform(
        np.random.default_rng(seed).standard_normal((count, width), "f")
    )


def plda_training():
    """Rank 100 to convergence on 100,000 x 400 of 5,000 people; the peers make ten iterations."""
    vectors, people = embeddings(100_000, 5000)
    ours, model = fastest(lambda: sameid.PLDA(100).fit(vectors, people))
    agree(model.between_, sameid.PLDA(100, tol=1e-10).fit(vectors, people).between_)
    double = vectors.astype(float)
    given = {"vectors": vectors, "people": people}
    return {
        "sameid": ours,
        "sameid, session rank 100": fastest(lambda: sameid.PLDA(100, 100).fit(vectors, people), 1)[
            0
        ],
        "X'X in float64": fastest(lambda: double.T @ double)[0],
        "Kaldi": kaldi.plda_training(vectors, people, model),
        "SpeechBrain": peers.timed("SpeechBrain", "plda_training", model.within_, 0.05, **given),
    }


def plda_matrix():
    """4,000 people against 16,000 raw 400-d probes at rank 100; NumPy does the bare product."""
    vectors, people = embeddings(20_000, 4000)
    model = sameid.PLDA(100).fit(vectors, people)
    gallery, probes = model.enroll(vectors[:4000], range(4000)), vectors[4000:]
    ours, found = fastest(lambda: gallery.score(probes), 7)
    centred = vectors[[0, 4000]] - model.mean_
    slow, wanted = fastest(
        lambda: reference.plda.score(model.between_, model.within_, *centred[:, None])
    )
    agree(found[0, 0], wanted)
    left, right = _units(4000, 0, 100), _units(16_000, 1, 100)
    loading = np.linalg.solve(model.transform_, np.diag(np.sqrt(model.psi_))[:, :100])
    given = {"enrolled": vectors[:4000], "probes": probes, "loading": loading}
    given |= {"mean": model.mean_, "within": model.within_}
    return {
        "sameid": ours,
        "the bare product": fastest(lambda: left @ right.T, 7)[0],
        "SpeechBrain": peers.timed("SpeechBrain", "plda_matrix", found[::10], **given),
        "reference": slow * found.size,
    }


def trial_list():
    """2 million random pairs among 150,000 x 128."""
    vectors, (rows, columns) = (
        _units(150_000, 0),
        np.random.default_rng(1).integers(0, 150_000, (2, 2_000_000)),
    )
    gallery = sameid.Cosine().enroll(vectors, range(150_000))
    ours, found = fastest(lambda: gallery.score_pairs(vectors, rows, columns), 5)
    numpy, wanted = fastest(lambda: baseline.pairs(vectors, vectors, rows, columns), 5)
    agree(found, wanted)
    theirs = kaldi.trial_list(vectors, rows, columns, found)
    return {"sameid": ours, "tuned NumPy": numpy, "Kaldi": theirs}


def _search(count, repeat):
    vectors, probes = _units(1_000_000, 0), _units(count, 1)
    gallery = sameid.Cosine().enroll(vectors, range(len(vectors)))
    memory = extra_memory(lambda: [gallery.search(probes, 10) for _ in range(repeat // 2)])
    ours, (scores, _) = fastest(lambda: gallery.search(probes, 10), repeat)
    times = {"sameid": ours, "beyond the gallery, GB": memory}
    if count == 1:
        times["tuned NumPy"], (wanted, _) = fastest(
            lambda: baseline.best(vectors, probes, 10), repeat
        )
        agree(scores, wanted, 1e-6)
    return times | {
        "faiss": peers.timed("faiss", "search", scores, 1e-6, vectors=vectors, probes=probes)
    }


def search_many():
    """The exact top 10 of a million x 128, for 1,000 probes."""
    return _search(1000, 2)


def search_one():
    """The same for one probe."""
    return _search(1, 30)


def as_norm():
    """The moments of the top 300 of a cohort of 6,000, for 20,000 vectors of 128."""
    vectors, cohort = _units(20_000, 0), _units(6000, 1)
    gallery = sameid.Cosine().enroll(vectors, range(20_000))
    numpy, wanted = fastest(lambda: baseline.top_moments(vectors, cohort, 300))
    ours, normalised = fastest(lambda: gallery.normalize(cohort, "as", top=300))
    one = sameid.Cosine().enroll(vectors[:1], [0]).normalize(cohort, "as", top=300)
    probes, found = fastest(lambda: one.score(vectors))
    raw = vectors @ vectors[0]
    for scores in found, normalised.score(vectors[:1]):
        agree(scores, ((raw - wanted[0]) / wanted[1] + (raw - wanted[0, 0]) / wanted[1, 0]) / 2)
    slow = fastest(lambda: reference.scoring.z_norm(raw[:200], vectors[:200] @ cohort.T, 300))[0]
    return {
        "sameid": ours,
        "sameid, as probes": probes,
        "tuned NumPy": numpy,
        "reference": slow * 100,
    }


JOBS = {
    x.__name__: x
    for x in (plda_training, plda_matrix, trial_list, search_many, search_one, as_norm)
}
