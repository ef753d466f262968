"""An experiment's folder, and its page."""

import base64
import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtr

from sameid import Calibration, SameIdError, evaluate
from sameid.cli.evaluate import print_results
from sameid.evaluation import plots
from sameid.experiment.results import SystemRun, write_results
from sameid.experiment.run_folder import RunFolder
from sameid.io.scores import read_scores

HOSTILE = "<b>=1+1 $^$ 声"


@pytest.fixture(scope="module")
def runs(make_trials):
    """Two systems; the second lacks a probe."""
    face, voice = (
        {"dev": make_trials(seed), "eval": make_trials(seed + 1, prefix=HOSTILE)} for seed in (0, 2)
    )
    voice["eval"] = voice["eval"].filter(~pl.col("probe").str.ends_with("/0.wav")).reverse()
    failures = {"eval": {"failed": 1, "samples": 80}}
    return {
        "face": SystemRun(face, {"note": "</pre><script>"}, {"ubm": [-9, -8, -7.5]}),
        HOSTILE: SystemRun(voice, failures=failures),
    }


@pytest.fixture(scope="module")
def folder(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    results = write_results(
        RunFolder(folder, []), runs, title=HOSTILE, notes=[HOSTILE], by=["room", "seconds"]
    )
    assert json.loads((folder / "results.json").read_text()) == results
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_everything_is_fitted_on_dev(runs, folder, results):
    dev, test = runs["face"].trials.values()
    threshold = evaluate(dev["score"], dev["target"]).eer_threshold
    llrs = Calibration().fit(dev["score"], dev["target"]).transform(test["score"])
    expected = evaluate(test["score"], test["target"], threshold=threshold, llrs=llrs)
    for measure in "eer", "hter", "cllr", "actual_dcf", "threshold":
        assert results["face"]["eval"][measure] == pytest.approx(getattr(expected, measure))
    written = read_scores(folder / "face/scores-eval.csv")
    assert written["llr"].to_numpy() == pytest.approx(llrs)
    assert written.drop("llr").cast({"score": pl.Float32}).equals(test)


def test_fusion_gains_and_covers_what_one_system_lacks(folder, results):
    assert list(results) == ["face", HOSTILE, "fusion"]
    assert results["fusion"]["eval"]["eer"] < 0.7 * results["face"]["eval"]["eer"]
    assert "lacks 12 of 864 trials" in results["fusion"]["notes"][0]
    assert results[HOSTILE]["eval"]["failure_to_acquire_rate"] == 1 / 80
    fused, face = (
        read_scores(folder / name / "scores-eval.csv").filter(probe=f"{HOSTILE}/0.wav")
        for name in ("fusion", "face")
    )
    assert fused["score"].to_list() == pytest.approx(face["llr"].to_list())
    assert results["fusion"]["eval"]["versus"]["face"]["eer_difference"] < 0


def test_groups_share_one_threshold(runs, results):
    found = results["face"]["eval"]
    hall = runs["face"].trials["eval"].filter(room="hall", target=False)
    assert found["by"]["room"]["hall"]["far"] == (hall["score"] >= found["threshold"]).mean()
    assert list(found["by"]["seconds"]) == ["1.0 to 2.7", "2.8 to 4.5", "4.6 to 6.3", "6.4 to 8.1"]


def test_the_table_fits_80_columns(results, capsys):
    names = "ivector-cosine", "ivector-plda", "fusion"
    print_results(dict(zip(names, results.values(), strict=True)))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert f"{100 * results['face']['eval']['hter']:.2f}" in printed


def test_trials_within_a_session_stay_out_of_calibration(make_trials, tmp_path):
    plain = make_trials(0).with_columns(same_session=pl.col("target") & (pl.col("room") == "hall"))
    easy = plain.with_columns(pl.col("score") + 50 * pl.col("same_session"))
    runs = {"plain": SystemRun({"dev": plain}), "easy": SystemRun({"dev": easy})}
    write_results(RunFolder(tmp_path, []), runs, title="", quality=["seconds"])
    first, second = (read_scores(tmp_path / name / "scores-dev.csv") for name in runs)
    apart = [table.filter(same_session=False)["llr"].to_list() for table in (first, second)]
    assert apart[0] == pytest.approx(apart[1])


def test_without_dev_nothing_is_invented(make_trials, tmp_path):
    runs = {name: SystemRun({"eval": make_trials(seed)}) for seed, name in enumerate("ab")}
    (tmp_path / "a").mkdir()
    (tmp_path / "a/scores-dev.csv").touch()
    results = write_results(RunFolder(tmp_path, []), runs, title="", closed_set=True)
    assert list(results) == ["a", "b"] and results["a"]["closed_set"]
    assert {"eer", "rank1"} == {"eer", "rank1", "hter", "cllr"} & set(results["a"]["eval"])
    assert "no threshold" in results["a"]["notes"][0] and "not fused" in results["a"]["notes"][1]
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["scores-eval.csv"]


def test_two_separable_people_and_a_lone_one(make_trials, tmp_path):
    trials = {"dev": make_trials(0, 2, 1, separation=50), "eval": make_trials(1, 1, 2, 50)}
    results = write_results(
        RunFolder(tmp_path, []), {"a": SystemRun(trials), "b": SystemRun(trials)}, title=""
    )
    assert (results["a"]["dev"]["eer"], results["fusion"]["eval"]["frr"]) == (0, 0)
    notes = " ".join(results["a"]["notes"])
    assert all(word in notes for word in ("only 2 same-person", "no confidence", "no EER"))


def test_unknown_and_wordy_columns_are_refused(runs, tmp_path):
    with pytest.raises(SameIdError, match="did you mean 'room'"):
        write_results(RunFolder(tmp_path, []), runs, title="", by=["rooms"])
    with pytest.raises(SameIdError, match="'room' holds 'cell'"):
        write_results(RunFolder(tmp_path, []), runs, title="", quality=["room"])


def test_the_page_is_self_contained_and_keeps_names_as_text(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "<script" not in page and "http://" not in page
    assert html.escape(HOSTILE) in page and len(page) < 1e6
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    assert len(images) == page.count("src=") > 10
    assert HOSTILE in ElementTree.fromstring(base64.b64decode(images[0])).itertext()


FRAME = """<iframe src="report.html" width="{width}" height="800" onload="
    const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
    all('details').forEach(part => part.open = true);
    document.title = JSON.stringify([
        page.documentElement.scrollWidth - page.documentElement.clientWidth,
        all('img').every(image => image.naturalWidth > 0), all('h1')[0].textContent])"></iframe>"""


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_in_a_browser(folder, tmp_path, width):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    frame = folder / "frame.html"
    frame.write_text(FRAME.format(width=width))
    flags = (
        "headless no-sandbox allow-file-access-from-files disable-background-networking dump-dom"
    )
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run([*command, frame.as_uri()], capture_output=True, timeout=60, check=True)
    title = re.search("<title>(.*)</title>", done.stdout.decode())[1]
    overflow, images_drawn, heading = json.loads(html.unescape(title))
    assert (overflow, images_drawn, heading) == (0, True, HOSTILE)


def test_plots_show_the_measures(make_trials):
    table = make_trials(0)
    result = evaluate(table["score"], table["target"], probes=table["probe"])
    far, frr = ndtr(plots.det(result, Figure().subplots()).lines[0].get_data())
    assert np.interp(0, frr - far, far) == pytest.approx(result.eer, abs=0.002)
    assert plots.cmc(result, Figure().subplots()).lines[0].get_ydata()[0] == 100 * result.rank1
    actual, least = plots.calibration(result, Figure().subplots()).lines[:2]
    balanced = evaluate(table["score"], table["target"], 0.5)
    found = [np.interp(0, *line.get_data()) for line in (actual, least)]
    assert found == pytest.approx([balanced.actual_dcf, balanced.min_dcf])
    with pytest.raises(SameIdError, match="not enrolled"):
        plots.open_set(result, Figure().subplots())
