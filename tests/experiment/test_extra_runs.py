import json

import commands
import numpy as np
import polars as pl
import pytest

import sameid
from sameid import SameIdError


@pytest.fixture
def listed(rng, tmp_path):
    """120 people of three kinds, as a list without groups, and their vectors."""
    people = np.arange(480) // 4
    kinds = np.array(["north", "south", "=east"])[people % 3]
    vectors = 4 * np.eye(3, 8)[people % 3] + rng.normal(size=(120, 8))[people]
    keys = [f"u{i}" for i in range(480)]
    np.savez(tmp_path / "vectors.npz", keys=keys, vectors=vectors + rng.normal(0, 0.5, (480, 8)))
    return pl.DataFrame({"path": keys, "identity": people, "accent": kinds, "age": 20 + people % 2})


def predict(table, folder, *systems, **options):
    table.write_csv(folder / "list.csv")
    options = {"predict": "accent", "embeddings": folder / "vectors.npz"} | options
    return sameid.run(folder / "list.csv", folder / "out", systems, **options)


def test_a_column_is_predicted_for_people_kept_apart(listed, tmp_path):
    results = predict(listed, tmp_path, "svm", "cosine", by=["age"])
    assert list(results) == ["svm", "cosine", "fusion"]
    split = pl.read_csv(tmp_path / "out/protocol.csv")
    assert split.n_unique(["identity", "group"]) == 120
    for name, entry in results.items():
        table = pl.read_csv(tmp_path / f"out/{name}/scores-eval.csv")
        right = table["label"] == table["predicted"]
        assert entry["eval"]["accuracy"] == right.mean() > 0.85
        assert entry["eval"]["per_class"]["south"] == right.filter(table["label"] == "south").mean()
        assert (
            entry["eval"]["by"]["age"]["21"]["accuracy"] == right.filter(table["age"] == 21).mean()
        )
        assert "'=east" in table["label"]
    rows = pl.read_csv(tmp_path / "out/svm/scores-eval.csv")
    vectors = np.load(tmp_path / "vectors.npz")["vectors"][rows["probe"].str.slice(1).cast(int)]
    found = sameid.load(tmp_path / "out/svm/model.h5").predict_proba(vectors)
    np.testing.assert_allclose(found[:, 2], rows["probability_south"], atol=1e-5)


