"""Peers that run as programs: Kaldi from PATH, and Bob in the Python that BOB_PYTHON names.

Each is timed on two amounts of work, and the difference leaves its start-up out.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from sameid.io import kaldi
from sameid.io.kaldi_models import binary_gmm


def _shell(script, folder):
    start = time.perf_counter()
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def _write_ark(path, arrays):
    path.write_bytes(b"".join(b"u%d \0B" % i + kaldi.binary_array(x) for i, x in enumerate(arrays)))


def kaldi_ivectors(ubm, recordings, program):
    """Seconds for each recording at rank 400, given its posteriors."""
    if not shutil.which("ivector-extractor-init"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ubm").write_bytes(binary_gmm(ubm))
        _shell(
            "gmm-global-to-fgmm ubm full; ivector-extractor-init --ivector-dim=400"
            " --use-weights=false full model",
            folder,
        )
        times = []
        for count in 1, 101:
            _write_ark(Path(folder, "frames"), recordings[:count])
            _shell(
                "gmm-global-get-post --n=20 --min-post=0.025 ubm ark:frames ark:posteriors", folder
            )
            times.append(_shell(program.format("model ark:frames ark:posteriors"), folder))
    return (times[1] - times[0]) / 100


def kaldi_plda(vectors, people):
    """Seconds for its ten iterations, with the reading of the vectors."""
    if not shutil.which("ivector-compute-plda"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        _write_ark(Path(folder, "vectors"), vectors)
        members = np.split(np.argsort(people), np.cumsum(np.bincount(people))[:-1])
        Path(folder, "spk2utt").write_text(
            "".join(f"p{i} {' '.join(f'u{x}' for x in rows)}\n" for i, rows in enumerate(members))
        )
        return _shell("ivector-compute-plda ark:spk2utt ark:vectors plda", folder)


def bob(job, statistics, loading):
    """Seconds for each recording, and Bob's result; see bob_side.py."""
    if not (python := os.environ.get("BOB_PYTHON")):
        return None, None
    ubm = statistics.ubm
    with tempfile.TemporaryDirectory() as folder:
        sums = statistics.sums + statistics.counts[..., None] * ubm.means_
        arrays = {"weights": ubm.weights_, "means": ubm.means_, "variances": ubm.variances_}
        np.savez(
            Path(folder, "in.npz"), counts=statistics.counts, sums=sums, loading=loading, **arrays
        )
        command = [
            python,
            "-W",
            "ignore",
            Path(__file__).with_name("bob_side.py"),
            job,
            Path(folder, "in.npz"),
        ]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
