"""Other toolkits' back ends, read and written."""

import shutil

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.linalg
import synthetic
from commands import sameid as command
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sameid
from sameid import (
    LDA,
    PLDA,
    WCCN,
    Centering,
    LengthNorm,
    SameIdError,
    SameIdWarning,
    System,
    Whitening,
    reference,
)
from sameid.io import kaldi
from sameid.io.embeddings import read_embeddings


@pytest.fixture
def backend(data):
    return data / "formats" / "kaldi" / "backend"


def scores_in(path):
    return np.loadtxt(path, usecols=2)


def unit(vectors, length=1):
    return length * vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def diagonal_scores(mean, transform, psi, vectors, finish=lambda x: x):
    """The first three vectors against the next four, by the dense Gaussian."""
    u = finish((vectors - mean) @ transform.T)
    return [
        [reference.plda.score(np.diag(psi), np.eye(len(psi)), x[None], y[None]) for y in u[3:7]]
        for x in u[:3]
    ]


@pytest.mark.parametrize(
    ("option", "stored"), [([], "scores"), (["--length-norm", "none"], "scores_no_length_norm")]
)
def test_kaldis_whole_recipe_from_the_shell(backend, tmp_path, option, stored):
    vectors = "--embeddings", backend / "enroll.scp", "--embeddings", backend / "test.ark"
    command(
        "score",
        backend,
        backend / "trials",
        *vectors,
        "--enroll",
        backend / "enroll.spk2utt",
        *option,
        "--out",
        tmp_path / "s",
    )
    assert_allclose(scores_in(tmp_path / "s"), scores_in(backend / stored), atol=2e-4, rtol=1e-5)


def test_text_and_binary_files_agree(backend):
    for binary, text in ("mean_binary.vec", "mean.vec"), ("transform.mat", "transform_text.mat"):
        assert_allclose(sameid.load(backend / binary), sameid.load(backend / text), atol=1e-5)
    binary, text = sameid.load(backend / "plda"), sameid.load(backend / "plda_text")
    assert_allclose(binary.between_, text.between_, atol=1e-5)
    assert binary.length_norm == "model"


def test_the_mobio_score(data):
    folder = data / "embeddings" / "mobio_ivectors"
    vectors, mean = (
        unit(np.load(folder / "feats-mobio.npy")[0], 10),
        sameid.load(folder / "kaldi_mean.vec"),
    )
    model, probe = (
        unit(unit(vectors.mean(0), 10) - mean, 10),
        unit(np.loadtxt(folder / "test-mobio.ivector") - mean, 10),
    )
    score = sameid.load(folder / "kaldi_plda").enroll([model], ["a"]).score([probe])[0, 0]
    assert score == pytest.approx(-23.9922, abs=2e-4)


def test_the_vbx_model_on_a_meeting(data):
    folder = data / "embeddings" / "ami_xvectors"
    system, embeddings = sameid.load(folder), read_embeddings(folder / "ES2005a.ark")
    keys, people = np.loadtxt(folder / "ES2005a.utt2spk", str).T
    times = {
        key: (float(start), float(end))
        for key, _, start, end in np.loadtxt(folder / "ES2005a.seg", str)
    }
    starts, ends = np.array([times[key] for key in keys]).T
    vectors, _ = embeddings.find(pl.Series(keys), pl.Series(keys), "")
    scores, apart = system.enroll(vectors, keys).score(vectors), starts[:, None] >= ends
    assert sameid.evaluate(scores[apart], (people[:, None] == people)[apart]).eer == pytest.approx(
        0.0915, abs=2e-4
    )
    for name in "plda.npz", "wespeaker_plda.h5":
        assert_allclose(
            sameid.load(data / "formats/plda_layouts" / name).within_,
            system.steps[-1].within_,
            atol=1e-9,
        )


CHAINS = {
    "bare": lambda: [PLDA(4)],
    "linear": lambda: [Centering(), LDA(5), PLDA()],
    "usual": lambda: [Centering(), LengthNorm(), PLDA()],
    "lda": lambda: [LDA(6), LengthNorm(3), PLDA()],
    "thesis": lambda: [Whitening(), LengthNorm(), WCCN(), PLDA(4, 4)],
    "twice": lambda: [Centering(), LengthNorm(), LDA(6), LengthNorm(), PLDA()],
    "model": lambda: [LDA(6), LengthNorm(), PLDA(length_norm="model")],
    "simple": lambda: [Centering(), LengthNorm(), PLDA(length_norm="simple")],
}


