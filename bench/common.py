"""Timing, and the data that the jobs share."""

import functools
import math
import os
import re
import shutil
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import sameid
from sameid.experiment.voices import synthesize
from sameid.features.audio import read_audio

DATA = Path(os.environ.get("SAMEID_DATA", Path(__file__).parents[2] / "shared" / "data"))
BUILD = Path(__file__).parents[1] / "build"


def fastest(job, repeat=3):
    """The least time in seconds, and the job's result."""
    results = [None]

    def once():
        results[0] = None
        results[0] = job()

    return min(timeit.repeat(once, number=1, repeat=repeat)), results[0]


def side_by_side(ours, theirs, seconds=0.15):
    """The least time of each of two jobs, which must agree.

    They take turns, each long enough for the other's idle threads to stop spinning.
    """
    agree(ours(), theirs(), 0.01)
    times = [], []
    for job, own in [*zip((ours, theirs), times, strict=True)] * 3:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            own.append(timeit.timeit(job, number=1))
    return min(times[0]), min(times[1])


def random(shape, seed=0):
    """Standard normal values in float32."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on_one_core(*command):
    """The command, held to one processor: a pipeline would have one for each of its programs."""
    if not shutil.which("taskset"):
        return command
    return "taskset", "-c", str(min(os.sched_getaffinity(0))), *command


def extra_memory(job):
    """How many GB the process grows by during the job, at its peak. Linux only."""

    def read(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    if not Path("/proc/self/clear_refs").exists():
        return math.nan
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    job()
    return (read("VmHWM") - before) / 1e9


@functools.cache
def audio(count=500):
    """Recordings of about 4 s: real ones if the data are there."""
    with tempfile.TemporaryDirectory() as folder:
        paths = sorted(DATA.glob("speech/speechocean762/*/*.ogg"))
        if not paths:
            print("  (no real data: on synthetic voices)")
            synthesize(Path(folder), count // 10, 10, 4)
            paths = sorted(Path(folder).glob("*/*.wav"))
        return [sameid.Audio(*read_audio(path)) for path in paths[:: len(paths) // count]]


@functools.cache
def recordings():
    """Their 60 features, as in the thesis."""
    return sameid.MFCC(detector=None, normalize="mean-variance").transform(audio())


@functools.cache
def ubm():
    """512 components, trained once and kept under build/."""
    path = BUILD / "bench" / ("ubm.h5" if DATA.is_dir() else "synthetic-ubm.h5")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        sameid.save(sameid.GMM(512).fit(recordings()), path)
    return sameid.load(path)


def statistics(count, squares=False):
    """Of so many recordings, which repeat."""
    return ubm().transform(recordings(), squares)[np.arange(count) % len(recordings())]


def parameters():
    """The UBM's, as the peers take them."""
    return {"weights": ubm().weights_, "means": ubm().means_, "variances": ubm().variances_}


def arrays_of(data):
    """Statistics, as the peers take them."""
    return parameters() | {"counts": data.counts, "sums": data.sums}


def agree(ours, theirs, tolerance=1e-3, who="NumPy"):
    """Refuse to compare the times of different answers."""
    error = np.linalg.norm(np.ravel(ours) - np.ravel(theirs)) / np.linalg.norm(theirs)
    assert error < tolerance, f"sameid and {who} differ by {error:.2g}"
