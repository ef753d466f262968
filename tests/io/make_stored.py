"""Writes the files of stored/, from synthetic data: ``python tests/io/make_stored.py``.

Files that exist are never written again: every later release must open them, with their scores.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import synthetic

import sameid
from sameid import (
    GMM,
    LDA,
    MAP,
    MFCC,
    PLDA,
    WCCN,
    Centering,
    Cosine,
    LengthNorm,
    ScoreNorm,
    System,
    Whitening,
)
from sameid.io.storage import VERSION

FOLDER = Path(__file__).with_name("stored")


def speech(*steps, norm=None):
    return System(MFCC(n_cepstra=4, derivatives=1), GMM(4), *steps, norm=norm)


SYSTEMS = {
    "speech-map": speech(MAP(), norm=ScoreNorm("zt", size=20)),
    "speech-isv": speech(sameid.ISV(2), norm=ScoreNorm("t")),
    "speech-jfa": speech(sameid.JFA(2, 2)),
    "speech-ivector": speech(sameid.IVector(5), Whitening(), LengthNorm(), WCCN(), Cosine()),
    "speech-exact": System(MFCC(n_cepstra=4), sameid.LikelihoodRatio(GMM(2), adapt_variances=True)),
    "vectors-plda": System(LDA(5), PLDA(3, 2), norm=ScoreNorm("as", top=5, size=20)),
    "vectors-heavy": System(Centering(), sameid.HeavyTailedPLDA(3)),
    "vectors-choice": System(sameid.Choice({"a": System(Cosine()), "b": System(PLDA())})),
    "vectors-kaldi": System(sameid.AverageFirst(System(LengthNorm(), PLDA(length_norm="model")))),
}


def samples(kind):
    """36 samples and their identities, from inputs that are stored too."""
    path, rng = FOLDER / f"{kind}.npy", np.random.default_rng(0)
    if not path.exists():
        voices = np.array([synthetic.voice(rng, 0.12, 8000) for _ in range(36)])
        np.save(
            path,
            np.int16(voices * 2**15)
            if kind == "speech"
            else synthetic.embeddings(rng, [3] * 12, 8)[0],
        )
    values = np.load(path)
    return [sameid.Audio(x, 8000) for x in values] if kind == "speech" else values, np.arange(
        36
    ) % 12


if __name__ == "__main__":
    for name, system in SYSTEMS.items():
        if not (path := FOLDER / f"v{VERSION}-{name}.h5").exists():
            given, people = samples(name.split("-")[0])
            gallery = system.fit(given, people).enroll(given[:16], people[:16])
            sameid.save(
                {"system": system, "gallery": gallery, "scores": gallery.score(given)}, path
            )
