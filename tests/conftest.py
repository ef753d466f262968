import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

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


@pytest.fixture
def rng():
    return np.random.default_rng(0)