def test_nothing_is_learnt_from_eval_or_from_letter_case(listed, tmp_path):
    listed = listed.with_columns(
        group=pl.Series(["train", "train", "dev", "eval"]).gather(np.arange(480) // 120)
    )
    first = predict(listed, tmp_path)
    before = pl.read_csv(tmp_path / "out/default/scores-eval.csv")["probability_north"]
    accent = pl.when(group="eval").then(pl.lit("NORTH")).otherwise("accent")
    second = predict(listed.with_columns(accent=accent), tmp_path)
    assert first["default"]["dev"] == second["default"]["dev"]
    assert before.equals(pl.read_csv(tmp_path / "out/default/scores-eval.csv")["probability_north"])


@pytest.mark.parametrize(
    ("label", "fault"),
    [
        ("", "line 9: there is no accent; .* --skip-missing"),
        ("NA", "line 9: there is no accent"),
        ("west", "line 9: the accent 'west' has (one|no) training sample"),
    ],
)
def test_a_missing_label_or_a_lone_sample_is_named(listed, tmp_path, label, fault):
    listed[7, "accent"] = label
    with pytest.raises(SameIdError, match=fault):
        predict(listed, tmp_path)
    assert not (tmp_path / "out").exists()
    if label != "west":
        with pytest.warns(sameid.SameIdWarning, match="left out"):
            assert (
                predict(listed, tmp_path, skip_missing=True)["default"]["eval"]["accuracy"] > 0.85
            )


def test_options_that_mean_nothing_for_classes_are_refused(listed, tmp_path):
    with pytest.raises(SameIdError, match="no column 'acent'; did you mean 'accent'"):
        predict(listed, tmp_path, predict="acent")
    with pytest.raises(SameIdError, match="does not go with --split-by"):
        predict(listed, tmp_path, split_by="age")
    with pytest.raises(SameIdError, match="no embedding classifier 'plda'"):
        predict(listed, tmp_path, "plda")


def test_a_face_and_a_voice_are_fused_where_either_is_there(data, tmp_path):
    faces = pl.read_csv(data / "faces/lfwcrop/gender.csv").unique(
        "identity", keep="first", maintain_order=True
    )
    voices = pl.read_csv(data / "speech/librispeech/protocol.csv").filter(group="train")
    turn = pl.int_range(pl.len()).over("gender").alias("turn")
    face, voice = data / "faces/lfwcrop/lfwcrop_grey.zip", data / "speech/librispeech"
    table = faces.select("gender", turn, face=f"{face}/" + pl.col("path")).join(
        voices.select("identity", "gender", turn, voice=f"{voice}/" + pl.col("path")),
        ["gender", "turn"],
        maintain_order="left",
    )
    table = table.with_columns(voice=pl.when(pl.col("turn") % 7 > 0).then("voice"))
    table.write_csv(tmp_path / "both.csv")
    options = ["--predict", "gender", "--system", "face:lbp-svm", "--system", "voice:gmm", "--json"]
    options += ["--set", "maximumlikelihood.n_components=16", "--out", tmp_path / "out"]
    results = json.loads(commands.sameid("run", tmp_path / "both.csv", *options).stdout)
    face, voice, both = (results[x]["eval"] for x in ("face-lbp-svm", "voice-gmm", "fusion"))
    assert both["samples"] == face["samples"] > voice["samples"]
    assert voice["accuracy"] > 0.8 and both["accuracy"] > face["accuracy"]
    assert "accuracy %" in (tmp_path / "out/report.html").read_text()


def test_a_password_turns_the_owners_other_words_away(data, tmp_path):
    systems = "password", "password-hybrid", "gmm"
    results = sameid.run(data / "speech/fsdd/protocol.csv", tmp_path, systems, password="digit")
    passed = {}
    for name in systems:
        scores = pl.read_csv(tmp_path / name / "scores-dev.csv")
        assert scores["attempt"].value_counts()["count"].sort().to_list() == [140, 140, 1260, 1260]
        threshold = scores.filter("target")["score"].quantile(0.1)
        passed[name] = (scores.filter(attempt="owner, wrong password")["score"] >= threshold).mean()
        assert "far" in results[name]["eval"]["by"]["attempt"]["impostor, right password"]
    assert max(passed["password"], passed["password-hybrid"]) < passed["gmm"] / 3

    takes = [data / f"speech/fsdd/theo/7_theo_{take}.wav" for take in range(4)]
    gallery = sameid.load(tmp_path / "password/model.h5").enroll(takes[:3], ["theo"] * 3)
    assert gallery.verify("theo", takes[3], 0.05)
    assert not gallery.verify("theo", data / "speech/fsdd/theo/2_theo_3.wav", 0.05)


def test_systems_are_fused_by_a_rule_and_claims_deferred(data, tmp_path):
    folder, out = data / "embeddings/ge2e", tmp_path / "out"
    vectors, rule = ("--embeddings", folder / "embeddings.npz"), "--rule svm --confidence gaussian"
    options = *vectors, *f"--system cosine --system plda {rule} --json".split(), "--out", out
    results = json.loads(commands.sameid("run", folder / "protocol.csv", *options).stdout)
    assert results["fusion"]["eval"]["hter"] < results["cosine"]["eval"]["hter"] + 0.005
    assert "Deferral" in (out / "report.html").read_text()
    files = [out / name / "scores-eval.csv" for name in ("cosine", "plda")]
    dev = [x for name in ("cosine", "plda") for x in ("--dev", out / name / "scores-dev.csv")]
    commands.sameid("fuse", *files, *dev, *rule.split(), "--out", tmp_path / "fused.csv")
    again, first = (
        pl.read_csv(x) for x in (tmp_path / "fused.csv", out / "fusion/scores-eval.csv")
    )
    assert np.corrcoef(again["score"], first["score"])[0, 1] > 0.999

    scores = pl.read_csv(files[1], schema_overrides={"model": pl.String})
    unsure = scores.sort((pl.col("llr") - 1).abs()).row(0, named=True)
    gallery = tmp_path / "gallery.h5"
    commands.sameid(
        "enroll", gallery, folder / "protocol.csv", *vectors, "--model", out / "plda/model.h5"
    )
    claim = gallery, unsure["model"], unsure["probe"], *vectors
    assert "undecided" in commands.sameid("verify", *claim, "--defer", 0.2, status=3).stdout


def test_a_calibration_of_format_version_1_cannot_defer():
    from make_stored import FOLDER, samples

    gallery = sameid.load(FOLDER / "v1-vectors-plda.h5")["gallery"]
    with pytest.raises(SameIdError, match="calibrate the model again"):
        gallery.verify(0, samples("vectors")[0][0], defer=0.1)


def test_a_class_takes_its_usual_spelling(listed, tmp_path):
    typed = listed["accent"].clone().scatter([0, 1, 2], ["North.", "NORTH", "\uff4eorth"])
    results = predict(listed.with_columns(typed), tmp_path)
    assert [*results["default"]["eval"]["per_class"]] == ["=east", "north", "south"]
