"""Bob's model files, against the scores that Bob's own tests store."""

import pickle
import shutil

import h5py
import numpy as np
import pytest
import synthetic
from commands import sameid as command
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

import sameid
from sameid import GMM, MAP, SameIdError, SameIdWarning, System, load
from sameid.io.arrays import read_arrays

STORED = {
    "isv_projector": 0.02136784,
    "jfa_enroller": 0.02225812,
    "ivector_projector": -0.00187151,
    "ivector2_projector": 1.21879822,
    "ivector3_projector": 0.29541486,
}


@pytest.fixture(scope="module")
def file(data):
    return lambda name, folder="bio_gmm_2x": data / "formats" / "bob" / folder / f"{name}.hdf5"


def system_in(file, name):
    return load(file(name), ubm=file("gmm_projector") if name == "jfa_enroller" else None)


def score(system, enrolled, probe):
    return system.enroll(enrolled, ["ada"] * len(enrolled)).score(probe)[0, 0]


def write(path, arrays):
    with h5py.File(path, "w") as stream:
        stream.update(arrays)
    return path


@pytest.mark.parametrize("name", STORED)
def test_a_system_gives_its_stored_score_also_saved_and_frozen(file, bob_inputs, tmp_path, name):
    system, enrolled, probe = system_in(file, name), bob_inputs["enroll"], bob_inputs["probe"]
    assert (own := score(system, enrolled, probe)) == pytest.approx(STORED[name], abs=1e-5)
    sameid.save(system.enroll(enrolled[:2], ["ada"] * 2), tmp_path / "gallery.h5")
    later = load(tmp_path / "gallery.h5").add(enrolled[2:], ["ada"] * 3)
    assert later.score(probe)[0, 0] == pytest.approx(own, abs=1e-5)
    frozen = System(*map(FrozenEstimator, system.steps)).fit(enrolled, [0, 0, 1, 1, 1])
    sameid.save(frozen, tmp_path / "frozen.h5")
    assert score(load(tmp_path / "frozen.h5"), enrolled, probe) == own


def test_a_ubm_gives_both_stored_scores(file, bob_inputs):
    ubm, enrolled = load(file("gmm_projector")), bob_inputs["enroll_gmm"]
    linear = System(FrozenEstimator(ubm), MAP()).fit(enrolled, range(5))
    assert score(linear, enrolled, bob_inputs["probe"]) == pytest.approx(-0.01676570, abs=1e-6)
    exact = sameid.LikelihoodRatio(ubm).fit(enrolled)
    assert score(exact, enrolled, bob_inputs["probe"]) == pytest.approx(-0.40840148, abs=1e-5)
    client = load(file("gmm_model"))
    ratio = client.score(bob_inputs["probe"]) - ubm.score(bob_inputs["probe"])
    assert ratio == pytest.approx(-0.40840148, abs=1e-5)


def test_bob_3s_stored_score(file):
    ubm, client = (load(file(x, "bio_gmm_3x")) for x in ("gmm_ubm", "gmm_enrolled"))
    probe = load(file("gmm_projected", "bio_gmm_3x"), ubm=ubm)
    total = ((client.means_ - ubm.means_) / ubm.variances_ * probe.sums).sum()
    assert total / probe.counts.sum() == pytest.approx(0.6509, abs=5e-5)


@pytest.mark.parametrize("name", ["gmm", "isv"])
def test_statistics_equal_those_of_their_frames(file, bob_inputs, name):
    stored = load(file(f"{name}_projected"), ubm=file(f"{name}_projector"))
    own = stored.ubm.transform(bob_inputs["probe"], squares=True)
    for part in "counts", "sums", "squares":
        assert_allclose(getattr(stored, part), getattr(own, part), rtol=1e-4, atol=1e-3)


def test_every_layout_of_a_gmm_and_of_statistics(file):
    old, new = (load(file("gmm_MAP", f"learn_em_{x}x")) for x in "23")
    assert_allclose(old.means_, new.means_, atol=1e-2)
    assert_allclose(old.variances_, new.variances_)
    first, second = (load(file("stats", f"learn_em_{x}x"), ubm=old) for x in "23")
    assert_allclose(first.counts, [[211.18398658, 60.81601342]])
    assert_allclose(first.squares, second.squares)
    assert load(file("faithful.torch3_f64", "learn_em_2x")).shape == (272, 2)


@pytest.mark.parametrize("name", ["plda", "plda_nopca"])
def test_plda_gives_a_stored_clients_likelihood(file, bob, name):
    model = load(file(f"{name}_enroller", "plda_2x"))
    system = model if name == "plda" else System(model)
    vector = system.transform(np.random.RandomState(84).random((1, 200)) * 255)
    wanted = bob(f"plda_2x/{name}_model", "loglikelihood")
    assert system.steps[-1].log_likelihood(vector) == pytest.approx(wanted, abs=1e-6)


def test_the_arrays_of_bob_3(bob_cases, tmp_path):
    case = bob_cases["ivector"]
    ubm, probe = GMM.from_parameters(**case["ubm"]), case["probe"]
    np.savez(tmp_path / "t.npz", T=case["T"], sigma=case["sigma"])
    sums = {"T": 1, "n": probe["n"], "sumPx": probe["sum_px"], "sumPxx": np.zeros((2, 3))}
    statistics = load(write(tmp_path / "s.hdf5", sums), ubm=ubm)
    vector = load(tmp_path / "t.npz", ubm=ubm).transform(statistics)[0]
    assert_allclose(vector, case["ivector"], atol=1e-6)
    np.savez(tmp_path / "u.npz", U=np.ones((6, 2)), D=np.sqrt(ubm.variances_.ravel() / 16))
    assert load(tmp_path / "u.npz", ubm=ubm).steps[-1].relevance == 16


