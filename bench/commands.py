"""Whole commands, on all cores and with an empty cache: ``python -m bench.commands [NAME...]``.

Where Linux's ``perf`` works, it also says in which libraries the processor's time went.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter

from bench.common import DATA

SPEECH = DATA / "speech/speechocean762/protocol.csv"
VECTORS = DATA / "embeddings/ge2e"
RUNS = {
    "speech": [SPEECH],
    "speech-gmm": [SPEECH, "--system", "gmm"],
    "voxforge": [DATA / "speech/voxforge/protocol.csv"],
    "yaleb": [DATA / "faces/yaleb/protocol.csv"],
    "att": [DATA / "faces/att/protocol.csv"],
    "photographs": [DATA / "faces/caltech"],
    "embeddings": [VECTORS / "protocol.csv", "--embeddings", VECTORS / "embeddings.npz"],
}
SHARES = {
    "decoding": "sndfile|soxr|_imaging|jpeg|libz",
    "kernels": r"^_avx|^_baseline|_loops|umath|blas|fft|sosfilt|sigtools|_generator|pcg|cv2|libm\.",
    "system": r"kernel|libc\.",
    "the rest": "",
}


def shares(record):
    report = ["perf", "report", "--input", record, "--stdio", "--sort", "dso"]
    lines = subprocess.run(report, capture_output=True, text=True).stdout
    totals = Counter()
    for percent, library in re.findall(r"(?m)^ +([\d.]+)% +(\S+)", lines):
        totals[next(x for x in SHARES if re.search(SHARES[x], library))] += float(percent)
    return ", ".join(f"{name} {totals[name]:.0f}%" for name in SHARES) if totals else ""


def measure(name, arguments, folder):
    variables = {x: y for x, y in os.environ.items() if not x.endswith("_THREADS")}
    command = [sys.executable, "-m", "sameid", "run", *arguments, "--out", f"{folder}/out"]
    perf = ["perf", "record", "--quiet", "--freq=199", "--no-buildid", f"--output={folder}/perf"]
    start = time.perf_counter()
    process = subprocess.Popen(
        perf + command if shutil.which("perf") else command,
        env=variables | {"XDG_CACHE_HOME": folder},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert not status, f"{name} failed"
    where = shares(f"{folder}/perf") if shutil.which("perf") else ""
    print(f"{name:12} {seconds:6.1f} s {usage.ru_maxrss / 1e6:5.1f} GB  {where}", flush=True)


for name in sys.argv[1:] or RUNS:
    with tempfile.TemporaryDirectory() as folder:
        measure(name, RUNS[name], folder)
