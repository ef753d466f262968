"""Features from HTK, Kaldi, NumPy and Bob, in place of audio."""

import shutil
import struct

import h5py
import numpy as np
import pytest
import synthetic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import MFCC, FeatureFiles, SameIdError, SameIdWarning, UnusableSamples
from sameid.experiment.corpus import training_protocol
from sameid.io.kaldi import binary_array, read_ark

FRAMES = np.arange(24, dtype=np.float32).reshape(8, 3) / 4


def htk(frames, order=">", kind=9):
    header = struct.pack(f"{order}iihH", len(frames), 100_000, 4 * frames.shape[1], kind)
    return header + frames.astype(f"{order}f4").tobytes()


def compressed_htk(frames):
    """By the HTK Book's formulas, with a checksum's two bytes."""
    high, low = frames.max(0), frames.min(0)
    scales, offsets = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
    header = struct.pack(">iihH", len(frames) + 4, 100_000, 2 * frames.shape[1], 0x1406)
    codes = np.round(frames * scales - offsets).astype(">i2")
    return header + np.array([scales, offsets], ">f4").tobytes() + codes.tobytes() + b"\0\0"


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


FORMS = {
    "a.htk": lambda x: x.write_bytes(htk(FRAMES)),
    "little.mfc": lambda x: x.write_bytes(htk(FRAMES, "<")),
    "compressed.plp": lambda x: x.write_bytes(compressed_htk(FRAMES)),
    "a.npy": lambda x: np.save(x, FRAMES),
    "half.npy": lambda x: np.save(x, np.asfortranarray(FRAMES, ">f2")),
    "a.npz": lambda x: np.savez_compressed(x, FRAMES),
    "a.hdf5": lambda x: hdf5(x, array=FRAMES),
    "old.h5": lambda x: hdf5(x, arrayset=FRAMES[None]),
    "a.mat": lambda x: x.write_bytes(b"\0B" + binary_array(FRAMES)),
    "a.ark": lambda x: x.write_bytes(b"key \0B" + binary_array(FRAMES)),
    "a.txt": lambda x: x.write_text(
        "key  [\n" + "\n".join(" ".join(map(str, row)) for row in FRAMES) + " ]\n"
    ),
}


