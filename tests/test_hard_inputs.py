"""Inputs that trouble users of other toolkits, taken through whole systems and real files.

The tests of each part hold the other cases of the kind.
"""

import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import synthetic
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import MFCC, PLDA, SameIdError, SameIdWarning, UnusableSamples
from sameid.io.embeddings import read_embeddings


@pytest.fixture(scope="module")
def corpus(voices):
    paths = sorted(voices.rglob("*.wav"))[:24]
    return paths, [path.parent.name for path in paths]


@pytest.fixture(scope="module")
def system(corpus):
    return (
        sameid.recipe("thesis-gmm")
        .set_params(mfcc__rate=16000, gmm__n_components=8, gmm__max_iter=3, norm=None)
        .fit(*corpus)
    )


def test_people_with_a_single_vector_take_part_in_training(rng):
    vectors, people, _ = synthetic.embeddings(rng, [1] * 50 + [5] * 50)
    model = PLDA(shrinkage=0, max_iter=20, tol=0).fit(vectors, people)
    assert np.diff(model.history_).min() > -1e-9
    without = PLDA(shrinkage=0, max_iter=20, tol=0).fit(vectors[people >= 50], people[people >= 50])
    lone = vectors[people < 50], people[people < 50]
    assert model.log_likelihood(*lone).sum() > without.log_likelihood(*lone).sum() + 5


@pytest.mark.parametrize("norm", ["model", "simple"])
def test_each_length_normalisation_is_kaldis_and_is_remembered(data, tmp_path, run_kaldi, norm):
    folder = data / "formats" / "kaldi" / "backend"
    stored = read_embeddings(ark := folder / "test_processed.ark")
    keys, vectors = stored.keys[::10], stored.vectors[::10]
    (tmp_path / "trials").write_text("".join(f"{a} {b}\n" for a in keys for b in keys))
    option = f"--simple-length-normalization={str(norm == 'simple').lower()}"
    run_kaldi(f"ivector-plda-scoring {option} '{folder}/plda' 'ark:{ark}' 'ark:{ark}' trials out")
    sameid.save(sameid.load(folder / "plda").set_params(length_norm=norm), tmp_path / "plda.h5")
    scores = sameid.load(tmp_path / "plda.h5").enroll(vectors, keys).score(vectors)
    assert_allclose(scores.ravel(), np.loadtxt(tmp_path / "out", usecols=2), atol=1e-3)


def test_no_files_or_too_few_frames_for_a_ubm(tmp_path, rng):
    system = sameid.recipe("gmm", "features").set_params(gmm__n_components=64)
    for unfitted in system, sameid.recipe("gmm"):
        with pytest.raises(SameIdError, match="found 0 recordings.* at least 1"):
            unfitted.fit([], [])
    np.save(tmp_path / "short.npy", rng.normal(size=(10, 3)))
    with pytest.raises(SameIdError, match="found 10 frames, but 64"):
        system.fit([tmp_path / "short.npy"], ["ada"])


def test_millions_of_trials_take_memory_in_proportion(rng):
    scores = np.r_[rng.normal(2, 1, 20_000), rng.normal(size=3_500_000)]
    labels = np.arange(len(scores)) < 20_000
    tracemalloc.start()
    try:
        eer, peak = sameid.evaluate(scores, labels).eer, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert eer == pytest.approx(0.159, abs=0.005) and peak < 5 * scores.nbytes


def test_files_shorter_than_a_window_are_named(tmp_path, rng):
    paths = [tmp_path / f"{length}.wav" for length in (0, 100, 400)]
    for path in paths:
        soundfile.write(path, rng.normal(0, 0.1, int(path.stem)), 16000)
    (frames,), failures = MFCC(window=0.025).extract(paths)
    assert len(frames) == 1 and np.isfinite(frames).all()
    for position in 0, 1:
        assert str(paths[position]) in failures[position] and "at least 400" in failures[position]


def test_silence_is_never_enrolled_or_scored_and_a_batch_can_skip_it(system, corpus, tmp_path):
    soundfile.write(silent := tmp_path / "silent.wav", np.zeros(48_000), 16000)
    gallery, batch = system.enroll(*corpus), [corpus[0][0], silent]
    for call in lambda: gallery.add(batch, ["new", "new"]), lambda: gallery.score(batch):
        with pytest.raises(UnusableSamples, match=r"silent\.wav: no speech"):
            call()
    assert "new" not in gallery
    frames, failures = system.steps[0].extract(batch)
    assert len(frames) == 1 and list(failures) == [1]


def test_a_saved_model_resamples_files_of_other_rates(system, corpus, tmp_path):
    sameid.save(system.enroll(*corpus), tmp_path / "gallery.h5")
    gallery, (sound, own) = sameid.load(tmp_path / "gallery.h5"), soundfile.read(corpus[0][0])
    for rate in 8000, 44100:
        soundfile.write(tmp_path / f"{rate}.wav", soxr.resample(sound, own, rate), rate, "FLOAT")
    assert_allclose(gallery.score([tmp_path / "44100.wav"]), gallery.score(corpus[0][:1]), atol=0.1)
    with pytest.warns(SameIdWarning, match=r"8000\.wav .* 8000 Hz to the model's 16000 Hz"):
        assert np.isfinite(gallery.score([tmp_path / "8000.wav"])).all()


def test_extracting_training_and_scoring_twice_gives_the_same_bits(corpus):
    first, second = (
        sameid.recipe("isv").fit(*corpus).enroll(*corpus).score(corpus[0]) for _ in range(2)
    )
    assert_array_equal(first, second)
