"""The jobs of bench/shapes.py. Each gives sameid's call and NumPy's, whose results must agree."""

import numpy as np

import sameid
from bench import baseline
from bench.common import audio, random

LAYOUTS = {
    "float32": lambda x: x,
    "float64": lambda x: x.astype(float),
    "every other row": lambda x: x.repeat(2, 0)[::2],
    "every other column": lambda x: x.repeat(2, 1)[:, ::2],
    "Fortran": np.asfortranarray,
}


def mixture(components, width):
    """A UBM whose components overlap about as those of speech do, and a source of its frames."""
    means = random((components, width)) * min(3, 4 / width**0.5)
    ubm = sameid.GMM.from_parameters(np.full(components, 1 / components), means, 0 * means + 1)
    picks = np.random.default_rng(1)
    return (
        ubm,
        lambda count: random((count, width), 2) + means[picks.integers(components, size=count)],
    )


def table_of(ubm):
    return baseline.gmm_table(ubm.weights_, ubm.means_, ubm.variances_)


def em(components, width, count, layout="float32"):
    """Three iterations."""
    ubm, draw = mixture(components, width)
    frames = LAYOUTS[layout](draw(count))

    def numpy():
        weights, means, variances = ubm.weights_, ubm.means_, ubm.variances_
        for _ in range(3):
            table = baseline.gmm_table(weights, means, variances)
            counts, sums, squares = baseline.gmm_statistics(frames, table)
            weights, means = counts / count, sums / counts[:, None]
            variances = squares / counts[:, None] - means**2
        return means

    return lambda: sameid.GMM(init=ubm, max_iter=3, tol=0).fit(frames).means_, numpy


def statistics(components, width, length, count, layout="float32"):
    ubm, draw = mixture(components, width)
    recordings = [LAYOUTS[layout](x) for x in np.split(draw(length * count), count)]
    table, means = table_of(ubm), ubm.means_.astype("f")

    def numpy():
        out = np.empty((count, components, width), "f")
        for row, frames in zip(out, recordings, strict=True):
            counts, sums, _ = baseline.gmm_statistics(frames, table, order=1)
            row[:] = sums - counts[:, None] * means
        return out

    return lambda: ubm.transform(recordings).sums, numpy


def kmeans(clusters, width, count):
    """Three iterations."""
    ubm, draw = mixture(clusters, width)
    frames, model = draw(count), sameid.KMeans(clusters, init=ubm.means_, max_iter=3, tol=0)
    return lambda: model.fit(frames).cluster_centers_, lambda: baseline.kmeans(
        frames, ubm.means_, 3
    )


def mfcc(rate, seconds, count):
    sound = np.resize(np.concatenate([x.samples for x in audio()[:20]]), int(rate * seconds))
    clips = [sameid.Audio(sound + random(len(sound)) / 100, rate)] * count
    front_end = sameid.MFCC(detector=None, normalize="mean-variance")
    return lambda: front_end.transform(clips), lambda: [
        baseline.mfcc(x.samples, rate) for x in clips
    ]


def ivectors(components, width, rank, count):
    ubm, draw = mixture(components, width)
    data, loading = (
        ubm.transform(np.split(draw(100 * count), count)),
        random((components, width, rank)) / 30,
    )
    model, products = (
        sameid.IVector.from_parameters(ubm, loading),
        baseline.packed_products(loading),
    )
    return (
        lambda: model.transform(data),
        lambda: baseline.latent_means(data.counts, data.sums, loading, products),
    )


def gallery_of(people, width):
    vectors = baseline.units(random((people, width)))
    return sameid.Cosine().enroll(vectors, range(people)), vectors


def cosines(people, probes, width, layout="float32"):
    (gallery, vectors), given = (
        gallery_of(people, width),
        LAYOUTS[layout](random((probes, width), 1)),
    )
    return lambda: gallery.score(given), lambda: vectors @ baseline.units(given).T


def plda(people, probes, width, rank):
    """NumPy projects the probes, and adds both offsets to the product."""
    loading, vectors = random((width, rank)) / rank**0.5, random((people + probes, width), 1)
    model = sameid.PLDA.from_covariances(
        np.zeros(width), loading @ loading.T.astype(float), np.eye(width)
    )
    gallery = model.enroll(vectors[:people], range(people))
    theirs = baseline.plda_scorer(
        model.mean_, model.transform_[:rank], model.psi_[:rank], vectors[:people]
    )
    return lambda: gallery.score(vectors[people:]), lambda: theirs(vectors[people:])


