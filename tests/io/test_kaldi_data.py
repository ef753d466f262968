"""Kaldi's data directories as DATA."""

import shutil

import numpy as np
import polars as pl
import pytest
import soundfile
from commands import sameid as command
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sameid
from sameid import SameIdError, SameIdWarning
from sameid.experiment.corpus import open_protocol, training_protocol
from sameid.features.audio import read_audio
from sameid.io.kaldi import binary_array

SMALL = {
    "utt2spk": "a1 ada\na2 ada\nb1 ben\n",
    "segments": "a1 call 0.1 0.45 0\na2 call 0.5 -1 0\nb1 call 0.25 1.2 1\n",
    "wav.scp": "call audio/the call.wav\n",
    "spk2gender": "ada f\nben m\n",
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if text is not None:
            (folder / name).write_bytes(text.encode())
    return folder


def samples(path, **options):
    protocol = training_protocol(path, **options)
    return protocol.files(protocol.table["path"])


@pytest.fixture
def call(tmp_path, rng):
    """Two sides of 1 s, where a recipe in tmp_path would keep them."""
    sound = rng.integers(-9999, 9999, (8000, 2), np.int16)
    soundfile.write(write(tmp_path / "audio", {}) / "the call.wav", sound, 8000)
    return sound / 2**15


@pytest.fixture(scope="module")
def directory(voices, tmp_path_factory):
    """The synthetic voices, each person's six utterances cut from two recordings."""
    folder, lists = tmp_path_factory.mktemp("data"), dict.fromkeys(SMALL, "")
    for number, person in enumerate(sorted(x for x in voices.iterdir() if x.is_dir())):
        files = sorted(person.glob("*.wav"))
        lists["spk2gender"] += f"{person.name} {'fm'[number % 2]}\n"
        for name, part in (f"{person.name}-a", files[:3]), (f"{person.name}-b", files[3:]):
            sounds, rates = zip(*map(soundfile.read, part), strict=True)
            soundfile.write(folder / f"{name}.flac", np.concatenate(sounds), rates[0])
            lists["wav.scp"] += f"{name} {name}.flac\n"
            times = np.cumsum([0, *map(len, sounds)]) / rates[0]
            for turn in range(3):
                lists["segments"] += f"{name}{turn} {name} {times[turn]} {times[turn + 1]}\n"
                lists["utt2spk"] += f"{name}{turn} {person.name}\n"
    return write(folder, lists)


def scores(folder):
    return pl.read_csv(folder / "scores-eval.csv")


def test_a_run_from_the_shell_equals_that_of_the_folder(directory, voices, tmp_path):
    command("run", directory, "--system", "isv", "--by", "gender", "--out", tmp_path / "kaldi")
    sameid.run(voices, tmp_path / "folder", ["isv"])
    sameid.run(tmp_path / "kaldi/protocol.csv", tmp_path / "again", ["isv"])
    ours = scores(tmp_path / "kaldi/isv")
    assert ours["score"].equals(scores(tmp_path / "folder/isv")["score"])
    assert ours.equals(scores(tmp_path / "again/isv"))
    assert set(ours["probe"]) < set((directory / "utt2spk").read_text().split())
    assert ours["same_session"].sum() == ours["target"].sum() / 4


def test_the_real_kaldis_features_and_segments(directory, voices, tmp_path, run_kaldi):
    data = write(tmp_path / "data", {"utt2spk": (directory / "utt2spk").read_text()})
    for path in directory.glob("*.flac"):
        soundfile.write(tmp_path / f"{path.stem}.wav", *soundfile.read(path, dtype="int16"))
    (data / "wav.scp").write_text("".join(f"{x.stem} {x.name}\n" for x in tmp_path.glob("*.wav")))
    shutil.copy(directory / "segments", data)
    rate = soundfile.info(path).samplerate
    run_kaldi(f"""extract-segments scp:data/wav.scp data/segments ark:- |
        compute-mfcc-feats --sample-frequency={rate} --dither=0 ark:- ark:- |
        copy-feats --compress ark:- ark,scp:raw.ark,data/feats.scp""")
    assert training_protocol(data).kind == "speech"
    results = sameid.run(data / "feats.scp", tmp_path / "out", ["gmm"])
    assert results["gmm"]["eval"]["eer"] < 0.2
    assert sameid.load(tmp_path / "out/gmm/model.h5").steps[0].width_ == 13


def test_segments_are_cut_from_their_channel(call, tmp_path):
    crlf = {name: "\ufeff" + text.replace("\n", "\r\n\r\n") for name, text in SMALL.items()}
    for name, files in ("plain", SMALL), ("windows", crlf):
        cuts = samples(write(tmp_path / "data" / name, files))
        wanted = call[800:3600, 0], call[4000:, 0], call[2000:, 1]
        for cut, sound in zip(cuts, wanted, strict=True):
            assert_array_equal(read_audio(cut)[0], sound)
    for part in "#t=1.1,1.2", "#t=0.5,1.6", "#t=0.5,0.4":
        with pytest.raises(SameIdError, match=f"call.wav{part}: .*lasts 1.00 s"):
            sameid.MFCC(channel=0).transform([f"{tmp_path}/audio/the call.wav{part}"])


def test_a_command_is_never_run_and_features_stand_in(tmp_path):
    data = write(tmp_path, SMALL | {"wav.scp": f"\ncall touch {tmp_path}/ran |\n"})
    with pytest.raises(SameIdError, match="wav.scp, line 2: this is a command"):
        samples(data)
    (data / "x.ark").write_bytes(b"x \0B" + binary_array(np.eye(3)))
    write(data, {"feats.scp": "a1 x.ark:2\na2 x.ark:2[1:2]\nb1 /moved/x.ark:2[0:0]\n"})
    with pytest.warns(SameIdWarning, match="feats.scp is used"):
        assert list(map(len, sameid.FeatureFiles().transform(samples(data)))) == [3, 2, 1]
    assert not (tmp_path / "ran").exists()


def test_with_embeddings_utterances_are_keys(data, tmp_path):
    backend, folder = data / "formats" / "kaldi" / "backend", write(tmp_path / "data", {})
    shutil.copy(backend / "train.utt2spk", folder / "utt2spk")
    results = sameid.run(folder, tmp_path / "out", ["cosine"], embeddings=backend / "train.scp")
    assert results["cosine"]["eval"]["eer"] < 0.3


def test_a_root_a_background_and_listed_trials(directory, voices, tmp_path):
    moved = write(tmp_path / "lists", {name: (directory / name).read_text() for name in SMALL})
    with pytest.warns(SameIdWarning, match="taken for different people"):
        protocol = open_protocol(moved, voices, False, root=directory)
        reverse = open_protocol(voices, directory, False)
    for side, group in (protocol, "eval"), (reverse, "train"):
        assert not sameid.MFCC().check(side.files(side.rows(group)["path"]))
    assert protocol.rows("eval")["identity"].n_unique() == 6
    whole = open_protocol(directory, None, False)
    model, probe = (whole.rows("eval", x)[whole.sample_names][0] for x in ("enroll", "probe"))
    write(tmp_path, {"trials": f"{model} {probe} target\n"})
    listed = open_protocol(directory, None, False, trials=tmp_path / "trials").trials
    assert listed.select("model", "probe").rows() == [(model, probe)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"utt2spk": None}, "has no utt2spk"),
        ({"utt2spk": "\n"}, "utt2spk is empty"),
        ({"wav.scp": None}, "neither wav.scp nor feats.scp"),
        ({"utt2spk": "ada a1 a2\n"}, "utt2spk, line 1: expected 'utterance speaker'"),
        ({"utt2spk": "a1 ada\na1 ben\n"}, "utt2spk, lines 1 and 2: 'a1' is listed twice"),
        ({"segments": None}, r"utt2spk, line 1: 'a1' is not in wav.scp \(nor are 2 more"),
        ({"segments": "a1 call 0 1\nb1 call 0 1\n"}, "line 2: 'a2' is not in segments"),
        ({"wav.scp": "other a.wav\n"}, "segments, line 1: the recording 'call' is not in"),
        ({"wav.scp": "call\n"}, "wav.scp, line 1: expected a key and a file"),
        *(
            ({"segments": SMALL["segments"].replace("0.1 0.45 0", x)}, "line 1: expected a start")
            for x in ("0,1 0,45", "2 1", "nan 1", "0 inf", "0 1 A", "0 1 -1")
        ),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, change, message):
    with pytest.raises(SameIdError, match=message):
        samples(write(tmp_path, SMALL | change))


@settings(max_examples=150)
@given(
    st.sampled_from(list(SMALL)), st.integers(0, 60), st.text(" \n\t|:[]#-.019ae\0é", max_size=4)
)
@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
def test_damaged_lists_give_a_protocol_or_an_error(tmp_path_factory, name, place, junk):
    text = SMALL[name][:place] + junk + SMALL[name][place + 2 :]
    folder = write(tmp_path_factory.mktemp("fuzz"), SMALL | {name: text})
    try:
        cuts = samples(folder)
    except SameIdError as error:
        assert str(folder) in str(error)
    else:
        assert len(sameid.MFCC().check(cuts)) == len(cuts)  # there is no audio
