import numpy as np
import pytest
import soxr
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

from sameid import MFCC, Audio, SameIdError, SameIdWarning, reference
from sameid.core import native
from sameid.features.denoising import wiener_filter

RAW = {"detector": None, "normalize": None}


def features(samples, rate=16000, **settings):
    return MFCC(**settings).transform([Audio(samples, rate)])[0]


@pytest.mark.kernels
@given(
    st.sampled_from([8000, 11025, 16000, 44100]),
    st.floats(0.02, 0.04),
    st.integers(1800, 9000),
    st.integers(5, 23),
)
def test_equals_the_reference(rate, window, length, cepstra):
    signal = synthetic.voice(np.random.default_rng(length), length / rate, rate)
    found = features(signal, rate, window=window, n_cepstra=cepstra, **RAW)
    assert found.dtype == np.float32
    assert_allclose(found, reference.speech.mfcc(signal, rate, cepstra, window=window), atol=3e-3)


@pytest.mark.kernels
def test_a_long_recording_has_no_seams(rng):
    signal = synthetic.voice(rng, 45, 8000)
    assert_allclose(features(signal, 8000, **RAW), reference.speech.mfcc(signal, 8000), atol=3e-3)


@pytest.mark.parametrize("gain", [1e-2, 32768])
def test_gain_is_removed_by_default(rng, gain):
    signal = synthetic.voice(rng)
    assert_allclose(features(signal * gain), features(signal), atol=2e-3)


def test_normalisation_of_each_recording(rng):
    signal = synthetic.voice(rng)
    plain = features(signal, normalize=None)
    assert_allclose(features(signal, normalize="mean"), plain - plain.mean(0), atol=1e-4)
    assert_allclose(
        features(signal, normalize="mean-variance"),
        (plain - plain.mean(0)) / plain.std(0),
        atol=1e-4,
    )


@pytest.mark.parametrize("detector", ["energy", "two-gaussian", "modulation"])
def test_detectors_drop_room_tone(rng, detector):
    speech, room = synthetic.voice(rng, 2), rng.normal(0, 3e-4, 48_000).astype(np.float32)
    assert 70 < len(features(np.r_[room, speech, room], detector=detector)) < 115


def test_the_default_detector_copes_with_digital_silence_and_sparse_speech(rng):
    speech, room = synthetic.voice(rng, 2), rng.normal(0, 3e-4, 16000 * 90).astype(np.float32)
    for signal in np.r_[np.zeros(64_000), speech, room[:32_000]], np.r_[room, speech]:
        assert 70 < len(features(signal)) < 115


def test_modulation_rejects_a_loud_steady_tone_that_energy_keeps(rng):
    tone = 0.1 * np.sin(np.arange(96_000) * 0.5)
    signal = np.r_[synthetic.voice(rng, 2), tone]
    assert len(features(signal, detector="two-gaussian")) > 650
    assert 70 < len(features(signal, detector="modulation")) < 160


@pytest.mark.kernels
def test_two_gaussians_cross_where_scikit_learns_do(rng):
    energies = np.r_[rng.normal(-10, 0.7, 300), rng.normal(-3, 2, 500)].astype(np.float32)
    theirs = GaussianMixture(2, tol=1e-8, random_state=0).fit(energies[:, None].astype(float))
    grid = np.linspace(-10, -3, 2000)[:, None]
    crossing = grid[np.abs(theirs.predict_proba(grid)[:, 0] - 0.5).argmin(), 0]
    assert native.two_gaussian_threshold(energies) == pytest.approx(crossing, abs=0.05)


def test_the_wiener_filter_lowers_noise_and_keeps_clean_speech(rng):
    clean = synthetic.voice(rng, 3)
    noisy = clean + rng.normal(0, 0.02, len(clean)).astype(np.float32)
    assert np.std(wiener_filter(noisy, 16000) - clean) < 0.6 * np.std(noisy - clean)
    assert np.std(wiener_filter(clean, 16000) - clean) < 0.02 * np.std(clean)
    assert np.isfinite(features(clean[:400], denoise=True)).all()


def test_audio_shorter_than_a_window(rng):
    noise = rng.normal(0, 0.1, 400)
    for length in 0, 100:
        with pytest.raises(
            SameIdError, match=f"sample 0: too short: {length} samples.* at least 400"
        ):
            features(noise[:length], window=0.025)
    for settings in {}, {"normalize": "mean-variance", "detector": "two-gaussian"}:
        frames = features(noise, window=0.025, **settings)
        assert frames.shape == (1, 60) and np.isfinite(frames).all()


def test_no_speech(rng):
    for signal in np.zeros(48_000), np.full(48_000, 0.2), rng.normal(0, 1e-4, 48_000):
        with pytest.raises(SameIdError, match="no speech"):
            features(signal)


def test_the_fitted_rate_is_kept(rng):
    signal = synthetic.voice(rng)
    at = {rate: Audio(soxr.resample(signal, 16000, rate), rate) for rate in (8000, 16000, 44100)}
    fitted = MFCC(**RAW).fit([at[8000], at[16000], at[16000], at[44100]])
    assert fitted.rate_ == 16000 == MFCC(max_rate=16000).fit([at[44100]]).rate_
    same, resampled = fitted.transform([at[16000], at[44100]])
    assert np.abs(same - resampled).mean() < 0.1
    with pytest.warns(SameIdWarning, match="from 8000 Hz to the model's 16000 Hz.*above 4000 Hz"):
        fitted.transform([at[8000]])
    with pytest.warns(SameIdWarning, match="different rates"):
        MFCC().transform(at.values())


def test_twice_the_same(rng):
    signal = synthetic.voice(rng)
    assert_array_equal(features(signal), features(signal.copy()))


@pytest.mark.parametrize(
    "settings",
    [
        {"rate": 16},
        {"n_cepstra": 30},
        {"window": 25},
        {"detector": "webrtc"},
        {"normalize": True},
        {"n_filters": 300},
    ],
)
def test_bad_settings(rng, settings):
    with pytest.raises(SameIdError, match="|".join([*settings, "n_filters"])):
        features(synthetic.voice(rng), **settings)
