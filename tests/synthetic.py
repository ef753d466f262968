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
