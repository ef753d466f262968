"""The speech front end and the GMM, at 512 components and 60 features."""

import multiprocessing

import numpy as np

import sameid
from bench import baseline, peers
from bench.common import agree, arrays_of, audio, fastest, parameters, recordings, statistics, ubm
from bench.peers import kaldi
from sameid import reference
from sameid.core.errors import quietly


def _mixture():
    return reference.gmm.Mixture(ubm().weights_, ubm().means_, ubm().variances_)


def _em(frames):
    return sameid.GMM(init=ubm(), max_iter=3, tol=0).fit(frames)


@np.errstate(invalid="ignore")  # the reference's few frames leave some components empty
def ubm_em():
    """One EM iteration on 200,000 frames."""
    frames, table = np.concatenate(recordings())[:200_000], baseline.gmm_table(*_mixture())
    numpy, (counts, sums, _) = fastest(lambda: baseline.gmm_statistics(frames, table))
    step, few = sameid.GMM(init=ubm(), max_iter=1), frames[::10]
    means = step.fit(frames).means_
    with quietly():  # a few components are left empty, so their means are compared by weight
        of_few = step.fit(few).weights_[:, None] * step.means_
    agree(means, sums / counts[:, None])
    return {
        "sameid": fastest(lambda: _em(frames))[0] / 3,
        "tuned NumPy": numpy,
        "Kaldi": kaldi.ubm_em(ubm(), frames, means),
        **{
            peer: 10 * peers.timed(peer, "ubm_em", of_few, frames=few, **parameters())
            for peer in ("scikit-learn", "Bob")
        },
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
    times = {"sameid": ours}
    for peer in "scikit-learn", "faiss":  # near ties fall either way
        times[peer] = peers.timed(
            peer, "kmeans", found.cluster_centers_, 0.03, frames=frames, start=start
        )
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
        "sameid, with speech detection": fastest(lambda: sameid.MFCC().transform(clips))[0],
        "tuned NumPy": numpy,
    }
    few = [x.samples for x in clips[::5]]
    given = {"sound": np.concatenate(few), "ends": np.cumsum([*map(len, few[:-1])])}
    for peer in "librosa", "kaldi-native-fbank":  # their filters have other shapes
        seconds = peers.timed(peer, "mfcc", found[0][:, :19], 0.1, rate=clips[0].rate, **given)
        times[peer] = seconds * sum(len(x.samples) for x in clips) / len(given["sound"])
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
    offsets = people.sums / (people.counts[..., None] + 4)
    one = offsets[0], probes.counts[0], probes.sums[0], ubm().variances_
    slow, first = fastest(lambda: reference.gmm.linear_score(*one))
    agree(found[0, 0], first, who="the reference")
    return {
        "sameid": ours,
        "the bare product": numpy,
        "Bob": peers.timed("Bob", "linear", found, offsets=offsets, **arrays_of(probes)),
        "reference": slow * found.size,
    }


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
