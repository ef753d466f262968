import numpy as np
import polars as pl
import pytest
import synthetic
from commands import sameid as command
from numpy.testing import assert_allclose

import sameid
from sameid import SameIdError, SameIdWarning
from sameid.experiment.trial_list import score_trials


@pytest.fixture
def corpus(tmp_path, rng):
    """A protocol of 80 people, its vectors, and their folder."""
    vectors, people, _ = synthetic.embeddings(rng, [5] * 80)
    vectors, people = vectors[np.argsort(people, kind="stable")], np.sort(people)
    table = pl.DataFrame(
        {
            "path": [f"u{row}" for row in range(400)],
            "identity": [f"p{x}" for x in people],
            "group": np.array(["train", "train", "dev", "eval"])[people % 4],
            "role": ["enroll", "enroll", "probe", "probe", "probe"] * 80,
            "gender": np.array(["f", "M"])[people // 40],
        }
    )
    table.write_csv(tmp_path / "protocol.csv")
    np.savez(tmp_path / "vectors.npz", vectors=vectors, keys=table["path"].to_list())
    return table, vectors, tmp_path


def run(folder, *systems, **options):
    return sameid.run(
        folder / "protocol.csv",
        folder / "out",
        systems,
        **{"embeddings": folder / "vectors.npz"} | options,
    )


def test_the_default_says_what_it_picked(corpus):
    _, vectors, folder = corpus
    results = run(folder)
    assert any(note.startswith("picked ") for note in results["default"]["notes"])
    np.save(folder / "rows.npy", vectors)
    assert run(folder, embeddings=folder / "rows.npy") == results


def test_the_published_cosine_figures_on_ge2e(data, tmp_path):
    (tmp_path / "plain.toml").write_text("[cosine]")
    folder = data / "embeddings" / "ge2e"
    results = sameid.run(
        folder / "protocol.csv",
        tmp_path,
        [str(tmp_path / "plain.toml")],
        embeddings=folder / "embeddings.npz",
    )["plain"]
    found = [results[group][measure] for group in ("dev", "eval") for measure in ("eer", "rank1")]
    assert_allclose(found, [0.0523, 0.882, 0.0427, 0.930], atol=6e-4)


def test_a_split_trains_and_tests_each_value_apart(corpus):
    table, vectors, folder = corpus
    run(folder, "plda", split_by="Gender")
    scores, models = (
        pl.read_csv(folder / "out/plda/scores-eval.csv"),
        sameid.load(folder / "out/plda/model.h5"),
    )
    assert len(scores) == 2 * 10 * 30 and list(models) == ["f", "m"]
    train, enrol, probe = (
        table.with_row_index().filter(gender="f", **x)
        for x in (
            {"group": "train"},
            {"group": "eval", "role": "enroll"},
            {"group": "eval", "role": "probe"},
        )
    )
    alone = sameid.recipe("plda", "embedding").fit(vectors[train["index"]], train["identity"])
    wanted = alone.enroll(vectors[enrol["index"]], enrol["identity"]).score(vectors[probe["index"]])
    assert_allclose(scores.filter(gender="f")["score"], wanted.ravel("F"), rtol=1e-5)
    with pytest.raises(SameIdError, match="no column 'sex'"):
        run(folder, split_by="sex")
    table.filter((pl.col("gender") == "f") | (pl.col("group") != "train")).write_csv(
        folder / "protocol.csv"
    )
    with pytest.raises(SameIdError, match="where gender is 'm', has no train group"):
        run(folder, split_by="gender")


def test_a_missing_or_bad_vector_is_named_with_its_line(corpus):
    table, vectors, folder = corpus
    vectors[3] = np.nan
    np.savez(folder / "vectors.npz", vectors=vectors[:-1], keys=table["path"].to_list()[:-1])
    with pytest.raises(
        SameIdError,
        match="(?s)line 5: 'u3' is all zeros, or holds NaN.*line 401: 'u399' is not a key",
    ):
        run(folder)
    with pytest.warns(SameIdWarning, match="failures to acquire"):
        assert (
            run(folder, "cosine", skip_unreadable=True)["cosine"]["eval"]["failures_to_acquire"]
            == 1
        )


def test_a_trial_list_from_the_shell(corpus):
    table, vectors, folder = corpus
    run(folder, "plda")
    (folder / "spk2utt").write_text("ada u10 u11\n\nbo u15\nunused absent\n")
    (folder / "trials").write_text(
        "bo u12 nontarget\nada u12 target\nada u17 nontarget\nbo u17 target\n"
    )
    options = (
        "--embeddings",
        folder / "vectors.npz",
        "--enroll",
        folder / "spk2utt",
        "--out",
        folder / "scores.csv",
    )
    arguments = "score", folder / "out/plda/model.h5", folder / "trials", *options
    command(*arguments, "--cohort", folder / "protocol.csv", "--norm", "as", "--top", "20")
    gallery = sameid.load(folder / "out/plda/model.h5").enroll(
        vectors[[10, 11, 15]], ["ada", "ada", "bo"]
    )
    wanted = gallery.normalize(vectors[(table["group"] == "train").to_numpy()], "as", top=20).score(
        vectors[[12, 17]]
    )
    written = pl.read_csv(folder / "scores.csv")
    assert_allclose(written["score"], wanted[[1, 0, 0, 1], [0, 0, 1, 1]], rtol=1e-5)
    assert "--force" in command(*arguments, status=2).stderr
    command("eval", folder / "scores.csv")


def test_no_trial_is_ever_dropped(corpus, rng):
    _, vectors, folder = corpus
    pairs = rng.integers(0, 400, (300, 2))
    (folder / "trials").write_text("".join(f"u{a} u{b}\n" for a, b in pairs))
    scores = score_trials(sameid.Cosine(), folder / "trials", [folder / "vectors.npz"])["score"]
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert_allclose(scores, (units[pairs[:, 0]] * units[pairs[:, 1]]).sum(1), atol=1e-6)
    (folder / "trials").write_text("u1 u2\nu1 u3\nu1 u4000\n")
    with pytest.raises(SameIdError, match="trials, line 3: 'u4000' is not a key"):
        score_trials(sameid.Cosine(), folder / "trials", [folder / "vectors.npz"])
    (folder / "utt2spk").write_text("ada u1\n")
    with pytest.raises(
        SameIdError, match="line 1: 'u1' is not a person.*must start with the person"
    ):
        score_trials(
            sameid.Cosine(), folder / "trials", [folder / "vectors.npz"], enroll=folder / "utt2spk"
        )
