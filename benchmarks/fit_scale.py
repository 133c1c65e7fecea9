"""Time and peak memory of reading and fitting a large CSV: python benchmarks/fit_scale.py"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from sdestudy.pipeline import fit, simulate

# Each case is a model and the number of tracks in a file of a million rows.
CASES = {"many tracks": ("kinetic-ou", 1000), "one track": ("kramers", 1)}
PARAMETERS = {
    "kinetic-ou": {"gamma": 1.0, "kappa": 1.0, "alpha": 0.5, "sigma": 1.0},
    "kramers": {"gamma": 1.0, "c": 1.0, "a": 1.0, "sigma": 1.0},
}
INITIAL = {"x": {"mean": 1.0, "sd": 1.0}, "v": {"mean": 0.0, "sd": 1.0}}


def write(path: Path, model: str, tracks: int, rows: int) -> None:
    steps = rows // tracks
    design = {"T": 0.02 * steps, "n": steps, "N": tracks, "noise": 0.002, "missing": 0.05}
    fields = {"parameters": PARAMETERS[model], "initial": INITIAL, "design": design}
    simulate(model, path, velocities=False, **fields)


def measure(path: Path, model: str, label: str) -> None:
    start = time.process_time()
    found = fit(path, model, quiet=True)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # kB on Linux
    if label:
        print(f"{label:12}{len(found.tracks):>12,} rows  {seconds:6.2f} CPU s  {peak:6.0f} MB peak")


def in_a_process(job: object, *arguments: object) -> None:
    """So that the peak is one job's alone."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(job, arguments)


if __name__ == "__main__":
    for label, (model, tracks) in CASES.items():
        for scale in (0.01, 1, 10):  # The first only compiles.
            with tempfile.TemporaryDirectory() as folder:
                path, rows = Path(folder) / "tracks.csv", int(scale * 10**6)
                in_a_process(write, path, model, tracks, rows)
                in_a_process(measure, path, model, label * (scale >= 1))
