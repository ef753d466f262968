"""ISV and i-vectors, at 512 components and 60 features."""

import numpy as np

import sameid
from bench import baseline, peers
from bench.common import agree, extra_memory, fastest, recordings, statistics, ubm
from sameid import reference


def _loading(rank):
    """In the features' units, and whitened."""
    whitened = np.random.default_rng(0).normal(0, 0.03, (512, 60, rank)).astype(np.float32)
    return whitened * np.sqrt(ubm().variances_[..., None]).astype(np.float32), whitened


def _numpy_factors(batches, whitened):
    products = baseline.packed_products(whitened)
    scaled = [(x.counts, x.sums / np.sqrt(ubm().variances_).astype(np.float32)) for x in batches]
    return fastest(lambda: [baseline.latent_means(*x, whitened, products) for x in scaled])


def _times(each, count):
    return None if each is None else each * count


def isv_training():
    """An iteration of Algorithm 4 at rank 200, M-step included: 2,000 recordings of 500 people."""
    data, people, loading = statistics(2000), np.arange(2000) // 4, _loading(200)[0]
    start = sameid.ISV.from_parameters(ubm(), loading)
    theirs, wanted = peers.bob("train", data[:100], loading)
    if wanted:
        agree(
            sameid.ISV(init=start, max_iter=1).fit(data[:100], people[:100]).session_loading_[0],
            wanted,
        )
    ours = fastest(lambda: sameid.ISV(init=start, max_iter=2, tol=0).fit(data, people), 2)[0] / 2
    return {"sameid": ours, "Bob": _times(theirs, 2000)}


def isv_probes():
    """1,000 probes at rank 200 against one person; the others find the session factors alone."""
    data, (loading, whitened) = statistics(1000), _loading(200)
    model = sameid.ISV.from_parameters(ubm(), loading)
    gallery = model.enroll(data[:3], [0] * 3)
    numpy, factors = _numpy_factors([data], whitened)
    agree(model.session_factors(data), factors)
    theirs, wanted = peers.bob("probe", data[:24], loading)
    if wanted:
        agree(factors[0][:4], wanted)
    return {
        "sameid": fastest(lambda: gallery.score(data))[0],
        "tuned NumPy": numpy,
        "Bob": _times(theirs, 1000),
    }


def ivector_batch():
    """1,000 i-vectors of rank 400."""
    data, (loading, whitened) = statistics(1000), _loading(400)
    model = sameid.IVector.from_parameters(ubm(), loading)
    (ours, found), (numpy, wanted) = (
        fastest(lambda: model.transform(data)),
        _numpy_factors([data], whitened),
    )
    agree(found, wanted)
    counts, sums = np.repeat(data.counts[0], 60), (data.sums[0] / np.sqrt(ubm().variances_)).ravel()
    slow = fastest(
        lambda: reference.factors.posterior(whitened.reshape(-1, 400).astype(float), counts, sums)
    )[0]
    kaldi = peers.kaldi_ivectors(ubm(), recordings(), "ivector-extract {} ark:out")
    return {
        "sameid": ours,
        "tuned NumPy": numpy,
        "Kaldi": _times(kaldi, 1000),
        "reference": slow * 1000,
    }


def ivector_single():
    """100 i-vectors of rank 400, one at a time."""
    data, (loading, whitened) = list(statistics(100)), _loading(400)
    model = sameid.IVector.from_parameters(ubm(), loading)
    (ours, found), (numpy, wanted) = (
        fastest(lambda: [model.transform(x) for x in data]),
        _numpy_factors(data, whitened),
    )
    agree(found, wanted)
    return {"sameid": ours, "tuned NumPy": numpy}


def ivector_training():
    """An iteration for T of rank 400 on 2,500 recordings. Kaldi's time leaves its M-step out."""
    data = statistics(2500, squares=True)
    memory = extra_memory(lambda: sameid.IVector(400, max_iter=2, tol=0).fit(data))
    ours = fastest(lambda: sameid.IVector(400, max_iter=5, tol=0).fit(data), 1)[0] / 5
    kaldi = peers.kaldi_ivectors(ubm(), recordings(), "ivector-extractor-acc-stats {} out")
    return {"sameid": ours, "Kaldi": _times(kaldi, 2500), "beyond the statistics, GB": memory}


JOBS = {
    x.__name__: x
    for x in (isv_training, isv_probes, ivector_batch, ivector_single, ivector_training)
}
