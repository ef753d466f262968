import json
import os
import tempfile
from pathlib import Path

import commands
import h5py
import numpy as np
import pytest
from hypothesis import settings

import sameid
from sameid.experiment.voices import synthesize

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SAMEID_DATA", default)).resolve()
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no real data at {folder}; set SAMEID_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _cache_of_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def cache(monkeypatch):
    """The folder of this test's own cache."""
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("XDG_CACHE_HOME", home)
        yield Path(home) / "sameid"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def bob(data):
    """Reads one of Bob's stored arrays: the only one in a file, or the one named."""

    def read(name, dataset=None):
        with h5py.File(data / "formats" / "bob" / f"{name}.hdf5") as file:
            return np.squeeze(file[dataset or next(iter(file))][()])

    return read


@pytest.fixture(scope="session")
def bob_gmm(bob):
    """Reads a GMM in the layout of Bob 2."""

    def read(name, group=""):
        weights = bob(name, f"{group}/m_weights")
        means, variances = (
            [bob(name, f"{group}/m_gaussians{c}/{part}") for c in range(len(weights))]
            for part in ("m_mean", "m_variance")
        )
        return sameid.GMM.from_parameters(weights, means, variances)

    return read


@pytest.fixture
def run_kaldi(tmp_path):
    """Runs a script of Kaldi's programs in the test's folder."""
    return commands.kaldi_in(tmp_path)


@pytest.fixture(scope="session")
def bob_cases(data):
    return json.loads((data / "formats" / "bob" / "small_cases.json").read_text())


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """A folder of 12 synthetic people with 6 recordings each. Tests must not change it."""
    folder = tmp_path_factory.mktemp("voices")
    synthesize(folder, people=12, recordings=6, seconds=1.5)
    return folder


@pytest.fixture(scope="session")
def bob_inputs(data):
    with np.load(data / "formats" / "bob" / "bio_gmm_2x" / "inputs.npz") as arrays:
        return dict(arrays)
