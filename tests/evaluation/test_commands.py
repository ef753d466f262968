"""``sameid eval`` and ``sameid fuse``."""

import json
import os

import polars as pl
import pytest
from commands import sameid

from sameid import Calibration, evaluate
from sameid.evaluation.trials import align
from sameid.io.scores import read_scores, write_scores
from sameid.scoring.fusion import compound_llrs


@pytest.fixture(scope="module")
def folder(make_trials, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    for seed, name in enumerate(["a", "b", "dev-a", "dev-b"]):
        table = make_trials(seed).sample(fraction=1, shuffle=True, seed=seed)
        write_scores(table, folder / f"{name}.csv")
        write_scores(table, folder / f"{name}.txt")
    key = table.select(pl.col("target").cast(int), "model", "probe")
    key.write_csv(folder / "key", separator=" ", include_header=False)
    return folder


def test_one_file_gives_one_flat_object_without_the_heavy_libraries(folder, make_trials):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    arguments = "eval a.txt --key key --dev dev-a.csv --p-target 0.05 --json"
    done = sameid(*arguments.split(), cwd=folder, env=environment)
    assert "polars" in done.stderr
    assert not any(name in done.stderr for name in ("sklearn", "scipy", "matplotlib"))
    test, dev = make_trials(0), make_trials(2)
    threshold = evaluate(dev["score"], dev["target"]).eer_threshold
    expected = evaluate(test["score"], test["target"], 0.05, threshold=threshold)
    found = json.loads(done.stdout)
    for measure in "eer", "min_dcf", "hter", "cllr":
        assert found[measure] == pytest.approx(getattr(expected, measure))


def test_two_systems_with_a_report(folder, tmp_path):
    outputs = "--report", tmp_path / "page.html", "--plots", tmp_path / "plots.pdf"
    done = sameid("eval", "a.csv", "b.csv", "--by", "Room", *outputs, cwd=folder)
    assert all(text in done.stdout for text in ("95% CI", "EER change", "hall", "rank 1"))
    assert "By room" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (tmp_path / "plots.pdf").read_bytes().startswith(b"%PDF")
    assert "--force" in sameid("eval", "a.csv", *outputs, cwd=folder, status=2).stderr


def test_distances(tmp_path):
    path = tmp_path / "distances"
    path.write_text("0.1 target\n0.5 target\n0.7 nontarget\n0.9 nontarget\n")
    assert "look reversed" in sameid("eval", path).stderr
    found = json.loads(sameid("eval", path, "--distances", "--threshold", 0.5, "--json").stdout)
    assert (found["eer"], found["hter"], found["threshold"]) == (0, 0, 0.5)
    assert found["eer_threshold"] == pytest.approx(0.6)


def test_refusals(folder, tmp_path):
    assert "--key" in sameid("eval", folder / "a.txt", status=2).stderr
    (tmp_path / "one").write_text("0.5 target\n")
    assert "one: there are no non-target" in sameid("eval", tmp_path / "one", status=2).stderr


def test_fusion_is_learnt_on_dev_and_applied_to_unlabelled_trials(folder, tmp_path):
    arguments = "fuse a.txt b.txt --dev dev-a.txt --dev dev-b.txt --dev-key key --json --out"
    done = sameid(*arguments.split(), tmp_path / "fused", cwd=folder)
    dev, dev_scores = align({name: read_scores(folder / f"dev-{name}.csv") for name in "ab"})
    trials, scores = align({name: read_scores(folder / f"{name}.csv") for name in "ab"})
    expected = Calibration().fit(dev_scores, dev["target"])
    assert list(json.loads(done.stdout)["weights"].values()) == pytest.approx(expected.coef_)
    fused = trials.join(read_scores(tmp_path / "fused"), ["model", "probe"], maintain_order="left")
    assert fused["score"].to_numpy() == pytest.approx(expected.transform(scores))


def test_compound_ratios_of_one_system(folder, tmp_path):
    done = sameid("fuse", folder / "a.csv", "--p-known", 0.5, "--out", tmp_path / "out.csv")
    assert "same trials" in done.stderr
    raw, out = (
        read_scores(p).sort("model", "probe") for p in (folder / "a.csv", tmp_path / "out.csv")
    )
    llrs = Calibration().fit_transform(raw["score"], raw["target"]).reshape(12, -1)
    assert out["score"].to_numpy() == pytest.approx(compound_llrs(llrs, 0.5).ravel())
