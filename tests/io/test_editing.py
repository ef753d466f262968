import multiprocessing
import signal
import stat

import numpy as np
import pytest

import sameid
from sameid import SameIdError

# Children start from a server that has sameid loaded, and no threads.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["sameid.io.editing"])


@pytest.fixture
def path(tmp_path):
    sameid.save(sameid.Cosine().enroll(np.eye(3), ["ada", "ben", "cy"]), tmp_path / "staff.h5")
    return tmp_path / "staff.h5"


def start(code, **names):
    process = PROCESSES.Process(target=exec, args=(f"import os, sys, sameid\n{code}", names))
    process.start()
    return process


def test_eight_processes_lose_nobody(tmp_path):
    code = """
for turn in range(5):
    with sameid.edit(path, default=sameid.System(sameid.Cosine()).gallery()) as gallery:
        gallery.add([[1, number, turn]], [f"{number}-{turn}"])"""
    processes = [start(code, path=tmp_path / "new.h5", number=number) for number in range(8)]
    for process in processes:
        process.join()
    assert len(sameid.load(tmp_path / "new.h5")) == 40
    assert stat.S_IMODE((tmp_path / "new.h5").stat().st_mode) == 0o600


def test_a_writer_killed_at_any_point_leaves_a_whole_file_and_no_lock(path):
    code = """
def count(frame, event, argument):
    global calls
    calls -= event == "c_call"
    if not calls:
        os.kill(os.getpid(), 9)
with sameid.edit(path) as gallery:
    gallery.add([[1, 2, 3]], [calls])
    sys.setprofile(count)"""
    calls, left_a_partial = 1, False
    while True:
        before = sameid.load(path).identities.tolist()
        (process := start(code, path=path, calls=calls)).join()
        assert sameid.load(path).identities.tolist() in (before, [*before, calls])
        if process.exitcode != -signal.SIGKILL:
            break
        left_a_partial |= any(path.parent.glob(".*.partial"))
        calls += 1 + calls // 3
    assert process.exitcode == 0 and calls in sameid.load(path)
    assert left_a_partial and not any(path.parent.glob(".*.partial"))


def test_a_full_disk_leaves_the_old_file(path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 100, 5000, 60_000:
        try:
            with (
                pytest.raises(SameIdError, match=r"cannot write .*staff\.h5"),
                sameid.edit(path) as gallery,
            ):
                gallery.add(np.ones((5000, 3)), range(5000))
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == before and not any(path.parent.glob(".*.partial"))


def test_an_error_in_the_block_saves_nothing(path):
    with pytest.raises(SameIdError, match="did you mean 'ada'"), sameid.edit(path) as gallery:
        gallery.remove("ben").remove("adda")
    assert len(sameid.load(path)) == 3


def test_a_gallery_can_be_emptied_and_filled_again(path):
    with sameid.edit(path) as gallery:
        gallery.remove(["ada", "ben", "cy"])
    with sameid.edit(path) as gallery:
        assert not len(gallery)
        gallery.add([[0, 1, 1]], ["di"])
    assert sameid.load(path).identities.tolist() == ["di"]


def test_missing_and_foreign_files_are_not_edited(tmp_path):
    (tmp_path / "mean.vec").write_text("[ 1 2 ]\n")
    for name, message in ("none.h5", "no such file"), ("mean.vec", "another toolkit's"):
        with pytest.raises(SameIdError, match=message), sameid.edit(tmp_path / name):
            pass
    assert (tmp_path / "mean.vec").read_text() == "[ 1 2 ]\n"