def read(sample, **settings):
    return FeatureFiles(**settings).transform([sample])[0]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_recognised_and_gives_the_same(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert_allclose(read(tmp_path / name), FRAMES, atol=1e-4)
    (tmp_path / "list.csv").write_text(f"path,identity\n{name},ada\n")
    assert training_protocol(tmp_path / "list.csv").kind == "features"


def test_htks_own_files_read_as_kaldi_reads_them(data, tmp_path, run_kaldi):
    paths = sorted((data / "formats" / "htk").glob("*_htk.*"))
    (tmp_path / "htk.scp").write_text("".join(f"{x.name} {x}\n" for x in paths))
    run_kaldi("copy-feats --htk-in scp:htk.scp ark:all.ark")
    kaldis = dict(read_ark(tmp_path / "all.ark"))
    assert len(kaldis) == 4
    for path in paths:
        assert_array_equal(read(path), kaldis[path.name])
        assert_array_equal(read(f"{tmp_path}/htk.scp:{path.name}"), kaldis[path.name])


@pytest.mark.parametrize("form", ["float", "text", "cm"])
def test_an_entry_by_key_or_offset(data, form):
    ark = data / "formats" / "kaldi" / "matrices" / f"{form}.ark"
    key, wanted = list(read_ark(ark))[1]
    entry = FeatureFiles.entries(ark.with_suffix(".scp"))[key]
    assert entry == FeatureFiles.entries(ark)[key]
    for sample in entry, f"{ark}:{key}", f"{ark.with_suffix('.scp')}:{key}":
        assert_array_equal(read(sample), wanted)
    assert_array_equal(read(f"{entry}[2:9,3:5]"), wanted[2:10, 3:6])
    for sample, message in (ark, "2 matrices; name one"), (f"{ark}:{key}x", "did you mean"):
        with pytest.raises(SameIdError, match=message):
            read(sample)


@pytest.mark.parametrize("normalize", [None, "mean", "mean-variance"])
def test_derivatives_and_normalisation_are_mfccs(rng, normalize):
    sound = [sameid.Audio(synthetic.voice(rng), 16000)]
    (static,) = MFCC(derivatives=0, detector=None, normalize=None).transform(sound)
    (wanted,), before = MFCC(detector=None, normalize=normalize).transform(sound), static.copy()
    assert_allclose(read(static, derivatives=2, normalize=normalize), wanted, atol=1e-4)
    read(static, normalize=normalize)
    assert_array_equal(static, before)


def test_each_bad_file_is_named_with_its_fault(tmp_path, voices):
    faults = {
        "turned.npy": (FRAMES.T, "8 features a frame, and the model 3"),
        "nan.npy": (np.where(FRAMES == 1, np.nan, FRAMES), "row 1 holds nan"),
        "vector.npy": (FRAMES[0], "--embeddings"),
        "empty.npy": (FRAMES[:0], "no frames"),
        "objects.npy": (np.array([{}]), "pickled"),
        "cut.htk": (htk(FRAMES)[:-5], "cut short"),
        "wave.htk": (htk(FRAMES, kind=0), "a waveform"),
        "a.wav": (next(voices.rglob("*.wav")).read_bytes(), "not audio or images"),
    }
    for name, (content, _) in faults.items():
        path = tmp_path / name
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    faults["absent.npy"] = None, "no such file"
    with pytest.raises(UnusableSamples) as refusal:
        FeatureFiles().fit(FRAMES).transform([tmp_path / name for name in faults])
    for reason, name in zip(refusal.value.failures.values(), faults, strict=True):
        assert name in reason and faults[name][1] in reason


@settings(max_examples=300)
@given(st.sampled_from(list(FORMS)), st.integers(0, 140), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_gives_frames_or_an_error(tmp_path_factory, name, place, junk, cut):
    FORMS[name](path := tmp_path_factory.mktemp("fuzz") / name)
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + junk + (b"" if cut else whole[place + len(junk) :]))
    frames, failures = FeatureFiles().extract([path])
    assert name in failures[0] if failures else np.isfinite(frames[0]).all()


def test_a_folder_of_features_runs_as_its_audio_does(voices, tmp_path):
    paths, front_end = sorted(voices.rglob("*.wav")), sameid.recipe("gmm").steps[0]
    for number, (path, frames) in enumerate(zip(paths, front_end.transform(paths), strict=True)):
        (target := tmp_path / "features" / path.relative_to(voices)).parent.mkdir(0o700, True, True)
        if number % 2:
            np.save(target.with_suffix(".npy"), frames.astype(float))
        else:
            target.with_suffix(".htk").write_bytes(htk(frames))
    sameid.run(tmp_path / "features", tmp_path / "f", ["gmm", "default"])
    sameid.run(voices, tmp_path / "a", ["gmm"])
    ours, wanted = (
        np.genfromtxt(tmp_path / x / "gmm/scores-eval.csv", delimiter=",", names=True)["score"]
        for x in "fa"
    )
    assert_allclose(ours, wanted, atol=1e-2)
    files = sorted(tmp_path.glob("features/*/*"))
    gallery = sameid.load(tmp_path / "f/default/model.h5").enroll(files[::6], range(12))
    assert_allclose(gallery.score(files), gallery.score(front_end.transform(paths)), atol=1e-3)


def test_features_beside_audio_are_passed_over_but_a_list_may_not_mix_them(tmp_path):
    (tmp_path / "ada").mkdir()
    for name in "1.wav", "1.npy":
        (tmp_path / "ada" / name).touch()
    assert training_protocol(tmp_path).table["path"].to_list() == ["ada/1.wav"]
    (tmp_path / "list.csv").write_text("path,identity\nada/1.wav,ada\nada/1.npy,ada\n")
    with pytest.raises(SameIdError, match=r"mixes features \(ada/1.npy\)"):
        _ = training_protocol(tmp_path / "list.csv").kind


def test_recipes_take_their_front_end_from_the_kind(tmp_path):
    for name in sameid.experiment.recipes.recipe_names("speech"):
        ours, speech = (sameid.recipe(name, kind).named_steps for kind in ("features", "speech"))
        assert list(ours) == ["featurefiles", *list(speech)[1:]]
    own = tmp_path / "own.toml"
    own.write_text('extends = "isv"\n[featurefiles]\nderivatives = 2\n[mfcc]\nrate = 8000\n')
    with pytest.warns(SameIdWarning, match=r"\[mfcc\] is not used"):
        assert sameid.recipe(own, "features").steps[0].derivatives == 2


def test_a_recipe_keeps_another_toolkits_ubm(data, rng, tmp_path):
    ubm = sameid.load(shutil.copy(data / "formats/kaldi/ubm/final.dubm", tmp_path))
    frames = [synthetic.draw(rng, synthetic.parameters(ubm), 200) for _ in range(12)]
    (own := tmp_path / "own.toml").write_text('extends = "blend"\n[gmm]\nfrom = "final.dubm"\n')
    system = sameid.recipe(own, "features").fit(frames, [0, 1, 2] * 4)
    assert_array_equal(system.transform(frames).ubm.means_, ubm.means_)
    own.write_text('extends = "isv"\n[isv]\nfrom = "final.dubm"\n')
    with pytest.raises(SameIdError, match=r"own.toml: \[isv\] cannot come from final.dubm"):
        sameid.recipe(own, "features")
