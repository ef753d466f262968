import os
import shutil
import subprocess

import pytest


@pytest.fixture
def run_kaldi(tmp_path):
    """Runs a script of Kaldi's programs in the test's folder."""
    if not shutil.which("ivector-plda-scoring"):
        stop = pytest.fail if os.environ.get("SAMEID_NEEDS_KALDI") else pytest.skip
        stop("Kaldi is not on PATH")

    def run(script):
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run
