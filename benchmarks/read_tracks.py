"""Time and peak memory of reading a CSV of shuffled tracks: python benchmarks/read_tracks.py"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sdestudy.storage.tracks import read_tracks

FRAMES = 1000


def write(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    particle, frame = np.divmod(rng.permutation(rows), FRAMES)
    x, y = rng.normal(size=(2, rows))
    table = pa.table({"particle": particle, "t": (frame / 30).round(3), "x": x, "y": y})
    pyarrow.csv.write_csv(table, path)


def measure(path: Path) -> None:
    start = time.process_time()
    tracks = read_tracks(path)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # kB on Linux
    print(f"{len(tracks):>12,} rows  {seconds:5.2f} CPU s  {peak:6.0f} MB peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tracks.csv"
        for rows in (10**6, 10**7):
            # A process for each job, so that the peak is the reader's alone.
            for job, arguments in ((write, (path, rows)), (measure, (path,))):
                process = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
                process.start()
                process.join()
