import numpy as np
import polars as pl
import pytest

import sameid
from sameid.experiment.recipes import recipe_names
from sameid.experiment.trial_list import score_trials
from sameid.experiment.voices import synthesize

NEED_MORE_PEOPLE = "gmm-mlp", "gmm-svm"


@pytest.mark.filterwarnings("ignore:.*can support", "ignore:the training vectors have rank")
def test_every_recipe_runs_on_shared_stages_and_reloads(voices, tmp_path, monkeypatch):
    fits, fit = [], sameid.GMM.fit
    monkeypatch.setattr(
        sameid.GMM, "fit", lambda self, *data: fits.append(self) or fit(self, *data)
    )
    names = [x for x in recipe_names("speech") if x not in NEED_MORE_PEOPLE]
    results = sameid.run(voices, tmp_path, names, {"gmm.n_components": 16})
    assert list(results) == [*names, "fusion"]
    assert sum(x.n_components == 16 for x in fits) == 2  # sameid's UBM, and the thesis's
    protocol = pl.read_csv(tmp_path / "protocol.csv").filter(group="eval")
    protocol.write_csv(tmp_path / "enrol.csv")
    for name in names:
        written = pl.read_csv(tmp_path / name / "scores-eval.csv")
        written.select("model", probe=str(voices) + "/" + pl.col("probe")).write_csv(
            tmp_path / "trials.csv"
        )
        again = score_trials(
            sameid.load(tmp_path / name / "model.h5"),
            tmp_path / "trials.csv",
            enroll=tmp_path / "enrol.csv",
        )
        np.testing.assert_allclose(again["score"], written["score"], rtol=1e-6, err_msg=name)
        assert name.startswith("thesis") or results[name]["eval"]["eer"] < 0.35


def test_a_split_shares_one_ubm(data, tmp_path):
    folder = data / "speech" / "speechocean762"
    table = pl.read_csv(folder / "protocol.csv", infer_schema=False)
    chosen = (
        table.filter(pl.col("identity").rank("dense").over("group", "gender") <= 6)
        .group_by("identity")
        .head(6)
    )
    chosen.with_columns(path=f"{folder}/" + pl.col("path")).write_csv(tmp_path / "protocol.csv")
    results = sameid.run(tmp_path / "protocol.csv", tmp_path, ["isv"], split_by="gender")["isv"]
    women, men = sameid.load(tmp_path / "isv/model.h5").values()
    np.testing.assert_array_equal(women.steps[1].means_, men.steps[1].means_)
    assert not np.allclose(women.steps[-1].session_loading_, men.steps[-1].session_loading_)
    assert len(pl.read_csv(tmp_path / "isv/scores-eval.csv")) == 2 * 6 * 18
    assert results["eval"]["eer"] < 0.25


@pytest.mark.filterwarnings("ignore:each training person has a single")
@pytest.mark.parametrize(
    ("corpus", "limit"), [("voxforge", 0.05), ("librispeech", 0.08), ("fsdd", 0.15)]
)
def test_real_speech_with_the_defaults(data, tmp_path, corpus, limit):
    """fsdd trains on two people saying single digits, and tests on two."""
    results = sameid.run(data / "speech" / corpus / "protocol.csv", tmp_path)["default"]
    assert results["dev"]["eer"] < limit and results["dev"]["rank1"] > 0.9


@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
def test_the_learnt_rules_run(tmp_path):
    synthesize(tmp_path / "voices", people=36, recordings=5, seconds=1.5)
    results = sameid.run(tmp_path / "voices", tmp_path / "out", NEED_MORE_PEOPLE)
    assert all(results[name]["eval"]["eer"] < 0.25 for name in NEED_MORE_PEOPLE)
