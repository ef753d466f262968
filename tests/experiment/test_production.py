"""From ``sameid train`` to decisions, through the command line."""

import json
import shutil
import sys

import numpy as np
import pytest
from commands import sameid as process
from PIL import Image

import sameid
from sameid.cli import execute
from sameid.experiment.voices import synthesize

pytestmark = pytest.mark.filterwarnings("default::sameid.SameIdWarning")


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command in this process, and gives its output: parsed, if it is JSON."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["sameid", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            execute()
        out, error = capsys.readouterr()
        assert stop.value.code == status and "Traceback" not in error, error
        return json.loads(out) if "--json" in arguments else out + error

    return run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """``model.h5``, trained on 32 people, and three others in ``staff`` with a ``calls`` each."""
    folder = tmp_path_factory.mktemp("site")
    synthesize(folder / "train", people=35, recordings=5, seconds=1.5)
    for name in "staff", "calls":
        (folder / name).mkdir()
    for person, name in zip(
        sorted((folder / "train").iterdir()), ["ada", "ben", "Zoe\u0308"], strict=False
    ):
        max(person.iterdir()).rename(folder / "calls" / f"{name}.wav")
        person.rename(folder / "staff" / name)
    told = process("train", folder / "train", "--system", "gmm", "--out", folder / "model.h5")
    assert "Calibrated on 32" in told.stdout and "one sitting" in told.stdout
    return folder


@pytest.fixture
def staff(site, command, tmp_path):
    path = tmp_path / "staff.h5"
    counts = command("enroll", path, site / "staff", "--model", site / "model.h5", "--json")
    assert counts == {"samples": 12, "enrolled": 3, "new": 3, "people": 3}
    return path


def test_verify_identify_and_compare(site, staff, command):
    call, other = site / "calls/ada.wav", site / "calls/ben.wav"
    decision = command("verify", staff, "ada", call, "--json")
    assert decision["accepted"] and decision["llr"] == sameid.load(staff).verify("ada", call).llr
    assert "rejected as ben" in command("verify", staff, "ben", call, status=1)
    assert "accepted" in command("verify", staff, "Zoë", site / "calls/Zoe\u0308.wav")
    command("verify", staff, "ada", call, "--prior", 1e-200, "--costs", 1, 10, status=1)
    found = command("identify", staff, call, other, "-k", 2, "--json")
    assert [x["candidates"][0]["identity"] for x in found] == ["ada", "ben"]
    own = min((site / "staff/ada").iterdir())
    same = command("compare", site / "model.h5", call, own, "--json")
    assert same["llr"] == sameid.load(staff).compare(own, call)
    assert "favours different people" in command("compare", staff, call, other)

    command("remove", staff, "ben")
    assert "(nobody)" in command("identify", staff, other)
    facts = command("info", staff, "--json")
    assert facts["people"] == 2 and facts["calibration"]["people"] == 32
    assert "MFCC, GMM, MAP" in command("info", staff) and sameid.__version__ in command("info")


def test_people_come_one_by_one_or_from_a_list(site, staff, command, tmp_path):
    files, call = sorted((site / "staff/ada").iterdir()), site / "calls/ada.wav"
    rows = [f"{file};ada;Enrol" for file in files[1:]]
    (tmp_path / "list.csv").write_text(
        "\n".join(["Staff", "Path;Identity;Role", *rows, f"{call};ada;probe"])
    )
    start = "--model", site / "model.h5"
    command("enroll", tmp_path / "a.h5", files[0], "--name", "ada", *start)
    command("enroll", tmp_path / "a.h5", tmp_path / "list.csv", *start)
    command("enroll", tmp_path / "b.h5", site / "staff/ada", "--name", "ada", *start)
    llrs = [
        sameid.load(x).verify("ada", call).llr
        for x in (staff, tmp_path / "a.h5", tmp_path / "b.h5")
    ]
    assert llrs == pytest.approx([llrs[0]] * 3, abs=1e-3)
    (tmp_path / "list.csv").write_text(f"path,identity,role\n{call},ada,enorl")
    assert "line 2: 'enorl' is no role" in command("enroll", staff, tmp_path / "list.csv", status=2)


