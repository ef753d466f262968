"""The speech front end and the GMM, at 512 components and 60 features."""

import multiprocessing
import warnings

import numpy as np
import sklearn.cluster
import sklearn.mixture

import sameid
from bench import baseline
from bench.common import agree, audio, fastest, installed, recordings, statistics, ubm
from sameid import reference


def _mixture():
    return reference.gmm.Mixture(ubm().weights_, ubm().means_, ubm().variances_)


def _em(frames):
    return sameid.GMM(init=ubm(), max_iter=3, tol=0).fit(frames)


def ubm_em():
    """One EM iteration on 200,000 frames."""
    frames, (weights, means, variances) = np.concatenate(recordings())[:200_000], _mixture()
    table = baseline.gmm_table(weights, means, variances)
    numpy, (counts, sums, _) = fastest(lambda: baseline.gmm_statistics(frames, table))
    agree(sameid.GMM(init=ubm(), max_iter=1).fit(frames).means_, sums / counts[:, None])
    peer = sklearn.mixture.GaussianMixture(
        512, covariance_type="diag", max_iter=3, tol=0, init_params="random_from_data",
        weights_init=weights, means_init=means.astype("f"),
        precisions_init=(1 / variances).astype("f"),
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore"):  # its fit ends with one more E-step
        theirs = fastest(lambda: peer.fit(frames[:20_000]), 1)[0] * 10 / 4
    return {
        "sameid": fastest(lambda: _em(frames))[0] / 3,
        "tuned NumPy": numpy,
        "scikit-learn": theirs,
        "reference": fastest(lambda: reference.gmm.em_step(frames[::50], _mixture()), 1)[0] * 50,
    }


def gmm_statistics():
    """Counts and sums of 500 recordings of about 4 s."""
    frames, table = recordings(), baseline.gmm_table(*_mixture())
    ours, found = fastest(lambda: ubm().transform(frames))
    numpy, wanted = fastest(lambda: [baseline.gmm_statistics(x, table, order=1) for x in frames])
    agree(found.sums, [sums - counts[:, None] * ubm().means_ for counts, sums, _ in wanted])
    slow = fastest(lambda: [reference.gmm.statistics(x, _mixture()) for x in frames[::100]], 1)[0]
    return {"sameid": ours, "tuned NumPy": numpy, "reference": slow * 100}


def kmeans():
    """Ten iterations on 200,000 frames, from given centres."""
    frames = np.concatenate(recordings())[:200_000]
    start = frames[:: len(frames) // 512][:512].copy()
    ours, found = fastest(lambda: sameid.KMeans(512, init=start, max_iter=10, tol=0).fit(frames))
    theirs, wanted = fastest(
        lambda: sklearn.cluster.KMeans(512, init=start, max_iter=10, tol=0).fit(frames), 2
    )
    agree(found.cluster_centers_, wanted.cluster_centers_, 0.02)  # near ties fall either way
    times = {"sameid": ours, "scikit-learn": theirs, "faiss": None}
    if faiss := installed("faiss"):
        peer = faiss.Kmeans(60, 512, niter=10, max_points_per_centroid=10**6)
        times["faiss"] = fastest(lambda: peer.train(frames, init_centroids=start), 1)[0]
    return times | {
        "reference": fastest(lambda: reference.gmm.kmeans_step(frames[::10], start), 1)[0] * 100
    }


def mfcc():
    """60 normalised features of 500 recordings in memory, about 33 minutes."""
    clips, front_end = audio(), sameid.MFCC(detector=None, normalize="mean-variance")
    ours, found = fastest(lambda: front_end.transform(clips))
    numpy, wanted = fastest(lambda: [baseline.mfcc(x.samples, x.rate) for x in clips])
    agree(np.concatenate(found), np.concatenate(wanted), 0.01)  # the floors under silence differ
    times = {
        "sameid": ours,
        "with speech detection": fastest(lambda: sameid.MFCC().transform(clips))[0],
        "tuned NumPy": numpy,
        "librosa": None,
    }
    if librosa := installed("librosa"):

        def theirs(clip):
            cepstra = librosa.feature.mfcc(
                y=clip.samples,
                sr=clip.rate,
                n_mfcc=20,
                n_fft=512,
                win_length=320,
                hop_length=160,
                n_mels=24,
            )
            return [librosa.feature.delta(cepstra, width=5, order=x) for x in (1, 2)]

        times["librosa"] = fastest(lambda: [theirs(x) for x in clips[::5]])[0] * 5
    return times | {
        "reference": (
            fastest(lambda: [reference.speech.mfcc(x.samples, x.rate) for x in clips[::50]], 1)[0]
            * 50
        )
    }


def linear_scoring():
    """1,000 people against 2,000 probes; NumPy does the bare product."""
    people, probes = statistics(1000), statistics(2000)
    gallery = sameid.MAP().fit(people).enroll(people, range(1000))
    models = (people.sums / (people.counts[..., None] + 4) / ubm().variances_.astype("f")).reshape(
        1000, -1
    )
    ours, found = fastest(lambda: gallery.score(probes))
    numpy, wanted = fastest(lambda: models @ probes.supervectors.T)
    agree(found, wanted / probes.counts.sum(1))
    return {"sameid": ours, "tuned NumPy": numpy}


def _timed_em(_):
    frames = np.concatenate(recordings())
    return fastest(lambda: _em(frames), 5)[0]


def two_threads():
    """How many times one thread's throughput EM reaches."""
    alone = _timed_em(None)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        processes = max(pool.map(_timed_em, range(2), chunksize=1))
    with sameid.threads(2):
        return {"two threads": alone / _timed_em(None), "two processes": 2 * alone / processes}


JOBS = {x.__name__: x for x in (ubm_em, gmm_statistics, kmeans, mfcc, linear_scoring, two_threads)}
