"""Small data with known structure."""

import numpy as np

import sameid
from sameid.reference.gmm import Mixture


def mixture(rng, components=8, width=5, spread=2.0):
    means = rng.normal(0, spread, (components, width))
    return Mixture(rng.dirichlet(np.full(components, 5)), means, rng.uniform(0.5, 2, means.shape))


def draw(rng, model, count, offset=0):
    picked = rng.choice(len(model.weights), count, p=model.weights)
    noise = rng.standard_normal((count, model.means.shape[1])) * np.sqrt(model.variances[picked])
    return ((model.means + offset)[picked] + noise).astype(np.float32)


def parameters(gmm):
    return Mixture(gmm.weights_, gmm.means_, gmm.variances_)


def speakers(rng, people=12, each=4, frames=150, components=8, width=5):
    """A fitted UBM, recordings, and their identities."""
    model = mixture(rng, components, width)
    offsets = rng.normal(0, 0.5, (people, components, width))
    identities = np.tile(np.arange(people), each)
    recordings = [
        draw(rng, model, frames + 7 * i % 50, offsets[x]) for i, x in enumerate(identities)
    ]
    return sameid.GMM.from_parameters(*model), recordings, identities


def voice(rng, seconds=1.0, rate=16000):
    """Bursts of a buzz over faint noise."""
    time = np.arange(int(seconds * rate)) / rate
    pitch = rng.uniform(100, 200)
    buzz = sum(rng.uniform(0.2, 1) * np.sin(2 * np.pi * pitch * k * time) for k in range(1, 18))
    bursts = np.maximum(np.sin(2 * np.pi * 4 * time), 0)
    return (0.04 * buzz * bursts + 3e-4 * rng.standard_normal(len(time))).astype(np.float32)


def planted(rng, identities, between=0, within=2, components=6, width=4, frames=60.0):
    """Statistics drawn from a JFA model, and its V and U in the features' units."""
    ubm = sameid.GMM.from_parameters(*mixture(rng, components, width))
    deviations, people = np.sqrt(ubm.variances_), identities.max() + 1
    v, u = (
        rng.normal(0, 0.6, (components, width, r)) * deviations[..., None]
        for r in (between, within)
    )
    own = np.einsum("cdr,ir->icd", v, rng.standard_normal((people, between)))
    own += rng.normal(0, 0.5, own.shape) * deviations
    offsets = own[identities] + np.einsum(
        "cdr,ir->icd", u, rng.standard_normal((len(identities), within))
    )
    counts = rng.gamma(2, frames / components / 2, (len(identities), components, 1))
    sums = counts * offsets + np.sqrt(counts) * deviations * rng.standard_normal(offsets.shape)
    squares = sums**2 / counts + np.maximum(counts - 1, 0) * ubm.variances_
    return sameid.Statistics(counts[..., 0], sums, ubm, squares), v, u


def whitened(statistics):
    """Counts and sums as the reference takes them."""
    sums = statistics.sums / np.sqrt(statistics.ubm.variances_)
    return np.repeat(statistics.counts.astype(float), sums.shape[2], 1), sums.reshape(len(sums), -1)


def whitened_loading(loading, ubm):
    return (loading / np.sqrt(ubm.variances_)[..., None]).reshape(ubm.means_.size, -1)


def embeddings(rng, sizes, width=12, rank=4):
    """Vectors drawn from a PLDA model, their identities, and its mean and two covariances."""
    between, mixing = (
        rng.normal(0, 1, (width, rank)),
        np.eye(width) + rng.normal(0, 0.5 / width**0.5, (width, width)),
    )
    identities, mean = (
        rng.permutation(np.repeat(np.arange(len(sizes)), sizes)),
        rng.normal(0, 2, width),
    )
    people = rng.standard_normal((len(sizes), rank)) @ between.T
    vectors = mean + people[identities] + rng.standard_normal((len(identities), width)) @ mixing.T
    return vectors, identities, (mean, between @ between.T, mixing @ mixing.T)
