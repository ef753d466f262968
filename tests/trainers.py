"""Every trainer on one small corpus that makes several shards, for comparing bits."""

import numpy as np
import synthetic

import sameid
from sameid.models import frames, plda_training, subspace


def small_shards(monkeypatch):
    monkeypatch.setattr(frames, "SHARD_FRAMES", 900)  # more than FAN_IN of them
    monkeypatch.setattr(frames, "_BATCH_RECORDINGS", 25)
    monkeypatch.setattr(subspace, "PIECE_ITEMS", 7)
    monkeypatch.setattr(subspace, "SHARD_PIECES", 3)
    monkeypatch.setattr(plda_training, "_SHARD_ROWS", 3)


def corpus():
    _, recordings, people = synthetic.speakers(np.random.default_rng(0), people=16)
    return recordings, people


def train_all(recordings, people):
    """The fitted arrays and histories of each model, by name."""
    few = {"max_iter": 3, "tol": 0}
    ubm = sameid.GMM(8, kmeans_iter=2, **few).fit(recordings)
    statistics = ubm.transform(recordings, squares=True)
    rows = np.arange(len(people))[:2:-1]
    extractor = sameid.IVector(6, **few).fit(statistics)
    vectors = extractor.transform(statistics)
    models = {
        "ubm": ubm,
        "thinned": sameid.GMM(4, max_frames=2500, kmeans_iter=1, **few).fit(recordings),
        "isv": sameid.ISV(3, **few).fit(statistics[rows], people[rows]),
        "jfa": sameid.JFA(3, 2, update_diagonal=True, **few).fit(statistics[rows], people[rows]),
        "ivector": extractor,
        "plda": sameid.PLDA(3, 2, shrinkage=0.1, **few).fit(vectors, people),
        "heavy": sameid.HeavyTailedPLDA(3, shrinkage=0.1, **few).fit(vectors, people),
    }
    found = {
        f"{name}.{key}": np.asarray(value).tobytes()
        for name, model in models.items()
        for key, value in vars(model).items()
        if key.endswith("_") and isinstance(value, np.ndarray | list)
    }
    scores = models["isv"].enroll(statistics[:16], people[:16]).score(statistics[16:])
    return found | {"vectors": vectors.tobytes(), "scores": scores.tobytes()}
