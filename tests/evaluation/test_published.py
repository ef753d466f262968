"""Public score files, and the figures that their sources give or that plain NumPy does."""

import h5py
import numpy as np
import polars as pl
import pytest

from sameid import Calibration, SameIdError, SameIdWarning, evaluate
from sameid.evaluation.trials import align, gallery_probes, people_of
from sameid.io.scores import read_scores
from sameid.io.trials import read_trials

pytestmark = pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")


def measure(table, p_target=0.01, **options):
    probes = gallery_probes(table)
    return evaluate(table["score"], table["target"], p_target, probes=probes, **options)


def percent(value, digits=3):
    return round(100 * value, digits)


def test_voxsrc_2021(data):
    folder = data / "scores/voxsrc2021_val"
    result = measure(read_scores(folder / "scores.txt", folder / "trials.txt"), 0.05)
    assert (result.targets, percent(result.eer), percent(result.eer_nearest)) == (
        29969,
        5.177,
        5.178,
    )
    assert round(result.min_dcf, 4) == 0.2928


@pytest.mark.parametrize(
    ("system", "eer", "dcf"),
    [("cosine", 15.604, 0.7417), ("lda", 7.937, 0.577), ("plda", 5.652, 0.4888)],
)
def test_voxceleb1(data, system, eer, dcf):
    folder = data / "scores/voxceleb1_o_ivector"
    table = read_scores(folder / f"{system}_scores.gz", folder / "trials.gz")
    result = measure(table)
    assert (percent(result.eer), round(result.min_dcf, 4), result.rank1) == (eer, dcf, None)
    assert people_of(table)[0].n_unique() == 40


@pytest.fixture(scope="module")
def bssr1(data):
    return {path.stem: read_scores(path) for path in data.glob("scores/nist_bssr1_set1/*.csv")}


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("face-C", (4.45, 4.45, 88.4)),
        ("face-G", (5.80, 5.80, 85.7)),
        ("finger-left", (8.51, 8.39, 85.9)),
        ("finger-right", (5.04, 4.89, 93.0)),
    ],
)
def test_nist_matrices(bssr1, system, expected):
    r = measure(bssr1[system])
    assert (percent(r.eer_nearest, 2), percent(r.eer, 2), percent(r.rank1, 1)) == expected


def test_nist_sum_of_standardised_scores(bssr1):
    trials, scores = align(bssr1)
    result = evaluate((scores / scores.std(0)).sum(1), trials["target"])
    assert (percent(result.eer_nearest), percent(result.eer, 2)) == (0.435, 0.48)


@pytest.mark.parametrize("face", ["face-C", "face-G"])
@pytest.mark.parametrize("finger", ["finger-left", "finger-right"])
def test_fusing_face_and_finger_gains_over_36_percent_on_new_people(bssr1, face, finger):
    trials, scores = align({name: bssr1[name] for name in (face, finger)})
    labels = trials["target"].to_numpy()
    half = trials["model"].unique().sort()[::2].implode()
    sides = trials.select(pl.col("model", "identity").is_in(half)).to_numpy()
    dev, test = sides.all(1), ~sides.any(1)
    fused = Calibration().fit(scores[dev], labels[dev]).transform(scores)
    *alone, together = (
        evaluate(s[test], labels[test], threshold=evaluate(s[dev], labels[dev]).eer_threshold).hter
        for s in (*scores.T, fused)
    )
    assert together < 0.64 * min(alone)


@pytest.mark.parametrize(
    ("name", "counts", "eer"),
    [
        *(
            (f"bio_base/dev-{end}", (390, 520), 6.699)
            for end in ("4col.txt", "5col.txt", "4col.tar.gz")
        ),
        ("bio_base/test-5col.txt", (390, 520), 4.391),
        ("bio_base/scores-cmc-5col.txt", (100, 1900), 8),
        ("bio_base/scores-nonorm-fivecol-dev", (100, 1900), 84),
        ("bio_base/scores-nonorm-calibrated-dev", (100, 1900), 16),
        ("bio_base/scores-ztnorm-dev", (100, 1900), 91),
        ("bio_base/scores-nonorm-openset-dev", (50, 950), 89.789),
        ("bio_base/scores-dev.csv", (5000, 5000), 2.14),
    ],
)
def test_bob_score_files(data, name, counts, eer):
    result = measure(read_scores(data / "scores/bob" / name))
    assert ((result.targets, result.nontargets), percent(result.eer_nearest)) == (counts, eer)


@pytest.mark.parametrize(
    ("name", "failed", "eer"),
    [("dev-1", 54, 6.236), ("dev-2", 53, 4.538), ("test-1", 48, 6.093), ("test-2", 49, 6.414)],
)
def test_bob_files_with_failed_comparisons(data, name, failed, eer):
    path = data / f"scores/bob/measure/{name}.txt"
    with pytest.raises(SameIdError, match="--skip-missing"):
        read_scores(path)
    with pytest.warns(SameIdWarning, match=f"{failed} of 1,000 trials have no score"):
        assert percent(measure(read_scores(path, skip_missing=True)).eer_nearest) == eer


@pytest.mark.parametrize(
    ("ending", "rates"), [("", (1, 0)), ("-one-error", (6 / 7, 0)), ("-two-errors", (6 / 7, 0.5))]
)
def test_bob_open_set(data, ending, rates):
    table = read_scores(data / f"scores/bob/bio_base/scores-cmc-4col-open-set{ending}.txt")
    result = measure(table, threshold=0.5)
    assert (result.detection_rate, result.false_alarm_rate) == rates


def bob_arrays(data, name, **options):
    kinds = []
    for kind in "positives", "negatives":
        with h5py.File(data / f"scores/bob/measure/{name}-{kind}.hdf5") as file:
            kinds.append(file["array"][()].ravel())
    return evaluate(np.concatenate(kinds), np.arange(100) < 50, **options)


def test_bob_measures(data):
    separable, mixed = bob_arrays(data, "linsep", threshold=3.0), bob_arrays(data, "nonsep")
    assert (separable.hter, separable.min_cllr) == (0, 0)
    assert separable.cllr == pytest.approx(1.2097942129)
    found = mixed.auc, mixed.cllr, mixed.min_cllr, mixed.eer_hull
    assert found == pytest.approx((0.9326, 3.61833, 0.40306, 0.116364), abs=1e-5)
    assert [mixed.roc.acceptance_at(far) for far in (0.01, 0.1, 1)] == pytest.approx(
        [0.52, 0.88, 1]
    )


def test_bob_cmc(data):
    with h5py.File(data / "scores/bob/measure/test-cmc.hdf5") as file:
        scores = np.c_[file["data-pos"], file["data-neg"]].T
    labels = np.broadcast_to(np.arange(20)[:, None] == 0, scores.shape)
    assert evaluate(scores, labels).ranking.cmc().tolist() == [0.76, 0.89, 0.96, 0.98, 1]


def test_kaldi_and_nist_lists(data):
    kaldi, lists = data / "formats/kaldi/backend", data / "formats/protocols"
    table = read_scores(kaldi / "scores", kaldi / "trials")
    assert measure(table).eer == pytest.approx(0.16)
    nist = read_scores(lists / "nist_style_output.tsv", lists / "nist_style_key.tsv")
    assert nist.select(table.columns).equals(table[::7])
    labels = [read_trials(path)["target"].to_list() for path in lists.glob("voxceleb1_o_*")]
    assert labels == [[True, False] * 100] * 3
