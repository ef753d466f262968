"""Running commands as a user does."""

import os
import shutil
import subprocess
import sys

import pytest


def sameid(*arguments, status=0, **options):
    """The finished process, which must have ended with this status and without a traceback."""
    command = [sys.executable, "-m", "sameid", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def kaldi_in(folder):
    """A function that runs a script of Kaldi's programs there. Without Kaldi, the test ends."""
    if not shutil.which("ivector-plda-scoring"):
        stop = pytest.fail if os.environ.get("SAMEID_NEEDS_KALDI") else pytest.skip
        stop("Kaldi is not on PATH")

    def run(script):
        done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run
