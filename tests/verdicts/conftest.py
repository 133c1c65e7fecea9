from pathlib import Path
from runpy import run_path

import pytest

synthetic = run_path(str(Path(__file__).with_name("synthetic.py")))


@pytest.fixture(scope="session")
def dataset():
    return synthetic["dataset"]


@pytest.fixture(scope="session")
def kinetic():
    return synthetic["kinetic"]
