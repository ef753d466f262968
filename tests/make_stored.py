"""Writes the files of io/stored, from synthetic data: ``python tests/make_stored.py``.

Files that exist are never written again: every later release must open them, with their scores.
"""

from pathlib import Path

import numpy as np
import synthetic
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator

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
    extras,
)
from sameid.io.storage import VERSION
from sameid.models.first_samples import FirstSampleNorm

FOLDER = Path(__file__).parent / "io" / "stored"


def branches():
    plda = System(sameid.Augment(min_copies=0), sameid.IVector(4), PLDA())
    return {"isv": System(sameid.ISV(2), norm=ScoreNorm()), "plda": plda}


def speech(*steps, norm=None):
    return System(MFCC(n_cepstra=4, derivatives=1), GMM(4), *steps, norm=norm)


def features(scorer):
    return System(sameid.FeatureFiles(), scorer)


SYSTEMS = {
    "speech-map": speech(MAP(), norm=ScoreNorm("zt", size=20)),
    "speech-isv": speech(sameid.ISV(2), norm=ScoreNorm("t")),
    "speech-jfa": speech(sameid.JFA(2, 2)),
    "speech-ivector": speech(sameid.IVector(5), Whitening(), LengthNorm(), WCCN(), Cosine()),
    "speech-exact": System(MFCC(n_cepstra=4), sameid.LikelihoodRatio(GMM(2), adapt_variances=True)),
    "speech-blend": speech(sameid.Blend(branches(), crossover=10)),
    "speech-mllr": speech(extras.MLLR()),
    "speech-eigenvoices": speech(extras.Eigenvoices(2)),
    "speech-adequacy": speech(extras.Adequacy()),
    "features-ml": features(extras.MaximumLikelihood(GMM(2), n_components=2)),
    "features-synchronous": features(extras.SynchronousRatio(GMM(2))),
    "features-learned": features(
        extras.LearnedRatio(GMM(2), confidence=["histogram"], adequacy=True)
    ),
    "features-password": features(extras.PasswordHMM(GMM(4), max_states=4, units_per_state=2)),
    "features-hybrid": features(extras.HybridPassword(GMM(2), n_units=4, hidden=3, max_states=4)),
    "faces-mod2": System(extras.DCTMod2("crop"), GMM(2), MAP()),
    "faces-lbp": System(extras.LBP("crop", cell=16), sameid.Eigenspace(3), Cosine()),
    "faces-hog": System(extras.HOG("crop", cell=16), sameid.Eigenspace(3), Cosine()),
    "vectors-mlp": System(extras.ClientMLP(2, max_iter=200)),
    "features-mean": System(
        sameid.FeatureFiles(derivatives=1), GMM(2), sameid.IVector(3), sameid.MeanVector(PLDA())
    ),
    "faces-blocks": System(
        sameid.DCTBlocks("crop", step=8, n_coefficients=5), GMM(3), MAP(), norm=FirstSampleNorm()
    ),
    "faces-pca": System(sameid.Pixels("crop"), PCA(2, random_state=0), Cosine()),
    "faces-sift": System(sameid.SIFT("crop", grid=2), sameid.Eigenspace(3), PLDA()),
    "faces-regions": System(sameid.Regions("crop"), sameid.RegionPCA(1), Cosine()),
    "faces-colour": System(
        sameid.ColourChannels("crop"), sameid.ChannelLDA(1), sameid.Euclidean(2)
    ),
    "vectors-frozen": System(FrozenEstimator(sameid.Affine.from_parameters(np.ones(8))), Cosine()),
    "vectors-plda": System(LDA(5), PLDA(3, 2), norm=ScoreNorm("as", top=5, size=20)),
    "vectors-heavy": System(Centering(), sameid.HeavyTailedPLDA(3)),
    "vectors-choice": System(sameid.Choice({"a": System(Cosine()), "b": System(PLDA())})),
    "vectors-kaldi": System(sameid.AverageFirst(System(LengthNorm(), PLDA(length_norm="model")))),
}


def samples(kind):
    """36 samples and their identities, from inputs that are stored too."""
    path, rng, people = FOLDER / f"{kind}.npy", np.random.default_rng(0), np.arange(36) % 12
    if not path.exists():
        voices = np.array([synthetic.voice(np.random.default_rng(x), 0.12, 8000) for x in people])
        made = {
            "speech": np.int16(2**15 * voices + rng.normal(0, 100, voices.shape)),
            "vectors": rng.normal(size=(12, 8))[people] + rng.normal(0, 0.5, (36, 8)),
            "faces": np.uint8(
                rng.uniform(0, 200, (12, 20, 16, 3))[people] + rng.uniform(0, 50, (36, 20, 16, 3))
            ),
            "features": np.float32(
                rng.normal(size=(12, 1, 3))[people] + rng.normal(size=(36, 20, 3))
            ),
        }
        np.save(path, made[kind])
    values = np.load(path)
    if kind == "vectors":
        return values, people
    return [sameid.Audio(x, 8000) if kind == "speech" else x for x in values], people


def results_of(parts):
    """What the stored things that are no systems give."""
    vectors, statistics = samples("vectors")[0], parts["statistics"]
    results = {
        "clusters": parts["clusters"].predict(vectors),
        "statistics": MAP().fit(statistics, [0, 1]).enroll(statistics, [0, 1]).score(statistics),
        "calibration": parts["calibration"].transform(vectors[:, 0]),
    }
    if "classifiers" in parts:  # from format version 2
        results["classifiers"] = np.hstack([x.predict_proba(vectors) for x in parts["classifiers"]])
    return results


if __name__ == "__main__":
    for name, system in SYSTEMS.items():
        if not any(FOLDER.glob(f"v*-{name}.h5")):
            given, people = samples(name.split("-")[0])
            system.fit(given, people).calibrate(given, people)
            gallery = system.enroll(given[:16], people[:16])
            llrs = np.array([gallery.verify(x, given[-1]).llr for x in range(12)])
            scores = {"scores": gallery.score(given), "llrs": llrs}
            sameid.save(
                {"system": system, "gallery": gallery, **scores}, FOLDER / f"v{VERSION}-{name}.h5"
            )
    if not (path := FOLDER / f"parts-v{VERSION}.h5").exists():
        vectors, people = samples("vectors")
        parts = {
            "clusters": sameid.KMeans(3).fit(vectors),
            "statistics": GMM(2).fit(vectors).transform([vectors[:20], vectors[20:]], squares=True),
            "calibration": sameid.Calibration().fit(vectors[:, 0], people < 6),
            "classifiers": [
                extras.AttributeClassifier(Centering(), last)
                .fit(vectors, people % 3)
                .calibrate(vectors, people % 3)
                for last in (Cosine(), extras.SVM())
            ],
        }
        sameid.save({"parts": parts, "results": results_of(parts)}, path)
