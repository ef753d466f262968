import shutil
import struct

import numpy as np
import pytest
import soundfile
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sameid import MFCC, Audio, SameIdError, UnusableSamples
from sameid.features.audio import read_audio

FORMATS = ["WAV", "AIFF", "AU", "W64", "RF64", "CAF", "NIST", "FLAC", "OGG", "MP3"]


@pytest.fixture
def signal(rng):
    return synthetic.voice(rng, 4)


def written(folder, signal, kind="WAV", subtype=None):
    path = folder / f"{kind}.wav"  # the content decides, not the name
    soundfile.write(path, signal, 16000, subtype, format=kind)
    return path


@pytest.mark.parametrize("kind", FORMATS)
def test_whole_files_are_read_and_cut_ones_refused(tmp_path, signal, kind):
    path = written(tmp_path, signal, kind)
    samples, rate = read_audio(path)
    assert rate == 16000 and np.corrcoef(samples, signal)[0, 1] > 0.99
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SameIdError, match=f"{kind}.wav: .*(truncated|damaged)"):
        MFCC().transform([path])


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_wav_is_not_truncated(tmp_path, signal, length):
    path = written(tmp_path, signal)
    whole, content = read_audio(path)[0], bytearray(path.read_bytes())
    struct.pack_into("<I", content, 4, min(length + 36, 0xFFFFFFFF))
    struct.pack_into("<I", content, 40, length)
    path.write_bytes(content)
    assert_array_equal(read_audio(path)[0], whole)


def test_a_tag_after_an_ogg_stream_is_not_truncation(tmp_path, signal):
    path = written(tmp_path, signal, "OGG")
    path.write_bytes(path.read_bytes() + b"TAG" + bytes(125))
    assert len(read_audio(path)[0]) == len(signal)


@pytest.mark.parametrize("kind", ["int16", "int32", "uint8", "float64"])
def test_samples_are_scaled_by_their_type(signal, kind):
    half = 1 if kind == "float64" else 2 ** (8 * np.dtype(kind).itemsize - 1)
    samples = (signal.astype(float) * half + half * (kind == "uint8")).astype(kind)
    assert_allclose(
        read_audio(Audio(samples, 16000))[0], signal, atol=0.008 if kind == "uint8" else 4e-5
    )


def test_channels_with_one_sound_are_mixed(rng, signal):
    def mixed(*channels):
        return read_audio(Audio(np.column_stack(channels), 16000))[0]

    hiss = rng.normal(0, 1e-5, len(signal))
    assert_allclose(mixed(signal, signal / 2, signal), signal * 2.5 / 3, atol=1e-6)
    assert_allclose(mixed(signal, -signal), signal, atol=1e-6)
    assert_allclose(mixed(hiss, signal), signal, atol=1e-6)
    noise = rng.normal(0, 0.1, len(signal))
    assert_allclose(mixed(noise, np.roll(noise, 40)), (noise + np.roll(noise, 40)) / 2, atol=1e-6)


def test_a_two_sided_call_needs_a_channel(data):
    first, second = (
        soundfile.read(x)[0][:48_000] for x in sorted(data.glob("speech/librispeech/train/*"))[:2]
    )
    call = Audio(np.column_stack([first + 0.05 * second, second]), 16000)
    with pytest.raises(SameIdError, match="different sound.*channel=0"):
        MFCC().transform([call])
    assert_array_equal(MFCC(channel=1).transform([call]), MFCC().transform([Audio(second, 16000)]))
    with pytest.raises(SameIdError, match="no channel 2"):
        MFCC(channel=2).transform([call])


def test_sphere_behind_a_wav_name(data, tmp_path):
    folder = data / "formats" / "sphere"
    plain = shutil.copy(folder / "plain_1pcbe.sph", tmp_path / "plain.wav")
    assert_array_equal(read_audio(plain)[0], read_audio(folder / "123_1pcle.wav")[0])
    packed = shutil.copy(folder / "123_1pcle_shn.sph", tmp_path / "packed.wav")
    with pytest.raises(SameIdError, match=r"packed\.wav: .*shorten"):
        MFCC().transform([packed])


def test_every_failure_of_a_batch_is_listed(tmp_path, signal):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")
    good, broken = written(tmp_path, signal), signal.copy()
    broken[777] = np.nan
    items = [good, tmp_path / "absent.wav", tmp_path / "empty.wav", tmp_path / "text.wav", tmp_path]
    items += [Audio(broken, 16000), signal, Audio(signal, 16), Audio(signal[None], 16000), good]
    with pytest.raises(
        UnusableSamples, match="(?s)absent.wav.*sample 5: sample 777 is NaN"
    ) as caught:
        MFCC().transform(items)
    usable, failures = MFCC().extract(items)
    assert len(usable) == 2 and list(failures) == list(range(1, 9))
    assert failures == caught.value.failures


@given(
    st.sampled_from(["WAV", "AIFF", "NIST", "FLAC"]),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 255)), max_size=4),
)
def test_a_damaged_header_gives_features_or_an_error(tmp_path_factory, kind, damage):
    path = written(
        tmp_path_factory.mktemp("fuzz"), synthetic.voice(np.random.default_rng(0), 0.3), kind
    )
    content = bytearray(path.read_bytes())
    for place, value in damage:
        content[place] = value
    path.write_bytes(content)
    usable, failures = MFCC().extract([path])
    assert str(path) in failures[0] if failures else np.isfinite(usable[0]).all()
