"""The manual's code runs, its commands exist, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import commands
import numpy as np
import pytest
from typer.main import get_command

import sameid
from sameid.cli import app
from sameid.experiment.voices import synthesize

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"))


def pages_with(languages):
    pages = [page for page in PAGES if blocks(page, languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def lay_out_voices(request):
    synthesize(Path("recordings"), people=34, recordings=4, seconds=1.5)
    Path("staff").mkdir()
    for folder, name in zip(sorted(Path("recordings").iterdir()), ["ada", "ben"], strict=False):
        folder.rename(f"staff/{name}")
    min(Path("staff/ada").iterdir()).rename("call.wav")
    return {"embed": lambda path: sameid.MFCC().transform([path])[0].mean(0)}


def lay_out_faces(request):
    folder = request.getfixturevalue("data") / "faces/caltech"
    ada, ben, *others = (sorted(x.iterdir()) for x in sorted(folder.iterdir()) if x.is_dir())
    for name, source in zip(["ada", "door", "desk", "ben"], [*ada[:3], ben[0]], strict=True):
        shutil.copy(source, f"{name}.jpg")
    paths = [path for person in others for path in person[:3]]
    return {"paths": paths, "identities": [path.parent.name for path in paths]}


def two_systems(request):
    rng, people = np.random.default_rng(0), np.indices((30, 300)).reshape(2, -1) % 30
    labels = people[0] == people[1]
    names = "scores", "dev_scores", "old_scores", "new_scores"
    given = {"labels": labels, "dev_labels": labels} | {x: rng.normal(3 * labels) for x in names}
    return given | {"enrolled_people": people[0], "probe_people": people[1]}


READERS_HAVE = {
    "README.md": lay_out_voices,
    "choosing.md": lay_out_voices,
    "evaluation.md": two_systems,
    "faces.md": lay_out_faces,
}


@pages_with("python|sh")
@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = READERS_HAVE.get(page.name, lambda request: {})(request)
    for language, code in blocks(page, "python|sh"):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            assert commands.sameid(*shlex.split(line, comments=True)[1:]).stdout, line


@pages_with("toml")
def test_the_recipes_load(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("exp/diag_ubm").mkdir(parents=True)
    ubm = sameid.GMM.from_parameters([1], [[0]], [[1]])
    sameid.export(ubm, "exp/diag_ubm/final.dubm", "kaldi")
    for _, text in blocks(page, "toml"):
        Path("mine.toml").write_text(text)
        assert sameid.recipe("mine.toml").steps


def test_every_printed_command_has_its_options():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    printed = re.findall(r"(?m)(?:^    |`)sameid ([a-z]+) ([^`#\n]*)", text)
    assert len(printed) > 50
    known = get_command(app).commands
    for name, arguments in printed:
        options = {x for parameter in known[name].params for x in parameter.opts}
        assert {*re.findall(r"--[a-z-]+", arguments)} <= options, (name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]
