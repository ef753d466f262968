import errno
import gc
import operator
import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
import weakref

import h5py
import numpy as np
import pytest
import synthetic
import trainers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sameid
from sameid import SameIdError
from sameid.core import budget, scratch
from sameid.core.stores import Rows, Stored, spilled
from sameid.core.workplace import tree_sum
from sameid.models import frames, subspace


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def no_room(monkeypatch):
    """Opens a block in which nothing fits."""
    monkeypatch.setattr(budget, "_LEAST", 0)
    return lambda: sameid.memory(1)


def spills(folder):
    return list(folder.glob("sameid-scratch-*/*"))


def test_every_trainer_gives_the_same_bits_for_any_budget(monkeypatch, no_room):
    trainers.small_shards(monkeypatch)
    recordings, people = trainers.corpus()
    wanted = trainers.train_all(recordings, people)
    with no_room(), sameid.threads(3):
        assert trainers.train_all([*map(spilled, recordings)], people) == wanted
    for room in 10_000, 30_000, 60_000:  # some of the data fit
        gc.collect()
        with sameid.memory(4 * (budget._total + room)):
            assert trainers.train_all([*map(spilled, recordings)], people) == wanted


class Lazy:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, number):
        return self.items[number].copy()


def test_memory_maps_datasets_and_lazy_sequences(monkeypatch, folder, no_room):
    trainers.small_shards(monkeypatch)
    recordings, people = trainers.corpus()
    wanted, whole = trainers.train_all(recordings, people), np.concatenate(recordings)
    np.save(folder / "frames.npy", whole)
    mapped = np.load(folder / "frames.npy", "r")
    ends = np.cumsum([len(x) for x in recordings])
    with h5py.File(folder / "frames.h5", "w") as file, no_room():
        datasets = [file.create_dataset(str(i), data=x) for i, x in enumerate(recordings)]
        for source in Lazy(recordings), datasets, np.split(mapped, ends[:-1]):
            assert trainers.train_all(source, people) == wanted
        for source in mapped, file.create_dataset("all", data=whole), spilled(whole):
            ubm = sameid.GMM(8, kmeans_iter=2, max_iter=3, tol=0).fit(source)
            assert ubm.means_.tobytes() == wanted["ubm.means_"]
            assert_array_equal(ubm.score_samples(source), ubm.score_samples(whole))

        statistics = ubm.transform(recordings, squares=True)
        counts, sums, squares = (
            file.create_dataset(name, data=getattr(statistics, name))
            for name in ("counts", "sums", "squares")
        )
        given = sameid.Statistics(counts, sums, ubm, squares)
        loading = sameid.IVector(6, max_iter=3, tol=0).fit(given).loading_
        assert not given.in_memory and loading.tobytes() == wanted["ivector.loading_"]


def test_private_changes_to_a_memory_map_are_seen(folder, rng):
    np.save(folder / "frames.npy", rng.normal(size=(5000, 3)))
    mapped = np.load(folder / "frames.npy", "c")
    mapped += 100
    assert sameid.GMM(1, max_iter=2).fit(mapped).means_.min() > 99


def test_a_bad_value_on_disk_is_found(folder, rng, monkeypatch):
    trainers.small_shards(monkeypatch)
    values = rng.normal(size=(9000, 3))
    values[7777, 1] = np.nan
    with h5py.File(folder / "frames.h5", "w") as file:
        with pytest.raises(SameIdError, match="frames: row 7777 holds nan"):
            sameid.GMM(2).fit(file.create_dataset("frames", data=values))
        with pytest.raises(SameIdError, match="must be real numbers"):
            sameid.GMM(2).fit(file.create_dataset("text", data=[[b"a", b"b"]] * 9, dtype="S1"))


