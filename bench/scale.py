"""Past memory and past one process: ``python -m bench.scale JOB [THREADS]``. See docs/scale.md.

Data are synthetic, lie under TMPDIR, and are deleted afterwards. Memory is read from Linux's /proc.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import sameid
from bench.common import DATA
from sameid.core.arrays import blocks
from sameid.core.errors import quietly
from sameid.core.stores import kept, spilled
from sameid.models.frames import SHARD_FRAMES

COMPONENTS, WIDTH, FRAMES = 512, 60, 300
MEANS = np.random.default_rng(0).normal(0, 0.8, (COMPONENTS, WIDTH)).astype(np.float32)
START = sameid.GMM.from_parameters(np.ones(COMPONENTS) / COMPONENTS, MEANS, np.ones_like(MEANS))


@contextmanager
def measured(name, figures=None):
    """Print the block's time, and the whole process's largest size during it."""
    Path("/proc/self/clear_refs").write_text("5")
    start, used = time.perf_counter(), time.process_time()
    yield
    seconds, used = time.perf_counter() - start, time.process_time() - used
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-9
    print(f"{name:44} {seconds:8.2f} s {used:8.2f} s of processor {peak:6.2f} GB", flush=True)
    if figures is not None:
        figures.append(seconds)


def frame_blocks(count):
    rng = np.random.default_rng(1)
    for part in blocks(count, SHARD_FRAMES):
        size = part.stop - part.start
        yield rng.standard_normal((size, WIDTH), np.float32) + MEANS[rng.integers(512, size=size)]


def frame_file(folder, count):
    """A memory map of so many frames."""
    with (folder / "frames").open("wb") as file:
        for block in frame_blocks(count):
            block.tofile(file)
    return np.memmap(folder / "frames", np.float32, "r", shape=(count, WIDTH))


def recordings(people, each, seed=0):
    """Frames with planted voices and sessions, within the memory budget; and their identities."""
    loading = np.random.default_rng(2).normal(0, 0.02, (60, MEANS.size)).astype(np.float32)
    rng, made = np.random.default_rng(seed), []
    for part in blocks(people, 50):
        voices = rng.standard_normal((part.stop - part.start, 30)).repeat(each, 0)
        sessions = rng.standard_normal((len(voices), 60))
        sessions[:, :30] = voices + 0.7 * sessions[:, :30]
        for offset in sessions.astype(np.float32) @ loading:
            picks = rng.integers(COMPONENTS, size=FRAMES)
            noise = rng.standard_normal((FRAMES, WIDTH), np.float32)
            made.append(kept(noise + MEANS[picks] + offset.reshape(MEANS.shape)[picks]))
    return made, np.arange(people).repeat(each)


def large(folder):
    """A UBM on 100 M frames in a memory map: seeding, and 2 iterations each of k-means and EM."""
    frames = frame_file(folder, 10**8)
    with measured(f"UBM on {frames.nbytes / 1e9:.0f} GB"):
        ubm = sameid.GMM(COMPONENTS, kmeans_iter=2, max_iter=2, tol=0).fit(frames)
    print("log-likelihoods", ubm.history_)


def streaming(folder):
    """An EM iteration on 20 M frames, in memory and from the page cache: the best of 2 turns."""
    mapped, seconds, found = frame_file(folder, 2 * 10**7), {}, []
    sources = {
        "in memory": np.fromfile(mapped.filename, np.float32).reshape(mapped.shape),
        "a memory map": mapped,
        "stored recordings of 1,000 frames": [
            spilled(mapped[x]) for x in blocks(len(mapped), 1000)
        ],
    }
    os.sync()
    for name, frames in [*sources.items()] * 2:
        with sameid.memory("1M"), measured(name, seconds.setdefault(name, [])):
            found.append(sameid.GMM(init=START, max_iter=1).fit(frames).means_)
        assert (found[-1] == found[0]).all()
    for name, times in seconds.items():
        print(f"{name}: {min(seconds['in memory']) / min(times):.0%} of the speed in memory")


def growth(folder):
    """One iteration of each trainer, on 1x and 10x the data, with all of it on disk."""
    once = {"max_iter": 1, "tol": 0}
    with sameid.memory("1M"), quietly():
        frames, people = recordings(2500, 10)
        for size in 2500, 25000:
            with measured(f"k-means, {size * FRAMES:,} frames"):
                sameid.KMeans(COMPONENTS, init=MEANS, **once).fit(frames[:size])
            with measured(f"GMM, {size * FRAMES:,} frames"):
                sameid.GMM(init=START, **once).fit(frames[:size])
            with measured(f"statistics, {size:,} recordings"):
                statistics = START.transform(frames[:size])
            os.sync()
            for model in (
                sameid.ISV(200, **once),
                sameid.JFA(100, 100, **once),
                sameid.IVector(400, **once),
            ):
                with measured(f"{type(model).__name__}, {size:,} recordings"):
                    model.fit(statistics, people[:size])
            del model
    for size in 10**5, 10**6:
        rng, people = np.random.default_rng(0), np.arange(size) // 100
        with (folder / "vectors").open("wb") as file:
            for _ in range(size // 10**4):
                centres = rng.standard_normal((100, 400), np.float32).repeat(100, 0)
                (centres + rng.standard_normal(centres.shape, np.float32)).tofile(file)
        vectors = np.memmap(folder / "vectors", np.float32, "r", shape=(size, 400))
        with measured(f"PLDA, {size:,} vectors"):
            sameid.PLDA(shrinkage=0, **once).fit(vectors, people)
        del vectors


def recipe(folder, iterations=2):
    """The thesis's speaker recipes on 50,000 recordings, then 64 M trials, with --memory 4G."""
    short = {"max_iter": iterations}
    steps = sameid.recipe("thesis-ivector-plda").named_steps
    ubm = steps["gmm"].set_params(kmeans_iter=iterations, **short)
    isv = sameid.recipe("thesis-isv").named_steps["isv"].set_params(tol=0, **short)
    extractor = steps["ivector"].set_params(**short)
    back_end = sameid.System(*[*steps.values()][3:], folds=0)
    with sameid.memory("4G"), sameid.progress():
        with measured("making 50,000 + 16,000 recordings"):
            (frames, people), (tested, owners) = recordings(5000, 10), recordings(8000, 2, seed=1)
        with measured(f"UBM, {iterations} + {iterations} iterations"):
            ubm.fit(frames)
        with measured("statistics"):
            statistics, tested = ubm.transform(frames, squares=True), ubm.transform(tested)
        del frames
        with measured(f"ISV {isv.rank}, {iterations} iterations"):
            isv.fit(statistics, people)
        with measured(f"T {extractor.rank}, {iterations} iterations"):
            extractor.fit(statistics)
        with measured("i-vectors"):
            vectors, tested = extractor.transform(statistics), extractor.transform(tested)
        with measured(f"whitening, WCCN and PLDA, {steps['plda'].max_iter} iterations"):
            back_end.fit(vectors, people)
        with measured("enrolment and scores"):
            scores = back_end.enroll(tested[::2], owners[::2]).score(tested[1::2])
        with measured(f"evaluation of {scores.size:,} trials"):
            found = sameid.evaluate(scores, np.eye(len(scores), dtype=bool))
    print(f"EER {found.eer:.2%}")


