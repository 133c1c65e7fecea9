import contextlib
import os
import socket
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from sdestudy.pipeline.cli import main
from sdestudy.pipeline.results import open_results
from sdestudy.pipeline.running import stopping, tasks
from sdestudy.pipeline.running.run import run
from sdestudy.storage.errors import StoreError
from sdestudy.workers.batch import run_batch

PROGRAMS = Path(sys.executable).parent
# `paced` sleeps, so that a run lasts long enough to be disturbed without costing processor time.
ESTIMATORS = """
import os, time

def paced(data):
    time.sleep(float(os.environ.get("PACE", 0)))
    return {"sigma": float(data.x.values.std())}
"""


def study_table(**changes):
    return {
        "seed": 3,
        "replications": 40,
        "estimators": ["complete", "partial"],
        "model": {"name": "kinetic-ou"},
        "parameters": {"gamma": 1.0, "kappa": 1.0, "alpha": 0.5, "sigma": 1.0},
        "initial": {"x": {"mean": 2.0, "sd": 1.0}, "v": {"mean": 0.0, "sd": 1.0}},
        "design": {"T": 1.0, "N": [4, 6], "n": 30},
    } | changes


@pytest.fixture(scope="session")
def table():
    return study_table


@pytest.fixture(scope="session")
def here():
    """Run a study in this process, and load its results."""

    def here(study, store, **options):
        return run(study, store, workers=0, progress=False, **options).load()

    return here


@pytest.fixture(scope="session")
def same():
    def same(found, expected):
        for name in ("estimate", "std_error", "status", "truth", "limit_variance", "N"):
            np.testing.assert_array_equal(found[name].values, expected[name].values, err_msg=name)

    return same


@pytest.fixture(scope="session")
def finished(tmp_path_factory, here):
    """A store of the plain study, which tests must not change."""
    store = tmp_path_factory.mktemp("finished") / "plain.zarr"
    here(study_table(), store)
    return store


@pytest.fixture(scope="session")
def paced(tmp_path_factory, here):
    """A study file whose speed the variable PACE sets, and its results."""
    folder = tmp_path_factory.mktemp("paced")
    (folder / "pacing.py").write_text(ESTIMATORS)
    study = study_table(replications=150, estimators=["complete", "pacing:paced"])
    (folder / "paced.toml").write_text(tomli_w.dumps(study))
    return folder / "paced.toml", here(folder / "paced.toml", folder / "paced.zarr")


@pytest.fixture
def computed(monkeypatch):
    """The (N, estimator, replication) of every fit that is made."""
    fits = []

    def counting(point, estimators, rows):
        fits.extend((point.design["N"], e.name, row) for e in estimators for row in rows)
        return run_batch(point, estimators, rows)

    monkeypatch.setattr(tasks, "run_batch", counting)
    return fits


@pytest.fixture
def a_second_a_fit(computed, monkeypatch):
    """The clock of `max_time`, made independent of the machine's speed."""
    monkeypatch.setattr(stopping, "time", types.SimpleNamespace(monotonic=lambda: len(computed)))


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and give its status, stdout and stderr."""

    def cli(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return cli


@pytest.fixture
def start(tmp_path):
    """Start a program of this environment, which is killed when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(program, *arguments, **environment):
            log = tmp_path / f"{program}-{time.monotonic_ns()}.log"
            with log.open("w") as file:
                process = subprocess.Popen(
                    [PROGRAMS / program, *map(str, arguments)],
                    env=os.environ | environment,
                    stdout=subprocess.DEVNULL,
                    stderr=file,
                    cwd=tmp_path,
                    start_new_session=True,
                )
            process.log = log
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="session")
def until():
    def until(condition):
        deadline = time.monotonic() + 180
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)
        return value

    return until


@pytest.fixture(scope="session")
def committed():
    """How many fits a store has committed."""

    def committed(store):
        try:
            return int(np.count_nonzero(open_results(store).status.values))
        except StoreError:
            return 0

    return committed


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
