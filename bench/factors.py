"""ISV and i-vectors, at 512 components and 60 features."""

import numpy as np

import sameid
from bench import baseline, peers
from bench.common import agree, arrays_of, extra_memory, fastest, recordings, statistics, ubm
from bench.peers import kaldi
from sameid import reference


def _loading(rank):
    """In the features' units, and whitened."""
    whitened = np.random.default_rng(0).normal(0, 0.03, (512, 60, rank)).astype(np.float32)
    return whitened * np.sqrt(ubm().variances_[..., None]).astype(np.float32), whitened


def _numpy_factors(batches, whitened):
    products = baseline.packed_products(whitened)
    scaled = [(x.counts, x.sums / np.sqrt(ubm().variances_).astype(np.float32)) for x in batches]
    return fastest(lambda: [baseline.latent_means(*x, whitened, products) for x in scaled])


def _reference_factors(data, whitened, factors):
    """Seconds for each recording."""
    counts, sums = np.repeat(data.counts[0], 60), (data.sums[0] / np.sqrt(ubm().variances_)).ravel()
    loading = whitened.reshape(len(sums), -1).astype(float)
    seconds, (mean, _) = fastest(lambda: reference.factors.posterior(loading, counts, sums))
    agree(factors[0], mean, who="the reference")
    return seconds


def isv_training():
    """An iteration of Algorithm 4 at rank 200, M-step included: 2,000 recordings of 500 people."""
    data, people, loading = statistics(2000), np.arange(2000) // 4, _loading(200)[0]
    start = sameid.ISV.from_parameters(ubm(), loading)
    few = sameid.ISV(init=start, max_iter=1).fit(data[:100], people[:100]).session_loading_
    few = few[data[:100].counts.sum(0) > 1]  # where there are no data, the two differ
    theirs = peers.timed("Bob", "isv_training", few, loading=loading, **arrays_of(data[:100]))
    ours = fastest(lambda: sameid.ISV(init=start, max_iter=2, tol=0).fit(data, people), 2)[0] / 2
    return {"sameid": ours, "Bob": theirs * 2000}


def isv_probes():
    """1,000 probes at rank 200, against one person; the reference finds the factors alone."""
    data, (loading, whitened) = statistics(1000), _loading(200)
    model = sameid.ISV.from_parameters(ubm(), loading)
    gallery = model.enroll(data[:3], [0] * 3)
    numpy, factors = _numpy_factors([data], whitened)
    agree(model.session_factors(data), factors)
    theirs = peers.timed(
        "Bob", "isv_probes", factors[0][:20], loading=loading, **arrays_of(data[:20])
    )
    return {
        "sameid": fastest(lambda: gallery.score(data))[0],
        "NumPy's factors alone": numpy,
        "Bob": theirs * 1000,
        "reference": _reference_factors(data, whitened, factors[0]) * 1000,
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
    bob = peers.timed("Bob", "ivectors", found[:3], loading=loading, **arrays_of(data[:3]))
    return {
        "sameid": ours,
        "tuned NumPy": numpy,
        "Kaldi": kaldi.ivectors(ubm(), recordings()) * 1000,
        "Bob": bob * 1000,
        "reference": _reference_factors(data, whitened, found) * 1000,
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
    theirs = kaldi.ivector_training(ubm(), recordings()) * 2500
    return {"sameid": ours, "Kaldi": theirs, "beyond the statistics, GB": memory}


JOBS = {
    x.__name__: x
    for x in (isv_training, isv_probes, ivector_batch, ivector_single, ivector_training)
}