def test_memory_does_not_grow_with_the_data(monkeypatch, no_room):
    monkeypatch.setattr(frames, "SHARD_FRAMES", 2000)
    monkeypatch.setattr(frames, "_BATCH_RECORDINGS", 50)
    monkeypatch.setattr(subspace, "PIECE_ITEMS", 50)
    rng = np.random.default_rng(0)
    ubm = sameid.GMM.from_parameters(*synthetic.mixture(rng, 64, 40))
    stock = [spilled(rng.normal(size=(100, 40)).astype(np.float32)) for _ in range(50)]

    def peak(count):
        tracemalloc.start()
        recordings, people = stock * (count // 50), np.arange(count) // 2
        sameid.GMM(init=ubm, max_iter=1).fit(recordings)
        statistics = ubm.transform(recordings, squares=True)
        sameid.ISV(2, max_iter=2).fit(statistics, people)
        sameid.JFA(2, 2, max_iter=1, update_diagonal=True).fit(statistics, people)
        sameid.IVector(2, max_iter=1).fit(statistics).transform(statistics)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    with no_room(), sameid.core.errors.quietly():
        small, large = peak(600), peak(3000)
    assert large - small < 0.1 * 2400 * ubm.means_.size * 4


def test_features_past_the_budget_go_to_disk_until_they_are_dropped(voices, folder, no_room):
    paths = sorted(voices.glob("*/*.wav"))[:5]
    with no_room():
        stored = sameid.MFCC().transform(paths)
    assert len(spills(folder)) == 5 and spills(folder)[0].parent.stat().st_mode & 0o777 == 0o700
    for found, wanted in zip(stored, sameid.MFCC().transform(paths), strict=True):
        assert isinstance(found, Stored) and found.shape == wanted.shape
        for key in slice(None), slice(3, 9), slice(5, 5), slice(None, None, -2), -1, 4, (2, 3):
            assert_array_equal(found[key], wanted[key])
    del stored, found
    assert not spills(folder)


def test_stored_statistics_save_and_pickle_by_value(folder, no_room):
    ubm, recordings, _ = synthetic.speakers(np.random.default_rng(0))
    with no_room():
        stored = ubm.transform(recordings)[::-1]
    sameid.save(stored, folder / "statistics.h5")
    pickled = pickle.dumps(stored)
    with pytest.raises(ValueError, match="read-only"):
        stored.sums[0] = 0
    del stored
    assert not spills(folder)
    for copy in pickle.loads(pickled), sameid.load(folder / "statistics.h5"):
        assert_array_equal(copy.sums, ubm.transform(recordings).sums[::-1])


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.data())
def test_rows_index_like_an_array(sizes, data):
    wanted = np.arange(sum(sizes) * 2, dtype=np.float32).reshape(-1, 2)
    parts = np.split(wanted, np.cumsum(sizes)[:-1])
    rows = Rows.of(*(spilled(x) if data.draw(st.booleans()) else x for x in parts))
    for _ in range(3):
        picks = (
            st.lists(st.integers(-len(wanted), len(wanted) - 1)) if len(wanted) else st.nothing()
        )
        key = data.draw(st.slices(len(wanted)) | picks)
        rows, wanted = Rows.of(rows[key], rows), np.vstack([wanted[key], wanted])
        assert_array_equal(rows, wanted)
        assert_array_equal(pickle.loads(pickle.dumps(rows)), wanted)


def test_the_tree_adds_each_part_once_and_in_order():
    for count in 1, 2, 8, 9, 64, 65, 600:
        assert tree_sum(count, lambda at: [at], operator.add) == list(range(count))
    assert tree_sum(10, str, "({}+{})".format) == "((((((((0+1)+2)+3)+4)+5)+6)+7)+(8+9))"


def test_a_full_disk_and_a_lost_file(monkeypatch, folder, no_room):
    ubm, recordings, _ = synthetic.speakers(np.random.default_rng(0))
    stored = spilled(recordings[0])
    os.truncate(stored.path, 100)
    with pytest.raises(SameIdError, match="were cut short"):
        ubm.transform([stored])
    del stored

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Stored, "written", full)
    with no_room(), pytest.raises(SameIdError, match="No space left.*raise --memory"):
        ubm.transform(recordings)
    gc.collect()
    assert not spills(folder)


def test_a_killed_process_is_cleared_up_after(folder):
    code = "import os, numpy; from sameid.core.stores import spilled; x = spilled(numpy.ones(9))"
    subprocess.run(
        [sys.executable, "-c", f"{code}; os.kill(os.getpid(), 9)"],
        env=os.environ | {"TMPDIR": str(folder)},
    )
    assert len(spills(folder)) == 1
    mine = spilled(np.ones(3))
    assert [str(x) for x in spills(folder)] == [mine.path]
    assert len(scratch.live_folders(folder)) == 1 and len(spills(folder)) == 1


def test_sizes():
    sizes = {"4G": 4e9, " 1.5 gb": 1.5e9, "2GiB": 2**31, "500m": 5e8, 10**7: 1e7, 4e9: 4e9}
    assert {x: budget.as_bytes(x, "size") for x in sizes} == sizes
    for wrong in "4", 8, "-1G", "", "G", "4 gigs", "nan", True:
        with pytest.raises(SameIdError, match="such as 500M or 4G"), sameid.memory(wrong):
            pass


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/jobs/7", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(folder, line, file):
    files = {"proc/self/cgroup": f"1:cpu:/\n{line}\n", "sys/fs/cgroup/jobs/7/memory.max": "max\n"}
    for name, text in (files | {f"sys/fs/cgroup/{file}": "123456789\n"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert budget.machine_memory(folder) == 123456789


def test_training_lets_go_of_its_frames_without_a_collection(rng):
    frames = rng.standard_normal((500, 3), np.float32)
    alive = weakref.ref(frames)
    gc.disable()
    try:
        sameid.GMM(2).fit(frames)
        del frames
        assert alive() is None
    finally:
        gc.enable()
