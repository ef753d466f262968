import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from sameid.experiment.voices import synthesize


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
        return capsys.readouterr().out

    return run


def test_voices(example, tmp_path):
    synthesize(tmp_path, people=20, recordings=5, seconds=1.5)
    own, other = map(float, re.findall(r"claims.*llr=(.*)", example("voices.py", tmp_path)))
    assert own > max(other, 0)


def test_faces(example, data, tmp_path):
    for number in range(1, 26):
        few = shutil.ignore_patterns("[5-9].pgm", "10.pgm")
        shutil.copytree(data / f"faces/att/s{number}", tmp_path / f"photos/s{number}", ignore=few)
    lines = example("faces.py", tmp_path / "photos", tmp_path / "staff.h5").splitlines()
    answers = [line.split(" is ") for line in lines]
    assert sum(truth == answer for truth, answer in answers) >= 4
    assert all(answer in (truth, "nobody") for truth, answer in answers)


def test_embeddings(example):
    told = example("embeddings.py")
    assert "accepted=True" in told and "identity=200" in told


def test_custom_step(example):
    plain, clipped = map(float, re.findall(r"EER (.*)%", example("custom_step.py")))
    assert clipped < plain
