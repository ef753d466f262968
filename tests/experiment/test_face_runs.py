import shutil

import numpy as np
import polars as pl
import pytest
from commands import sameid as command
from sklearn.decomposition import PCA

import sameid
from sameid import SameIdError
from sameid.experiment.corpus import Corpus, open_protocol
from sameid.experiment.folds import accuracy, brought_forward, each_fold
from sameid.experiment.recipes import recipe_names
from sameid.io.bob_protocols import read_bob_protocol

pytestmark = pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
SMALL = {"gmm.n_components": 16, "gmm.max_iter": 3, "gmm.kmeans_iter": 3, "gmm.max_frames": 20_000}


@pytest.fixture(scope="module")
def att(data):
    return data / "faces/att"


def scores(folder, name, group="eval"):
    return pl.read_csv(folder / name / f"scores-{group}.csv", infer_schema_length=None)


@pytest.mark.parametrize("name", [*sorted(set(recipe_names("face")) - {"lda-ir"}), "sklearn"])
def test_each_grey_system_recognises_and_survives_a_file(att, tmp_path, name):
    system = sameid.System(sameid.Pixels(lighting=None), PCA(20), sameid.Cosine())
    system = system if name == "sklearn" else sameid.recipe(name, "face")
    small = {key.replace(".", "__"): x for key, x in SMALL.items()} | {"ivector__rank": 15}
    system.set_params(**{key: x for key, x in small.items() if key in system.get_params()})
    system.steps[0].framing, people = "crop", np.arange(72) // 6
    paths = np.array([att / f"s{1 + n // 6}/{1 + n % 6}.pgm" for n in range(72)])
    gallery = system.fit(paths, people).enroll(paths, people)
    probes = [att / f"s{n}/9.pgm" for n in range(1, 13)]
    sameid.save(gallery, tmp_path / "g.h5")
    found = sameid.load(tmp_path / "g.h5").score(probes)
    np.testing.assert_allclose(found, gallery.score(probes), 0, 1e-5 * (name == "sklearn"))
    assert (found.argmax(0) == np.arange(12)).mean() > 0.4  # chance is 1 in 12


def test_whole_colour_photographs(data, att, tmp_path):
    results = sameid.run(data / "faces/caltech", tmp_path, ["default", "lda-ir"])
    assert min(results["default"][group]["rank1"] for group in ("dev", "eval")) >= 0.95
    assert "whole photographs" in results["lda-ir"]["notes"][0]
    assert sameid.load(tmp_path / "lda-ir/model.h5").steps[0].framing_ == "detect"
    assert (
        "is grey" in command("run", att, "--system", "lda-ir", "--out", tmp_path, status=2).stderr
    )


def test_euclidean_sums_the_distances_of_the_parts():
    gallery = sameid.Euclidean(2).enroll([[0, 0, 0, 0], [2, 0, 0, 2]], ["a", "a"])
    assert gallery.score([[4, 4, 0, 3]]).tolist() == [[-7]]


def test_a_zip_equals_its_folder_and_audio_does_not_mix(att, voices, tmp_path):
    for number in range(1, 9):
        shutil.copytree(att / f"s{number}", tmp_path / f"in/people/s{number}").chmod(0o755)
    for junk in ".DS_Store", "Thumbs.db", "._1.pgm":
        (tmp_path / "in/people/s1" / junk).write_text("x")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "in")
    expected = sameid.run(tmp_path / "in/people", tmp_path / "a", ["pca"])
    assert sameid.run(archive, tmp_path / "b", ["pca"]) == expected
    assert sameid.run(tmp_path / "b/protocol.csv", tmp_path / "c", ["pca"]) == expected
    shutil.copy(voices / "voice-01/01.wav", tmp_path / "in/people/s2")
    with pytest.raises(SameIdError, match=r"mixes audio \(s2/01.wav\) and images"):
        sameid.run(tmp_path / "in/people", tmp_path / "d")


