"""PLDA and the scoring engine."""

import importlib.util
from pathlib import Path

import numpy as np

import sameid
from bench import peers
from bench.common import agree, extra_memory, fastest, installed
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


def _speechbrain():
    """Its PLDA module alone, which needs no torch."""
    if not (package := importlib.util.find_spec("speechbrain")):
        return None
    spec = importlib.util.spec_from_file_location(
        "peer", Path(package.origin).parent / "processing" / "PLDA_LDA.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _as_speechbrains(module, vectors, names):
    names, blank = np.array([f"p{x}" for x in names], object), np.full(len(vectors), None)
    segments = np.array([f"p{x}" for x in range(len(vectors))], object)
    return module.StatObject_SB(
        names, segments, blank, blank, np.ones((len(vectors), 1)), vectors.astype(float)
    )


def plda_training():
    """Rank 100 to convergence on 100,000 x 400 of 5,000 people; the peers make ten iterations."""
    vectors, people = embeddings(100_000, 5000)
    ours, model = fastest(lambda: sameid.PLDA(100).fit(vectors, people))
    agree(model.between_, sameid.PLDA(100, tol=1e-10).fit(vectors, people).between_)
    double = vectors.astype(float)
    times = {
        "sameid": ours,
        "with session rank 100": fastest(lambda: sameid.PLDA(100, 100).fit(vectors, people))[0],
        "X'X in float64": fastest(lambda: double.T @ double)[0],
        "Kaldi": peers.kaldi_plda(vectors, people),
        "SpeechBrain": None,
    }
    if module := _speechbrain():
        data = _as_speechbrains(module, vectors, people)
        times["SpeechBrain"] = fastest(lambda: module.PLDA(rank_f=100).plda(data), 1)[0]
    return times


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
    times = {
        "sameid": ours,
        "tuned NumPy": fastest(lambda: left @ right.T, 7)[0],
        "SpeechBrain": None,
    }
    if module := _speechbrain():
        sides = [_as_speechbrains(module, x, range(len(x))) for x in (vectors[:4000], probes)]
        index, factor = (
            module.Ndx(),
            np.linalg.solve(model.transform_, np.diag(np.sqrt(model.psi_))[:, :100]),
        )
        index.modelset, index.segset, index.trialmask = (
            sides[0].modelset,
            sides[1].segset,
            np.ones(found.shape, bool),
        )
        times["SpeechBrain"], scores = fastest(
            lambda: module.fast_PLDA_scoring(
                *sides, index, model.mean_, factor, model.within_, check_missing=False
            ),
            1,
        )
        agree(found, scores.scoremat)
    return times | {"reference": slow * found.size}


def trial_list():
    """2 million random pairs among 150,000 x 128."""
    vectors, (rows, columns) = (
        _units(150_000, 0),
        np.random.default_rng(1).integers(0, 150_000, (2, 2_000_000)),
    )
    gallery = sameid.Cosine().enroll(vectors, range(150_000))

    def gathered(start):
        part = slice(start, start + 1024)
        return np.einsum("ij,ij->i", vectors.take(rows[part], 0), vectors.take(columns[part], 0))

    ours, found = fastest(lambda: gallery.score_pairs(vectors, rows, columns))
    numpy, wanted = fastest(
        lambda: np.concatenate([gathered(x) for x in range(0, len(rows), 1024)])
    )
    agree(found, wanted)
    return {"sameid": ours, "tuned NumPy": numpy}


def _search(count, repeat):
    vectors, probes = _units(1_000_000, 0), _units(count, 1)
    gallery = sameid.Cosine().enroll(vectors, range(len(vectors)))
    memory = extra_memory(lambda: gallery.search(probes, 10))
    ours, (_, rows) = fastest(lambda: gallery.search(probes, 10), repeat)
    times = {"sameid": ours, "faiss": None}
    if faiss := installed("faiss"):
        index = faiss.IndexFlatIP(128)
        index.add(vectors)
        times["faiss"], (_, wanted) = fastest(lambda: index.search(probes, 10), repeat)
        assert (rows == wanted).mean() > 0.999
    return times | {"beyond the gallery, GB": memory}


def search_many():
    """The exact top 10 of a million x 128, for 1,000 probes."""
    return _search(1000, 2)


def search_one():
    """The same for one probe."""
    return _search(1, 20)


def as_norm():
    """The moments of the top 300 of a cohort of 6,000, for 20,000 vectors of 128."""
    vectors, cohort = _units(20_000, 0), _units(6000, 1)
    gallery = sameid.Cosine().enroll(vectors, range(20_000))

    def moments(rows):
        top = np.partition(rows @ cohort.T, -300, axis=1)[:, -300:]
        return top.mean(1), top.std(1, ddof=1)

    numpy, wanted = fastest(lambda: np.hstack([moments(x) for x in np.split(vectors, 100)]))
    ours, normalised = fastest(lambda: gallery.normalize(cohort, "as", top=300))
    one = sameid.Cosine().enroll(vectors[:1], [0]).normalize(cohort, "as", top=300)
    probes, found = fastest(lambda: one.score(vectors))
    raw = vectors @ vectors[0]
    for scores in found, normalised.score(vectors[:1]):
        agree(scores, ((raw - wanted[0]) / wanted[1] + (raw - wanted[0, 0]) / wanted[1, 0]) / 2)
    return {"sameid": ours, "as probes": probes, "tuned NumPy": numpy}


JOBS = {
    x.__name__: x
    for x in (plda_training, plda_matrix, trial_list, search_many, search_one, as_norm)
}
