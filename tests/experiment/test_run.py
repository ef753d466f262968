import json
import shutil

import numpy as np
import polars as pl
import pytest
import soundfile
from commands import sameid as command

import sameid
from sameid import SameIdError, SameIdWarning


def copy_people(voices, folder, count):
    for person in sorted(voices.iterdir())[:count]:
        shutil.copytree(person, folder / person.name)
    return folder


def test_a_folder_of_people_from_the_shell(voices, tmp_path):
    done = command(
        "run",
        voices,
        "--system",
        "gmm",
        "--set",
        "gmm.n_components=16",
        "--out",
        tmp_path,
        "--json",
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert json.loads(done.stdout) == results and list(results) == ["gmm"]
    assert results["gmm"]["eval"]["eer"] < 0.25 and results["gmm"]["eval"]["rank1"] > 0.6

    # The saved model and the written protocol give the written scores.
    system, protocol = (
        sameid.load(tmp_path / "gmm/model.h5"),
        pl.read_csv(tmp_path / "protocol.csv"),
    )
    enrol, probe = (protocol.filter(group="eval", role=role) for role in ("enroll", "probe"))
    scores = system.enroll(enrol["path"], enrol["identity"]).score(probe["path"])
    written = pl.read_csv(tmp_path / "gmm/scores-eval.csv")
    np.testing.assert_allclose(written["score"], scores.ravel("F"), rtol=1e-6)
    assert system.named_steps["gmm"].means_.shape[0] == 16
    assert sameid.evaluate(written["score"], written["target"]).eer == results["gmm"]["eval"]["eer"]
    assert (
        sameid.run(tmp_path / "protocol.csv", tmp_path, ["gmm"], {"gmm.n_components": 16})
        == results
    )


def test_nothing_is_fitted_on_eval(voices, tmp_path):
    sameid.run(voices, tmp_path / "a", ["gmm"])
    protocol = pl.read_csv(tmp_path / "a/protocol.csv")
    protocol.filter(pl.col("group") != "eval").write_csv(tmp_path / "no-eval.csv")
    sameid.run(tmp_path / "no-eval.csv", tmp_path / "b", ["gmm"])
    assert (tmp_path / "a/gmm/model.h5").read_bytes() == (tmp_path / "b/gmm/model.h5").read_bytes()
    first, second = (pl.read_csv(tmp_path / x / "gmm/scores-dev.csv").drop("probe") for x in "ab")
    assert first.equals(second)


def test_four_people_are_closed_set_unless_a_background_trains(voices, tmp_path):
    four = copy_people(voices, tmp_path / "four", 4)
    results = sameid.run(four, tmp_path / "closed")["default"]
    assert results["closed_set"] and results["eval"]["rank1"] > 0.6
    others = shutil.copytree(
        voices, tmp_path / "others", ignore=shutil.ignore_patterns("voice-0[1-4]")
    )
    assert not sameid.run(four, tmp_path / "open", background=others)["default"]["closed_set"]
    with pytest.raises(SameIdError, match="in the background and is tested too"):
        sameid.run(four, tmp_path / "leak", background=four)


def test_unreadable_files_are_all_listed_or_counted(voices, tmp_path):
    folder = copy_people(voices, tmp_path / "people", 12)
    (folder / "voice-01/06.wav").write_text("no audio")
    cut = folder / "voice-02/06.wav"
    cut.write_bytes(cut.read_bytes()[:9000])
    soundfile.write(folder / "voice-03/06.wav", np.zeros(48_000), 16000)
    message = command("run", folder, "--out", tmp_path / "out", status=2).stderr
    assert (
        all(f"voice-0{person}/06.wav" in message for person in (1, 2, 3))
        and "--skip-unreadable" in message
    )
    assert not (tmp_path / "out").exists()
    with pytest.warns(SameIdWarning, match="failures to acquire"):
        results = sameid.run(folder, tmp_path / "out", skip_unreadable=True)["default"]
    assert (
        sum(results.get(x, {}).get("failures_to_acquire", 0) for x in ("train", "dev", "eval")) == 3
    )


def test_other_peoples_files_are_not_replaced(voices, tmp_path):
    (tmp_path / "protocol.csv").write_text("mine")
    with pytest.raises(SameIdError, match=r"protocol\.csv exists.*--force"):
        sameid.run(voices, tmp_path)
    assert (tmp_path / "protocol.csv").read_text() == "mine"
    sameid.run(voices, tmp_path, overwrite=True)
    assert (tmp_path / "protocol.csv").read_text().startswith("path,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--system", "gmn"], "did you mean 'gmm'"),
        (["--set", "gmm.components=4"], "did you mean 'gmm.n_components'"),
        (["--set", "gmm.n_components=many"], "whole number"),
        (["--set", "rank"], "STEP.OPTION=VALUE"),
    ],
)
def test_bad_options(voices, tmp_path, options, message):
    assert message in command("run", voices, "--out", tmp_path, *options, status=2).stderr


def test_a_recipe_of_ones_own(voices, tmp_path):
    (tmp_path / "mine.toml").write_text(
        'extends = "gmm"\n[gmm]\nn_components = 8\n[map]\nrelevance = 2\n'
    )
    results = sameid.run(voices, tmp_path / "out", [str(tmp_path / "mine.toml"), "gmm-exact"])
    assert list(results) == ["mine", "gmm-exact", "fusion"]
    assert sameid.load(tmp_path / "out/mine/model.h5").steps[-1].relevance == 2
    (tmp_path / "mine.toml").write_text("[gmm]\n[mpa]\n")
    with pytest.raises(SameIdError, match=r"mine\.toml: there is no step \[mpa\]"):
        sameid.recipe(tmp_path / "mine.toml")


def test_demo(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert "synthetic" in done.stdout and done.stdout.strip().endswith("--out results/")
    assert int(done.stdout.split("% were")[0].split()[-1]) >= 85
    assert not list(tmp_path.iterdir())