def search(people, probes, width, k):
    (gallery, vectors), given = gallery_of(people, width), random((probes, width), 1)
    return lambda: gallery.search(given, k)[0], lambda: baseline.best(
        vectors, baseline.units(given), k
    )[0]


def pairs(people, width, count):
    gallery, vectors = gallery_of(people, width)
    rows, columns = np.random.default_rng(0).integers(people, size=(2, count))
    return (
        lambda: gallery.score_pairs(vectors, rows, columns),
        lambda: baseline.pairs(vectors, baseline.units(vectors), rows, columns),
    )


def as_norm(probes, cohort, width, top):
    (gallery, one), given, others = (
        gallery_of(1, width),
        random((probes, width), 1),
        random((cohort, width), 2),
    )
    gallery, others = gallery.normalize(others, "as", top=top), baseline.units(others)
    own = baseline.top_moments(one, others, top)

    def numpy():
        vectors = baseline.units(given)
        raw, moments = vectors @ one[0], baseline.top_moments(vectors, others, top)
        return ((raw - own[0]) / own[1] + (raw - moments[0]) / moments[1]) / 2

    return lambda: gallery.score(given), numpy


HOUR = 360_000  # frames
OTHER_LAYOUTS = list(LAYOUTS)[1:]
CASES = {
    em: [
        (8, 13, 200_000), (8, 257, 30_000), (33, 39, 100_000), (300, 20, 30_000),
        (2048, 13, 30_000), (2048, 257, 30_000), (64, 60, 2000),
        *[(64, 39, 50_000, layout) for layout in OTHER_LAYOUTS],
    ],
    statistics: [
        (8, 13, 20, 2000), (8, 13, HOUR, 1), (8, 257, 20, 1000), (8, 257, 3000, 10),
        (100, 40, 20, 1), (100, 40, 300, 1), (512, 60, 20, 300), (512, 60, HOUR, 1),
        (2048, 13, 20, 200), (2048, 257, 20, 20), (2048, 257, 1000, 5),
        *[(16, 60, 1000, 50, layout) for layout in OTHER_LAYOUTS],
    ],
    kmeans: [
        (8, 13, 200_000), (8, 257, 30_000), (100, 39, 50_000), (2048, 13, 40_000),
        (2048, 257, 30_000),
    ],
    mfcc: [(16000, 0.21, 1), (16000, 0.21, 300), (8000, 3, 100), (44100, 3, 20), (16000, 3600, 1)],
    ivectors: [
        (8, 13, 2, 1), (8, 13, 2, 2000), (8, 257, 30, 500), (64, 39, 50, 1), (64, 39, 50, 500),
        (256, 20, 600, 1), (256, 20, 600, 100), (2048, 13, 2, 1), (2048, 13, 2, 200),
        (2048, 60, 100, 1), (2048, 60, 100, 7), (2048, 60, 100, 200), (512, 257, 17, 100),
    ],
    cosines: [
        (1, 1, 192), (100, 1, 192), (1, 10**6, 64), (10**6, 1, 64), (10**6, 1, 13), (10**5, 5, 256),
        (5, 10**5, 256), (3000, 3000, 2), (3000, 3000, 13), (2000, 2000, 257), (200, 200, 20_000),
        *[(300, 20_000, 192, layout) for layout in OTHER_LAYOUTS],
    ],
    plda: [
        (1, 1, 200, 100), (10**6, 1, 50, 20), (1, 300_000, 100, 50), (3000, 3000, 40, 2),
        (1500, 1500, 600, 600),
    ],
    search: [
        (1000, 1, 192, 5), (10**6, 1, 13, 10), (10**5, 1, 600, 1), (10**5, 8, 257, 10),
        (100, 10**6, 32, 1), (20_000, 500, 64, 1000), (5000, 5000, 2, 10),
    ],
    pairs: [
        (1000, 2, 10**6), (1000, 13, 10**6), (1000, 600, 200_000), (50_000, 257, 200_000),
        (100, 192, 100),
    ],
    as_norm: [
        (1, 5000, 192, 300), (5000, 50, 13, 10), (500, 50_000, 64, 100), (3000, 2000, 600, 1000),
    ],
}  # fmt: skip
