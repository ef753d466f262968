import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
import trainers
from commands import sameid as command

import sameid
from sameid import SameIdError
from sameid.cli.scale import settings_and_search
from sameid.core import budget, native
from sameid.core.stores import Stored
from sameid.core.workplace import CACHE
from sameid.experiment import cache as caches
from sameid.experiment import comparisons
from sameid.experiment.cache import FileCache, cache_size, caching
from sameid.features import mfcc
from sameid.io.scores import read_scores
from sameid.models import training

SMALL = {"gmm.n_components": 8, "gmm.max_iter": 3}
FEW_COPIES = SMALL | {"augment.min_copies": 0}


@pytest.fixture
def calls(monkeypatch):
    """How often each kind of work is done."""
    seen = {}

    def count(owner, name):
        def counted(*arguments, inner=getattr(owner, name)):  # noqa: B008
            seen[name] = seen.get(name, 0) + 1
            return inner(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(mfcc, "read_audio")
    for name in "assign_clusters", "total_statistics", "statistics", "update_loading":
        count(native, name)
    return seen


def written(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def test_reruns_reuse_what_they_can(voices, tmp_path, calls, cache):
    sameid.run(voices, tmp_path / "plain", ["isv"], FEW_COPIES)
    assert not cache.exists()
    sameid.run(voices, tmp_path / "first", ["isv"], FEW_COPIES, cache=True)
    calls.clear()
    sameid.run(voices, tmp_path / "again", ["isv"], FEW_COPIES, cache=True)
    assert not calls and cache.stat().st_mode & 0o777 == 0o700
    assert written(tmp_path / "plain") == written(tmp_path / "first") == written(tmp_path / "again")
    with sameid.memory("1M"):
        sameid.run(voices, tmp_path / "jfa", ["jfa"], FEW_COPIES, cache=True)
    assert list(calls) == ["update_loading"]
    calls.clear()
    sameid.run(voices, tmp_path / "ubm", ["gmm"], SMALL | {"gmm.max_iter": 4}, cache=True)
    assert list(calls) == ["total_statistics", "statistics"]
    sameid.run(voices, tmp_path / "mfcc", ["gmm"], SMALL | {"mfcc.preemphasis": 0.9}, cache=True)
    assert calls["read_audio"] == 72
    assert {x.suffix for x in cache.iterdir()} == {".entry"}


def test_a_changed_recording_or_version_is_never_served_stale(voices, tmp_path, calls, monkeypatch):
    folder = shutil.copytree(voices, tmp_path / "voices")
    sameid.run(folder, tmp_path / "old", ["gmm"], SMALL, cache=True)
    path = folder / "voice-01/01.wav"
    before, (samples, rate) = path.stat(), soundfile.read(path)
    soundfile.write(path, samples[::-1], rate)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    calls.clear()
    sameid.run(folder, tmp_path / "new", ["gmm"], SMALL, cache=True)
    assert calls["read_audio"] == 16  # its batch
    sameid.run(folder, tmp_path / "plain", ["gmm"], SMALL)
    assert written(tmp_path / "old") != written(tmp_path / "new") == written(tmp_path / "plain")
    calls.clear()
    monkeypatch.setitem(caches.code_version(), "sameid", "another")
    sameid.run(folder, tmp_path / "new", ["gmm"], SMALL, cache=True)
    assert calls["read_audio"] == 72 and calls["total_statistics"]


@pytest.mark.parametrize("size", [None, 1])
def test_training_goes_on_from_every_iteration(monkeypatch, capsys, size):
    trainers.small_shards(monkeypatch)
    corpus = trainers.corpus()
    wanted, put, stops = trainers.train_all(*corpus), FileCache.put, 0

    def fatal(self, key, value):
        stored = put(self, key, value)
        if isinstance(value, dict) and 0 < len(value["history"]) < 3:
            raise KeyboardInterrupt
        return stored

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(budget, "_LEAST", 0)
    monkeypatch.setattr(FileCache, "put", fatal)
    while True:
        try:
            with caching(), sameid.memory(size), sameid.progress():
                assert trainers.train_all(*corpus) == wanted
            break
        except KeyboardInterrupt:
            stops += 1
    said = capsys.readouterr().err
    assert stops > 18 and "k-means: resuming after iteration 1" in said
    for name in "GMM", "ISV", "JFA U", "JFA d", "total variability", "PLDA", "heavy-tailed PLDA":
        assert f"\n{name}: resuming after iteration 2" in said


def test_damaged_entries_are_computed_again(voices, tmp_path, cache, capsys):
    sameid.run(voices, tmp_path / "first", ["gmm"], SMALL, cache=True)
    entries, rng = sorted(cache.glob("*.entry")), random.Random(0)
    sound = [path.read_bytes() for path in entries]
    for number, (path, data) in enumerate(zip(entries, sound, strict=True)):
        at = rng.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        path.write_bytes([flipped, data[:at], b"", sound[number - 1]][number % 4])
    with sameid.progress():
        sameid.run(voices, tmp_path / "again", ["gmm"], SMALL, cache=True)
    assert capsys.readouterr().err.count("is damaged") == len(entries) > 8
    assert written(tmp_path / "first") == written(tmp_path / "again")
    assert [path.read_bytes() for path in entries] == sound


def test_no_change_to_an_entry_passes(cache):
    turned = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    with caching():
        store = CACHE.get()
        store.put("key", {"a": [turned, (None, float("inf"), "text")], "b": np.empty((0, 2))})
        found = store.get("key", read=True)
        assert found["a"][1] == (None, float("inf"), "text") and found["b"].shape == (0, 2)
        assert found["a"][0].flags.fnc and (found["a"][0] == turned).all()
        data = (cache / "key.entry").read_bytes()
        for at in range(len(data)):
            for damaged in data[:at], data[:at] + bytes([data[at] ^ 0x80]) + data[at + 1 :]:
                (cache / "key.entry").write_bytes(damaged)
                assert store.get("key") is None


def test_a_full_disk(voices, tmp_path, monkeypatch, cache):
    def full(array, file, path):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Stored, "written", full)
    with pytest.raises(SameIdError, match="cannot write to the cache.*No space left.*--no-cache"):
        sameid.run(voices, tmp_path / "out", ["gmm"], cache=True)
    assert not list(cache.iterdir()) and not (tmp_path / "out").exists()


def test_the_oldest_entries_go_but_not_those_of_a_live_run(monkeypatch, cache):
    monkeypatch.setenv("SAMEID_CACHE_SIZE", "2.5M")
    with caching():
        for age, key in enumerate("abcd"):
            CACHE.get().put(key, np.zeros(10**6, np.uint8))
            os.utime(cache / f"{key}.entry", (100 - age, 100 - age))
        CACHE.get().get("d")
        caches._trim(cache, 0)  # as another run would
        assert [x.stem for x in cache.glob("*.entry")] == ["d"]
        for age, key in enumerate("efg"):
            CACHE.get().put(key, np.zeros(10**6, np.uint8))
            os.utime(cache / f"{key}.entry", (100 - age, 100 - age))
    assert sorted(x.stem for x in cache.iterdir()) == ["d", "e"] and 2e6 < cache_size() < 2.5e6


def test_two_runs_share_a_cache_that_a_killed_one_left(voices, tmp_path, cache):
    def start(out):
        options = "--system", "gmm", "--set", "gmm.n_components=8", "--out", tmp_path / out
        return subprocess.Popen([sys.executable, "-m", "sameid", "run", voices, *options])

    with start("a") as killed:
        while killed.poll() is None and not any(cache.glob("*.entry")):
            time.sleep(0.005)
        killed.kill()
    assert killed.returncode == -9 and any(cache.glob("sameid-scratch-*"))
    assert [process.wait() for process in [start("a"), start("b")]] == [0, 0]
    sameid.run(voices, tmp_path / "plain", ["gmm"], {"gmm.n_components": 8})
    assert written(tmp_path / "a") == written(tmp_path / "b") == written(tmp_path / "plain")
    assert not any(cache.glob("sameid-scratch-*"))
    facts = json.loads(command("info", "--json").stdout)
    assert facts["cache_size"] == sum(x.stat().st_size for x in cache.iterdir()) > 0


def test_a_search_keeps_the_best_on_dev(voices, tmp_path, calls):
    systems, sizes = ["gmm", "gmm-exact"], [1, 8, 2]
    found = sameid.run(voices, tmp_path / "all", systems, search={"gmm.n_components": sizes})
    assert list(found) == [*systems, "fusion"] and "search" not in found["gmm-exact"]
    assert calls["read_audio"] == 2 * 72  # once for each front end
    alone = [sameid.run(voices, tmp_path / str(x), "gmm", {"gmm.n_components": x}) for x in sizes]
    errors = [x["gmm"]["dev"]["eer"] for x in alone]
    assert [x["dev_eer"] for x in found["gmm"]["search"]] == errors and len(set(errors)) > 1
    best = sizes[np.argmin(errors)]
    assert written(tmp_path / "all/gmm") == written(tmp_path / f"{best}/gmm")
    assert f"picked gmm.n_components={best} (EER on dev" in found["gmm"]["notes"][0]


def test_searches_that_are_refused(voices, tmp_path):
    for search, message in (
        ({"isv.rank": [2, 3]}, "no chosen system has the setting"),
        ({"map.relevance": [4, ""]}, "relevance must be a number"),
        ({"map.relevance": 4}, "needs a list of values"),
        ({"map.relevance": range(1, 99), "gmm.tol": range(99)}, "more than the limit"),
    ):
        with pytest.raises(SameIdError, match=message):
            sameid.run(voices, tmp_path, "gmm", search=search)
    refusal = command("train", voices, "--set", "gmm.tol=1,2", "--out", tmp_path / "m", status=2)
    assert "sameid run compares" in refusal.stderr


def test_the_values_of_set():
    given = "a.b=1, 2.5,none", "a.c=[1,2]", "a.d=[0.9,1.1],[]", "a.e=zt,True", "a.f=zt"
    search = {"a.b": [1, 2.5, "none"], "a.d": [[0.9, 1.1], []], "a.e": ["zt", True]}
    assert settings_and_search([*given]) == ({"a.c": [1, 2], "a.f": "zt"}, search)


def test_scores_do_not_depend_on_their_blocks(monkeypatch, rng):
    vectors, groups = rng.normal(size=(40, 5)), rng.integers(0, 12, 40)
    gallery = sameid.Cosine().enroll(vectors[:6], range(6))
    monkeypatch.setattr(comparisons, "_BLOCK_VECTORS", 7)
    for joined in None, groups:
        wanted = gallery.score(vectors, joined)
        pairs = rng.integers(0, 6, 30), rng.integers(0, wanted.shape[1], 30)
        assert (comparisons._scores(gallery, vectors, joined) == wanted.ravel("F")).all()
        assert (comparisons._scores(gallery, vectors, joined, pairs) == wanted[pairs]).all()


def test_excerpts_follow_their_file(voices, tmp_path, calls):
    path = shutil.copy(voices / "voice-01/01.wav", tmp_path)
    names = [f"{path}#t=0,1", f"{path}#t=0.5"]
    with caching():
        first = np.vstack(sameid.MFCC().transform(names))
        assert (np.vstack(sameid.MFCC().transform(names)) == first).all()
        assert calls["read_audio"] == 2
        shutil.copy(voices / "voice-02/01.wav", path)
        second = np.vstack(sameid.MFCC().transform(names))
    assert (second == np.vstack(sameid.MFCC().transform(names))).all()


@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
def test_faces_in_folds(data, tmp_path):
    lines = ["2\t4"]
    for first in 1, 5:
        for n, image in np.ndindex(4, 3):
            name = f"s{first + n}_{image + 1:04}.pgm"
            shutil.copy(data / f"faces/att/s{first + n}/{image + 1}.pgm", tmp_path / name)
        lines += [f"s{first + n}\t1\t2" for n in range(4)]
        lines += [f"s{first + n}\t3\ts{first + (n + 1) % 4}\t1" for n in range(4)]
    (tmp_path / "pairs.txt").write_text("\n".join(lines))
    rows = [f"{data}/faces/att/s{n}/{x}.pgm,{n}" for n in range(20, 24) for x in (1, 2, 3)]
    (tmp_path / "others.csv").write_text("\n".join(["path,identity", *rows]))
    settings = SMALL | {"dctblocks.framing": "crop", "dctblocks.step": 4, "pixels.framing": "crop"}
    options = {"settings": settings, "background": tmp_path / "others.csv"}
    found = [
        sameid.run(tmp_path / "pairs.txt", tmp_path / "out", ["isv", "pca"], cache=x, **options)
        for x in (False, True, True)
    ]
    assert found[0] == found[1] == found[2]


def test_scores_as_parquet_replace_those_in_csv(voices, tmp_path):
    sameid.run(voices, tmp_path, ["gmm"], SMALL)
    wanted = read_scores(tmp_path / "gmm/scores-eval.csv")
    sameid.run(voices, tmp_path, ["gmm"], SMALL, parquet=True)
    assert not [*tmp_path.glob("gmm/*.csv")]
    assert read_scores(tmp_path / "gmm/scores-eval.parquet").equals(wanted)