def workers(folder):
    """EM on 10 M stored frames in one process, and on 1 and 2 workers with a thread each."""
    frames, seconds, found = [*map(spilled, frame_blocks(10**7))], [], []
    os.sync()

    def loopback():
        return int(re.search(r"lo: *(\d+)", Path("/proc/net/dev").read_text())[1])

    for place in None, "local:1", "local:2":
        with sameid.threads(1), sameid.memory("1M"), sameid.cluster(place):
            before = loopback()
            with measured(place or "one process", seconds):
                found.append(sameid.GMM(init=START, max_iter=6, tol=0).fit(frames).means_)
            moved = (loopback() - before) / 6e6
        print(f"  {seconds[0] / seconds[-1]:.2f}x one process; {moved:.1f} MB an iteration")
        assert (found[-1] == found[0]).all()
    print(f"two workers are {seconds[1] / seconds[2]:.2f}x one")


def kills(folder):
    """``kill -9`` at ten random moments of a run on real speech, each followed by a rerun."""
    command = [sys.executable, "-m", "sameid", "run", DATA / "speech/voxforge/protocol.csv"]
    command += ["--system", "thesis-isv", "--set", "isv.rank=50", "--out", folder / "out"]
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")

    def finish():
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        files = {x: x.read_bytes() for x in (folder / "out").rglob("*") if x.is_file()}
        for name in "cache", "out":
            shutil.rmtree(folder / name)
        return files, re.findall(".*(?:resuming|from the cache).*", said)

    start, (wanted, _) = time.perf_counter(), finish()
    seconds, rng, done = time.perf_counter() - start, random.Random(0), 0
    while done < 10:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            time.sleep(moment := rng.uniform(0, seconds))
            run.kill()
        files, resumed = finish()
        assert files == wanted
        done += run.returncode == -9
        print(
            f"status {run.returncode} at {moment:.1f} s; the same files;", *resumed[-1:], flush=True
        )


JOBS = {job.__name__: job for job in (large, streaming, growth, recipe, workers, kills)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(f"choose from {', '.join(JOBS)}")
    print(JOBS[sys.argv[1]].__doc__)
    with tempfile.TemporaryDirectory() as place, sameid.threads(int([*sys.argv, 1][2])):
        JOBS[sys.argv[1]](Path(place))