def trained(chain):
    vectors, people, _ = synthetic.embeddings(np.random.default_rng(0), [6] * 80)
    system = System(*CHAINS[chain]()).fit(vectors, people)
    return system, vectors, system.enroll(vectors[:3], range(3)).score(vectors[3:7])


@pytest.mark.parametrize("chain", [x for x in CHAINS if x != "twice"])
def test_the_real_kaldi_scores_an_export_alike(chain, tmp_path, run_kaldi):
    system, vectors, _ = trained(chain)
    use = sameid.export(system, tmp_path, "kaldi").use
    (tmp_path / "raw").write_bytes(
        b"".join(
            b"v%d \0B" % i + kaldi.binary_array(x) for i, x in enumerate(np.float32(vectors[:7]))
        )
    )
    (tmp_path / "spk2utt").write_text("a v0 v1\nb v2\n")
    (tmp_path / "trials").write_text("".join(f"{x} v{j}\n" for x in "ab" for j in range(3, 7)))
    prepare = (
        "ivector-subtract-global-mean mean.vec ark:raw ark:- | transform-vec transform.mat ark:-"
        " ark:- | ivector-normalize-length ark:- ark:x"
    )
    scoring = use[use.index("ivector-plda-scoring") : -1]
    script = f"""{prepare if "mean.vec" in use else "cp raw x"}
        ivector-mean ark:spk2utt ark:x ark:means ark,t:counts
        {scoring} --num-utts=ark:counts plda ark:means ark:x trials scores"""
    run_kaldi(script)
    wanted = system.enroll(vectors[:3], ["a", "a", "b"]).score(vectors[3:7])
    assert_allclose(scores_in(tmp_path / "scores"), wanted.ravel(), atol=1e-3)


@pytest.mark.parametrize("chain", ["usual", "lda", "thesis", "twice"])
def test_pyannote_and_vbx_layouts(chain, tmp_path):
    system, vectors, wanted = trained(chain)
    sameid.export(system, tmp_path / "p", "pyannote")
    with (
        np.load(tmp_path / "p/xvec_transform.npz") as maps,
        np.load(tmp_path / "p/plda.npz") as plda,
    ):
        width, size = maps["lda"].shape
        projected = unit(
            unit(vectors - maps["mean1"], width**0.5) @ maps["lda"] - maps["mean2"], size**0.5
        )
        # pyannote rebuilds both covariances and diagonalises them again
        transform = plda["tr"]
        psi, axes = scipy.linalg.eigh(
            np.linalg.inv(transform.T / plda["psi"] @ transform),
            np.linalg.inv(transform.T @ transform),
        )
        assert_allclose(diagonal_scores(plda["mu"], axes.T, psi, projected), wanted, atol=1e-3)
        ours = (system.transform(vectors) - system.steps[-1].mean_) @ system.steps[-1].transform_.T
        assert_allclose(
            np.abs((projected - plda["mu"]) @ axes[:, ::-1])[:, :3], np.abs(ours)[:, :3], atol=1e-4
        )

    sameid.export(system, tmp_path / "v", "vbx")
    with h5py.File(tmp_path / "v/transform.h5") as maps:
        projected = unit(unit(vectors - maps["mean1"][()]) @ maps["lda"][()] - maps["mean2"][()])
    plda = sameid.load(tmp_path / "v/plda")
    assert_allclose(
        diagonal_scores(plda.mean_, plda.transform_, plda.psi_, projected), wanted, atol=1e-3
    )


@pytest.mark.parametrize("chain", ["bare", "linear", "simple"])
def test_wespeakers_layout(chain, tmp_path):
    system, vectors, wanted = trained(chain)
    sameid.export(system, tmp_path, "wespeaker")
    with h5py.File(tmp_path / "plda.h5") as file:
        mean, transform, psi, offset, scales = (
            file[x][()] for x in ("mu", "transform", "psi", "offset", "normalize_length")
        )
    finish = (lambda x: unit(x, 12**0.5)) if scales else (lambda x: x)
    given = finish(vectors - np.load(tmp_path / "mean_vec.npy")) if scales else vectors
    assert_allclose(offset, -transform @ mean)
    assert_allclose(diagonal_scores(mean, transform, psi, given, finish), wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("chain", "to"),
    [("model", "kaldi"), ("simple", "wespeaker"), ("twice", "vbx"), ("twice", "pyannote")],
)
def test_an_export_converts_back(chain, to, tmp_path):
    system, vectors, wanted = trained(chain)
    sameid.save(system, tmp_path / "model.h5")
    assert (
        "Wrote" in command("convert", tmp_path / "model.h5", tmp_path / "theirs", "--to", to).stdout
    )
    sameid.save(sameid.load(tmp_path / "theirs"), tmp_path / "back.h5")
    assert_allclose(
        sameid.load(tmp_path / "back.h5").enroll(vectors[:3], range(3)).score(vectors[3:7]),
        wanted,
        atol=1e-3,
    )
    with pytest.raises(SameIdError, match="exists"):
        sameid.export(system, tmp_path / "theirs", to)