def test_eye_columns_listed_trials_and_strangers(att, tmp_path):
    table = pl.read_csv(att / "protocol.csv").filter(pl.col("path") != "s40/1.pgm")
    table = table.with_columns(leye_x=pl.lit("62,5"), leye_y=50, reye_x=28, reye_y=51)
    table.write_csv(tmp_path / "p.csv", separator=";")
    results = sameid.run(tmp_path / "p.csv", tmp_path / "a", ["pca"], root=att, by=["image"])
    assert {"detection_rate", "false_alarm_rate", "by"} <= set(results["pca"]["eval"])
    every, system = scores(tmp_path / "a", "pca"), sameid.load(tmp_path / "a/pca/model.h5")
    first, second = (sameid.Photo(att / f"s31/{n}.pgm", (62.5, 50), (28, 51)) for n in (1, 2))
    assert every["score"][0] == pytest.approx(system.enroll([first], [0]).score([second])[0, 0])

    some = every.sample(200, seed=0, shuffle=True)
    some.select("model", "probe").write_csv(tmp_path / "t.csv")
    sameid.run(tmp_path / "p.csv", tmp_path / "b", ["pca"], root=att, trials=tmp_path / "t.csv")
    np.testing.assert_allclose(scores(tmp_path / "b", "pca")["score"], some["score"], atol=1e-5)
    (tmp_path / "t.csv").write_text("model,probe\ns31,s31/2.pgm\ns31,s21/2.pgm\n")
    with pytest.raises(SameIdError, match="t.csv, line 3: no group"):
        open_protocol(tmp_path / "p.csv", None, False, trials=tmp_path / "t.csv")


def test_bobs_protocols(data, att, tmp_path):
    folder = data / "formats/protocols"
    atnt = folder / "bob_csv/atnt_idiap_protocol"
    assert sameid.run(atnt, tmp_path, ["pca"], root=att)["pca"]["dev"]["targets"] == 100
    with pytest.raises(SameIdError, match="--root"):
        sameid.run(atnt, tmp_path)
    sparse = read_bob_protocol(folder / "bob_csv/protocol_dev_eval_sparse", keyed=True)
    assert sparse.listed("dev").select("model", "probe").rows() == [("3", "3"), ("3", "4")]
    shutil.copytree(folder / "bob_lst", tmp_path / "lst", ignore=lambda *_: ["for_probes.lst"])
    assert len(open_protocol(tmp_path / "lst", None, False, keyed=True).listed("dev")) == 12
    assert open_protocol(folder / "bob_lst", None, False, keyed=True).trials is None


def test_no_fold_of_lfw_trains_on_its_own_people(data):
    folds = dict(each_fold(open_protocol(data / "faces/lfwcrop/pairs.txt", None, False)))
    assert [len(fold.trials) for fold in folds.values()] == [600] * 10
    for fold in folds.values():
        assert not set(fold.rows("train")["identity"]) & set(fold.rows("eval")["identity"])


def test_a_pair_list_in_folds(att, tmp_path):
    lines = ["3\t6"]
    for first in 1, 7, 13:
        for n in range(6):
            for image in range(1, 5):
                target = tmp_path / f"s{first + n}_{image:04}.pgm"
                shutil.copy(att / f"s{first + n}/{image}.pgm", target)
        lines += [f"s{first + n}\t1\t2" for n in range(6)]
        lines += [f"s{first + n}\t3\ts{first + (n + 1) % 6}\t1" for n in range(6)]
    (tmp_path / "pairs.txt").write_text("\n".join(lines))
    results = sameid.run(tmp_path, tmp_path / "out", ["gmm", "isv", "pca"], SMALL)
    assert len(results["fusion"]["eval"]["fold_accuracies"]) == 3
    assert results["gmm"]["eval"]["accuracy"] > 0.7
    assert scores(tmp_path / "out", "isv")["target"].to_list() == ([True] * 6 + [False] * 6) * 3
    (tmp_path / "pairs.txt").write_text("\n".join(lines).replace("s2\t1\t2", "s2\t1\t9"))
    with pytest.raises(SameIdError, match="line 3: .* no file s2_0009"):
        sameid.run(tmp_path, tmp_path / "out")


