"""Time `summary`, `check` and `report` on a sweep of 100 points, each as a fresh command.

    python benchmarks/report_scale.py [--replications 10000 100000] [--folder DIR]

The counts are per point. The replications are tiny, as only their number matters here.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

COMMAND = [sys.executable, "-c", "from sdestudy.pipeline.cli import main; main()"]
STUDY = {
    "title": "A hundred points",
    "seed": 1,
    "estimators": ["complete", "partial"],
    "model": {"name": "kinetic-ou"},
    "parameters": {"gamma": 1.0, "kappa": 1.0, "alpha": 0.5, "sigma": 1.0},
    "initial": {"x": {"mean": 2.0, "sd": 1.0}, "v": {"mean": 0.0, "sd": 1.0}},
    "design": {"T": 1.0, "N": list(range(4, 24, 2)), "n": list(range(10, 60, 5))},
}


def measure(*arguments: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    # Such small designs are far from the limit, so `check` rightly exits with 1.
    if process.returncode != (arguments[0] == "check"):
        sys.exit(f"{arguments[0]} exited with status {process.returncode}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.perf_counter() - start:6.1f} s wall {cpu:6.1f} s CPU {peak:6.0f} MiB peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, nargs="+", default=[10_000])
    parser.add_argument("--folder", type=Path, help="Keep the stores here, and reuse them.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for count in options.replications:
            study, store, page = (folder / f"{count}.{end}" for end in ("toml", "zarr", "html"))
            study.write_text(tomli_w.dumps(STUDY | {"replications": count}))
            measure("run", study, "--out", store)
            print(f"{100 * count:,} replications over 100 points")
            for command in ("summary", "check", "report"):
                print(f"  {command:8}{measure(command, store)}")
            print(f"  the report is {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