@pytest.mark.parametrize(
    ("chain", "to", "reason"),
    [
        ("twice", "kaldi", "twice"),
        ("usual", "wespeaker", "simple"),
        ("linear", "vbx", "LengthNorm"),
        ("model", "pyannote", "inside its PLDA"),
    ],
)
def test_what_cannot_be_expressed_is_refused(chain, to, reason, tmp_path):
    with pytest.raises(SameIdError, match=f"for {to}: .*{reason}"):
        sameid.export(trained(chain)[0], tmp_path / "out", to)
    with pytest.raises(SameIdError, match="not Cosine"):
        sameid.export(sameid.Cosine(), tmp_path / "out", to)
    assert not list(tmp_path.iterdir())


def test_a_cohort_is_left_out_aloud(rng, tmp_path):
    system = System(PLDA(), norm=sameid.ScoreNorm("s")).fit(
        *synthetic.embeddings(rng, [6] * 80)[:2]
    )
    with pytest.warns(SameIdWarning, match="no place for a cohort"):
        assert sameid.export(system, tmp_path / "plda", "kaldi").files == [tmp_path / "plda"]


@pytest.mark.parametrize("name", ["cm", "cm2", "cm3"])
def test_compressed_matrices(data, name):
    folder = data / "formats/kaldi/matrices"
    wanted = dict(kaldi.read_ark(folder / f"{name}_decoded.ark"))
    for entries in kaldi.read_ark(folder / f"{name}.ark"), kaldi.read_scp(folder / f"{name}.scp"):
        found = dict(entries)
        assert found.keys() == wanted.keys() and len(found) == 2
        assert_allclose(list(found.values()), list(wanted.values()), atol=1e-4)


def test_text_matrices_and_ranges(data, tmp_path):
    folder = data / "formats/kaldi/matrices"
    text, binary = (
        np.array([x for _, x in kaldi.read_ark(folder / name)])
        for name in ("text.ark", "float.ark")
    )
    assert_allclose(text, binary, atol=1e-4)
    key, entry = (folder / "float.scp").read_text().split()[:2]
    (tmp_path / "part.scp").write_text(f"{key} {folder / entry}[2:9,3:5]\n")
    assert_allclose(dict(kaldi.read_scp(tmp_path / "part.scp"))[key], binary[0, 2:10, 3:6])


def test_a_command_in_an_scp_is_never_run(tmp_path):
    (tmp_path / "x.scp").write_text(f"\nkey touch {tmp_path / 'ran'} |\n")
    with pytest.raises(SameIdError, match="line 2: this is a command"):
        read_embeddings(tmp_path / "x.scp")
    assert not (tmp_path / "ran").exists()


SAMPLES = [
    "backend/plda",
    "backend/plda_text",
    "backend/transform.mat",
    "backend/enroll_mean.ark",
    "backend/enroll_text.ark",
    "matrices/cm.ark",
    "matrices/cm2.ark",
    "matrices/float.scp",
]
PIECES = st.sampled_from(
    [b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\0", b"nan", b"[", b"]", b"\n", b"1e999"]
) | st.binary(max_size=4)


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 60) | st.integers(0, 5000), PIECES), max_size=3),
    st.none() | st.integers(0, 4000),
)
def test_a_damaged_file_gives_values_or_an_error(data, tmp_path_factory, name, damage, length):
    source = data / "formats/kaldi" / name
    content, path = bytearray(source.read_bytes()), tmp_path_factory.mktemp("fuzz") / source.name
    shutil.copy(source.parents[1] / "matrices/float.ark", path.parent)
    for place, piece in damage:
        content[place : place + len(piece)] = piece
    path.write_bytes(content[:length])
    try:
        if path.suffix in (".ark", ".scp"):
            entries = list((kaldi.read_ark if path.suffix == ".ark" else kaldi.read_scp)(path))
            assert sum(values.size for _, values in entries) <= source.stat().st_size * 100
        else:
            assert isinstance(sameid.load(path), PLDA | np.ndarray)
    except SameIdError as error:
        assert path.name in str(error)
