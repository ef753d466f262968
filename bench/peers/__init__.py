"""The peers, each in an environment of its own, which ``python -m bench.peers`` installs.

A peer that is not installed takes ``ABSENT`` seconds.
"""

import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.common import BUILD, agree

ABSENT = math.nan
PACKAGES = {
    "scikit-learn": ["scikit-learn==1.10.*"],
    "faiss": ["faiss-cpu==1.16.*"],
    "librosa": ["librosa==1.1.*"],
    "kaldi-native-fbank": ["kaldi-native-fbank", "numpy"],
    "SpeechBrain": ["--no-deps", "speechbrain==1.1.*", "numpy", "scipy"],  # PLDA needs no torch
    "Bob": [
        *("bob-learn-em==3.3.1", "bob-measure", "numpy==1.26.*", "scikit-learn==1.5.2"),
        "setuptools<81",
    ],
}
OLDER_PYTHON = {"Bob": "3.12"}  # the last for which there is a NumPy 1.26


def python_of(peer):
    return BUILD / "peers" / peer / "bin" / "python"


def timed(peer, job, ours, tolerance=1e-3, **arrays):
    """Seconds for a job of the peer's script in inside/, whose result must agree with ours."""
    if not python_of(peer).exists():
        return ABSENT
    script = Path(__file__).with_name("inside") / f"in_{peer.lower().replace('-', '_')}.py"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "arrays.npz"), **arrays)
        subprocess.run([python_of(peer), "-W", "ignore", script, job, path], check=True)
        with np.load(path) as answer:
            agree(ours, answer["result"], tolerance, peer)
            return float(answer["seconds"])
