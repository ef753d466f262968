import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def make_trials():
    """A system's trials: every probe against every model, with independent noise for each seed."""

    def make(seed, people=12, probes=6, separation=2.5, prefix="p"):
        model, probe = np.indices((people, people * probes)).reshape(2, -1)
        person = probe // probes
        noise = np.random.default_rng(seed).normal(size=len(model))
        return pl.DataFrame(
            {
                "model": [f"{prefix}{number}" for number in model],
                "probe": [f"{prefix}/{number}.wav" for number in probe],
                "identity": [f"{prefix}{number}" for number in person],
                "target": model == person,
                "score": (noise + separation * (model == person)).astype(np.float32),
                "room": np.where(probe % 2, "hall", "cell"),
                "seconds": (1 + probe / 10).astype(str),
            }
        )

    return make
