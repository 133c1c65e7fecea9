"""Kill runs at random moments, fill their disk, and compare the stores with an undisturbed one.

    python benchmarks/faults.py --kills 100 --seed 1
    unshare --mount --map-root-user python benchmarks/faults.py --kills 0 --full-disk

A round creates a store and then extends it by replications, a point and an estimator. Each of
the two runs is struck three times, first as it changes the shapes, and is then left to finish.
After every strike, what the store reports must be right, must include all that it reported
before, and must open in plain xarray.
"""

import argparse
import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import xarray as xr
from sdestudy.pipeline.results import open_results
from sdestudy.pipeline.running.inspection import verify
from sdestudy.pipeline.running.run import run
from sdestudy.storage.errors import StoreError

PROGRAMS = Path(sys.executable).parent
STUDY = """
seed = 5
replications = {replications}
estimators = {estimators}
model = {{ name = "kinetic-ou" }}
parameters = {{ gamma = 1.0, kappa = 1.0, alpha = 0.5, sigma = 1.0 }}
initial = {{ x = {{ mean = 2.0, sd = 1.0 }}, v = {{ mean = 0.0, sd = 1.0 }} }}
design = {{ T = 1.0, n = 30, N = {sizes} }}
"""
# It sleeps, so that a run lasts long enough to be struck without costing processor time.
ESTIMATOR = """
import os, time

def paced(data):
    time.sleep(float(os.environ.get("PACE", 0)))
    if data.x.values[0, 0] > 4:
        raise ValueError("too far out")
    return {"sigma": float(data.x.values.std())}
"""
STAGES = (
    {"replications": 200, "estimators": ["complete", "pacing:paced"], "sizes": [4, 6]},
    {
        "replications": 300,
        "estimators": ["complete", "pacing:paced", "partial"],
        "sizes": [4, 6, 9],
    },
)
VICTIMS = ("client", "worker", "scheduler", "client", "SIGTERM", "client", "SIGINT")
STRIKES_A_RUN = 3


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random = folder, random.Random(seed)
        self.landed: Counter[str] = Counter()
        (folder / "pacing.py").write_text(ESTIMATOR)
        self.studies, self.references = [], []
        for number, stage in enumerate(STAGES):
            self.studies.append(folder / f"stage{number}" / "study.toml")
            self.studies[-1].parent.mkdir()
            self.studies[-1].write_text(STUDY.format(**stage))
            store = folder / f"reference{number}.zarr"
            run(self.studies[-1], store, workers=0, progress=False)
            self.references.append(xr.open_datatree(store).load())

    def kill(self, kills: int) -> None:
        rounds = 0
        while self.landed.total() < kills:
            rounds += 1
            store = self.folder / f"round{rounds}.zarr"
            self.finished = 0
            for stage in range(len(STAGES)):
                for strike in range(min(STRIKES_A_RUN, kills - self.landed.total())):
                    first = "extension" if stage else "creation"
                    moment = self.random.choice(["work", "commit"]) if strike else first
                    status = self.strike(store, stage, moment)
                    self.check_partial(store)
                    if status == 0:
                        break
                assert self.start(store, stage, "--workers", "2", pace=0).wait() == 0
                self.check_whole(store, stage)
            print(f"round {rounds}: {self.landed.total()} strikes so far", flush=True)

    def strike(self, store: Path, stage: int, moment: str) -> int:
        victim = VICTIMS[self.landed.total() % len(VICTIMS)]
        with contextlib.ExitStack() as stack:
            options = ["--workers", "2"]
            if victim == "scheduler":
                scheduler, address = stack.enter_context(dask_cluster(self.folder))
                options = ["--scheduler", address]
            runs, manifest = store / "records/runs", store / "records/manifest"
            earlier = set(runs.glob("*"))
            client = self.start(store, stage, *options)
            stack.callback(client.kill)
            # A run's token appears just before it creates or extends the arrays.
            wait_until(lambda: set(runs.glob("*")) - earlier or client.poll() is not None)
            if moment == "commit":
                journal = store / "records/journal"
                wait_until(lambda: any(journal.glob("*.results")) or client.poll() is not None)
                stamp = manifest.stat().st_mtime_ns
                wait_until(lambda: manifest.stat().st_mtime_ns > stamp or client.poll() is not None)
            time.sleep(self.random.uniform(0, 1.5 if moment == "work" else 0.04))
            if client.poll() is not None:
                assert client.returncode == 0
                return 0

            if victim == "scheduler":
                scheduler.kill()
            elif victim == "worker":
                with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                    self.random.choice(psutil.Process(client.pid).children(recursive=True)).kill()
                # The run must carry on by itself; it is stopped only to leave work for later.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    assert client.wait(1.5) == 0
                client.terminate()
            else:
                client.send_signal(getattr(signal, victim, signal.SIGKILL))
            status = client.wait(60)
        log = (self.folder / "log").read_text()
        # A signal can also arrive when the work is done and the results are being printed.
        finished = status == 0 or not (set(runs.glob("*")) or "incomplete" in log)
        assert finished or status == (-signal.SIGKILL if victim == "client" else 3), (status, log)
        assert "Traceback" not in log, log
        self.landed[f"{victim} during {moment}"] += not finished
        return status

    def fill_disk(self) -> None:
        """Start on a file system that is far too small, and enlarge it a little after each stop."""
        disk = self.folder / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", disk], check=True)
        store, size, self.finished = disk / "full.zarr", 8, 0
        try:
            for stage in range(len(STAGES)):
                while status := self.start(store, stage, "--workers", "1", pace=0).wait():
                    log = (self.folder / "log").read_text()
                    assert status == 3 and "No space left" in log and "Traceback" not in log, log
                    self.landed[f"full disk during {'extension' if stage else 'creation'}"] += 1
                    self.check_partial(store)
                    size += self.random.randrange(40, 120, 4)
                    subprocess.run(["mount", "-o", f"remount,size={size}k", disk], check=True)
                self.check_whole(store, stage)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)

    def start(self, store: Path, stage: int, *options: str, pace: float = 0.02) -> subprocess.Popen:
        command = [PROGRAMS / "sdestudy", "run", self.studies[stage], "--out", store, *options]
        with (self.folder / "log").open("w") as log:
            environment = os.environ | {"PACE": str(pace)}
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def check_partial(self, store: Path) -> None:
        try:
            reported = open_results(store).load()
        except StoreError:
            assert not self.finished and not (store / "records/manifest").exists()
            return
        assert verify(store).empty
        finished = int((reported.status > 0).sum())
        assert finished >= self.finished, "committed results were lost"
        self.finished = finished
        views = [reported]
        if (store / "zarr.json").exists():
            views.append(xr.open_datatree(store).load().to_dataset())
        for view in views:
            expected = (
                self.references[-1].to_dataset().isel({d: slice(n) for d, n in view.sizes.items()})
            )
            done = view.status.values > 0
            for name in ("estimate", "std_error", "status"):
                np.testing.assert_array_equal(view[name].values[done], expected[name].values[done])

    def check_whole(self, store: Path, stage: int) -> None:
        xr.testing.assert_identical(xr.open_datatree(store).load(), self.references[stage])
        assert verify(store).empty


@contextlib.contextmanager
def dask_cluster(folder: Path) -> Iterator[tuple[subprocess.Popen, str]]:
    """A scheduler and two workers on loopback, started as a user would start them."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    shared = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)]
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in (["scheduler", "--port", str(port)], worker, worker):
            command = [PROGRAMS / "dask", *arguments, *shared]
            environment = os.environ | {"PACE": "0.02"}
            process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        yield processes[0], address


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "the run hangs"
        time.sleep(0.002)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--full-disk", action="store_true", help="needs the right to mount")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        trial = Trial(Path(folder), options.seed)
        trial.kill(options.kills)
        if options.full_disk:
            trial.fill_disk()
    for fault, count in sorted((+trial.landed).items()):
        print(f"{count:4} {fault}")
    print(f"{trial.landed.total()} faults, and every store equals the undisturbed one.")


if __name__ == "__main__":
    main()