def test_each_folds_threshold_comes_from_the_others():
    trials = {
        "score": [0, 2, 4, 6, 0, 4.5],
        "target": [False, True] * 3,
        "fold": [1, 1, 2, 2, 3, 3],
    }
    # Thresholds 4.25, 1 and 1 (the lowest of equals): each alone would be perfect.
    found = accuracy(pl.DataFrame(trials, strict=False))
    assert found["fold_accuracies"] == [0.5, 0.5, 1]
    assert found["accuracy_error"] == pytest.approx(1 / 6)


def test_faces_and_voices_fuse_though_some_are_missing(att, voices, tmp_path):
    rows = []
    for person, take in np.ndindex(12, 6):
        group = ("train", "dev", "eval")[person // 4]
        face, voice = (
            f"{att}/s{person + 1}/{take + 1}.pgm",
            f"voice-{person + 1:02}/{take + 1:02}.wav",
        )
        files = face * (take != 4), voice * (take != 5)
        rows.append((*files, f"p{person}", group, "probe" if take else "enroll"))
    columns = ["Face", "Voice", "identity", "group", "role"]
    pl.DataFrame(rows, columns, orient="row").write_csv(tmp_path / "p.csv")
    results = sameid.run(tmp_path / "p.csv", tmp_path, ["gmm"], SMALL, root=voices)
    counts = {name: entry["eval"]["targets"] for name, entry in results.items()}
    assert counts == {"face-gmm": 16, "voice-gmm": 16, "fusion": 20}
    alone = scores(tmp_path, "fusion").filter(pl.col("probe").str.starts_with("voice"))
    both = alone.join(scores(tmp_path, "voice-gmm"), ["model", "probe"])
    assert len(both) == 16
    np.testing.assert_allclose(both["llr"], both["llr_right"], rtol=1e-5)


def test_a_listed_file_may_enrol_and_probe_but_not_meet_itself(tmp_path):
    rows = [
        f"{x}.png,{x[0]},dev,{role}" for x in ("a1", "a2", "b1") for role in ("enroll", "probe")
    ]
    (tmp_path / "p.csv").write_text(
        "\n".join(["path,identity,group,role", "t.png,t,train,", *rows])
    )
    (tmp_path / "t.txt").write_text("1 a1.png a2.png\n0 a2.png b1.png\n")
    assert (
        len(open_protocol(tmp_path / "p.csv", None, False, trials=tmp_path / "t.txt").trials) == 2
    )
    (tmp_path / "t.txt").write_text("1 a1.png a1.png\n0 a2.png b1.png\n")
    with pytest.raises(SameIdError, match="compares a1.png with itself"):
        open_protocol(tmp_path / "p.csv", None, False, trials=tmp_path / "t.txt")


def test_the_default_makes_few_errors_on_att(att, tmp_path):
    results = sameid.run(att / "protocol.csv", tmp_path)["default"]
    assert results["dev"]["eer"] + results["eval"]["eer"] < 2 * 0.05
    assert results["dev"]["eer"] < 0.02 and results["eval"]["eer"] < 0.1


def test_the_cohort_is_each_persons_first_sample(rng):
    vectors, people = rng.normal(size=(36, 5)), np.arange(36) % 12
    system = sameid.System(sameid.Cosine(), norm=sameid.recipe("gmm", "face").norm)
    gallery = system.fit(vectors, people).enroll(vectors[-2:], ["a", "b"])
    expected = gallery.normalize(vectors[:12], "t").score(vectors)
    np.testing.assert_allclose(gallery.score(vectors), expected, atol=1e-5)


def test_statistics_swapped_to_the_front_keep_their_names(rng):
    ubm, names = sameid.GMM.from_parameters([1], [[0]], [[1]]), np.array([*"abcdefg"])
    statistics = sameid.Statistics(np.ones((7, 1)), np.arange(7).reshape(7, 1, 1), ubm)
    corpus = Corpus(None, statistics, dict(zip(names.tolist(), range(7), strict=True)), {})
    for rows in rng.permuted(np.tile(np.arange(7), (3, 1)), axis=1):
        corpus, front = brought_forward(corpus, pl.DataFrame({"path": names[rows[:4]]}))
        assert front.sums.ravel().tolist() == rows[:4].tolist()
        assert np.shares_memory(front.sums, statistics.sums)
        assert corpus.samples_of(pl.DataFrame({"path": names})).sums.ravel().tolist() == [*range(7)]