def test_a_linear_machine_divides_and_adds(rng, tmp_path):
    sub, div, weights, biases = (rng.uniform(1, 2, x) for x in (3, 3, (3, 2), 2))
    arrays = {"input_sub": sub, "input_div": div, "weights": weights, "biases": biases}
    activation = "bob.learn.activation.Activation."
    linear = write(tmp_path / "a", arrays | {"activation/id": activation + "Identity"})
    assert_allclose(load(linear).transform(np.eye(3)), (np.eye(3) - sub) / div @ weights + biases)
    with pytest.raises(SameIdError, match="Logistic; only linear"):
        load(write(tmp_path / "b", arrays | {"activation/id": activation + "Logistic"}))


@pytest.mark.parametrize(("to", "folder"), [("bob", "learn_em_3x"), ("bob2", "learn_em_2x")])
def test_a_written_gmm_has_bobs_own_datasets(file, rng, tmp_path, to, folder):
    sameid.export(load(file("gmm_ML", folder)), tmp_path / "small", to)
    ours, bobs = read_arrays(tmp_path / "small"), read_arrays(file("gmm_ML", folder))
    assert ours.keys() == bobs.keys() and ours.pop("trainer", "ml") == "ml"
    for name, values in ours.items():
        assert values.dtype == bobs[name].dtype
        assert values.shape == bobs[name].shape or "thresholds" in name
        assert_allclose(values, bobs[name], atol=1e-12)
    large = GMM.from_parameters(*synthetic.mixture(rng, 12))  # m_gaussians10 sorts before 2
    sameid.export(large, tmp_path / "large", to)
    assert_array_equal(load(tmp_path / "large").means_, large.means_)


def test_from_the_shell(file, bob_inputs, tmp_path):
    jfa = tmp_path / "jfa.h5"
    command("convert", file("jfa_enroller"), jfa, "--ubm", file("gmm_projector"))
    for name, frames in zip("abcdep", [*bob_inputs["enroll"], bob_inputs["probe"]], strict=True):
        write(tmp_path / f"{name}.hdf5", {"array": frames})
    (tmp_path / "people").write_text("ada a.hdf5 b.hdf5 c.hdf5 d.hdf5 e.hdf5\n")
    (tmp_path / "trials").write_text("ada p.hdf5 target\n")
    command("score", jfa, "trials", "--enroll", "people", "--out", "scores", cwd=tmp_path)
    assert np.loadtxt(tmp_path / "scores", usecols=2) == pytest.approx(0.02225812, abs=1e-5)
    command("convert", jfa, tmp_path / "ubm", "--to", "bob", "--step", "gmm")
    assert_array_equal(load(tmp_path / "ubm").means_, load(file("gmm_projector")).means_)


def test_refusals(file, tmp_path):
    small, other = file("gmm_ML", "learn_em_2x"), file("gmm_projector")
    (tmp_path / "isv.pkl").write_bytes(pickle.dumps([]))
    for path, ubm, message in [
        (file("gmm_projected"), None, "gmm_projected.hdf5: .*without its UBM"),
        (file("gmm_projected"), small, r"sumPx has the shape \(2, 45\).*\(2, 2\)"),
        (file("jfa_enroller"), small, r"U has the shape \(90, 2\)"),
        (file("jfa_enroller"), file("plda_nopca_enroller", "plda_2x"), "GMM, not the PLDA in"),
        (file("jfa_enroller"), GMM(2), "not fitted"),
        (file("isv_projector"), other, "holds its own"),
        (file("isv_model"), None, "enrol the person again"),
        (file("ivector2_model"), None, "enrol the person again"),
        (tmp_path / "isv.pkl", None, "it is a pickle"),
    ]:
        with pytest.raises(SameIdError, match=message):
            load(path, ubm=ubm)
    for to in "bob", "kaldi":
        with pytest.raises(SameIdError, match="--step gmm"):
            sameid.export(load(file("isv_projector")), tmp_path / "out", to)


def test_an_isv_over_the_wrong_ubm_is_doubted(file, bob_inputs, tmp_path):
    arrays = read_arrays(file("isv_projector"))
    bare = write(tmp_path / "isv", {x: arrays[f"Enroller/{x}"] for x in "Ud"})
    inputs = bob_inputs["enroll"], bob_inputs["probe"]
    right = load(bare, ubm=load(file("isv_projector")))
    assert score(right, *inputs) == pytest.approx(STORED["isv_projector"], abs=1e-5)
    with pytest.warns(SameIdWarning, match="another UBM"):
        assert np.isfinite(score(load(bare, ubm=file("gmm_projector")), *inputs))


DAMAGE = [None, 0, -1, np.nan, 1e300, "text", [], np.ones(3), np.ones((2, 0)), np.ones((2, 2, 2))]


@settings(max_examples=150)
@given(st.sampled_from([*STORED, "gmm_projected"]), st.integers(0, 99), st.sampled_from(DAMAGE))
@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
def test_a_damaged_file_scores_or_is_refused(file, bob_inputs, tmp_path_factory, name, n, damage):
    path = shutil.copyfile(file(name), tmp_path_factory.mktemp("fuzz") / "model")
    names = [*read_arrays(path)]
    with h5py.File(path, "r+") as stream:
        shape = stream.pop(target := names[n % len(names)]).shape
        if damage is not None:
            stream[target] = np.full(shape, damage) if isinstance(damage, int | float) else damage
    try:
        model = load(path, ubm=None if name.endswith("projector") else file("gmm_projector"))
        if isinstance(model, System):
            assert np.isfinite(score(model, bob_inputs["enroll"], bob_inputs["probe"]))
    except SameIdError:
        pass