def test_bad_input_changes_nothing(site, staff, command, tmp_path, rng):
    call, model, face = site / "calls/ada.wav", site / "model.h5", tmp_path / "face.png"
    Image.fromarray(rng.integers(0, 255, (80, 64), np.uint8)).save(face)
    other = sameid.load(model).steps[-1].set_params(relevance=9)
    sameid.save(sameid.System(*sameid.load(model).steps[:-1], other), tmp_path / "other.h5")
    (tmp_path / "cut.h5").write_bytes(staff.read_bytes()[:9000])
    before = staff.read_bytes(), model.read_bytes()
    for arguments, message in [
        (["verify", staff, "adda", call], "did you mean 'ada'"),
        (["remove", staff, "ben", "adda"], "did you mean 'ada'"),
        (["verify", staff, "ada", face], "face.png: it is damaged or not audio"),
        (["enroll", staff, call, face, "--name", "di"], "face.png"),
        (["enroll", staff, call], "--name"),
        (["enroll", tmp_path / "new.h5", call, "--name", "di"], "give --model"),
        (
            ["enroll", staff, call, "--name", "di", "--model", tmp_path / "other.h5"],
            "another model",
        ),
        (["enroll", model, call, "--name", "di"], "no gallery"),
        (["verify", tmp_path / "cut.h5", "ada", call], "cut short"),
        (["verify", staff, "ada", call, "--false-accept-rate", 1e-4], "cannot vouch"),
        (["verify", staff, "ada", "key", "--embeddings", "e.npz"], "reads files"),
        (["train", site / "train", "--out", model], "--force"),
        (["calibrate", staff, site / "train", "--out", staff], "--force"),
    ]:
        assert message in command(*arguments, status=2)
    assert before == (staff.read_bytes(), model.read_bytes()) and not (tmp_path / "new.h5").exists()


def test_an_imported_back_end_decides_once_calibrated(command, tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = np.arange(240) // 4
    vectors = rng.normal(size=(60, 12))[people] + rng.normal(0, 0.3, (240, 12))
    np.savez("e.npz", keys=[f"u{n}" for n in range(240)], vectors=vectors)
    rows = [f"u{n},{people[n]}" for n in range(120, 232)]
    (tmp_path / "list.csv").write_text("\n".join(["path,identity", *rows]))
    sameid.export(sameid.PLDA().fit(vectors[:120], people[:120]), "kaldi", "kaldi")
    keyed = "--embeddings", "e.npz"
    command("enroll", "g.h5", "u236", "u237", "--name", "59", "--model", "kaldi", *keyed)
    assert "not calibrated" in command("verify", "g.h5", "59", "u239", *keyed, status=3)
    assert "Calibrated on 28" in command(
        "calibrate", "g.h5", "list.csv", "--out", "g.h5", "--force", *keyed
    )
    command("verify", "g.h5", "59", "u239", *keyed)
    command("verify", "g.h5", "59", "u235", *keyed, status=1)
    assert "not a key" in command("verify", "g.h5", "59", "u999", *keyed, status=2)


def test_a_small_corpus_trains_a_model_that_only_scores(voices, command, tmp_path):
    shutil.copytree(voices, tmp_path / "few")
    (min((tmp_path / "few").iterdir()) / "broken.wav").write_bytes(b"RIFF")
    arguments = "train", tmp_path / "few", "--system", "gmm", "--out", tmp_path / "m.h5"
    assert "broken.wav" in command(*arguments, status=2)
    assert command(*arguments, "--skip-unreadable", "--json")["calibration"] is None


def test_the_model_of_a_run_is_calibrated_on_dev(site, tmp_path):
    sameid.run(site / "train", tmp_path, ["gmm"])
    assert sameid.load(tmp_path / "gmm/model.h5").decider_.people == 8
