"""A committed store of format 1 must stay readable and extendable.

It is zipped because its folders `N` and `n` would collide in a checkout on macOS. If the numerics
version is raised, run this file to write it again.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from sdestudy.pipeline import open_paths, open_results, run, summary, verify

FIXTURE = Path(__file__).with_name("format-1.zip")
STUDY = {
    "seed": 11,
    "replications": 12,
    "estimators": ["complete"],
    "model": {"name": "kinetic-ou"},
    "parameters": {"gamma": 1.0, "kappa": 1.0, "alpha": 0.5, "sigma": 1.0},
    "initial": {"x": {"mean": 2.0, "sd": 1.0}, "v": {"mean": 0.0, "sd": 1.0}},
    "design": {"T": 1.0, "N": [5], "n": 20},
    "store": {"trajectories": 1},
}


def test_the_committed_store_opens_summarises_and_extends(tmp_path):
    store = tmp_path / "old.zarr"
    shutil.unpack_archive(FIXTURE, store)
    assert verify(store).empty
    old, path = open_results(store).load(), open_paths(store, 0).load()
    np.testing.assert_array_equal(xr.open_zarr(store).estimate, old.estimate)
    errors = (old.estimate - old.truth).mean("replication")
    np.testing.assert_allclose(summary(store)["bias"], errors.values.ravel(), rtol=1e-12)

    larger = STUDY | {
        "replications": 20,
        "estimators": ["complete", "partial"],
        "design": {"T": 1.0, "N": [5, 8], "n": 20},
    }
    extended = run(larger, store, workers=0, progress=False).load()
    np.testing.assert_array_equal(extended.estimate[:1, :1, :12], old.estimate)
    xr.testing.assert_equal(open_paths(store, 0), path)
    # Another kind of processor may round the last bits otherwise, and the solve magnifies that.
    fresh = run(larger, tmp_path / "new.zarr", workers=0, progress=False)
    np.testing.assert_allclose(extended.estimate, fresh.estimate, rtol=1e-9, atol=1e-9)
    assert (extended.status == 1).all() and verify(store).empty


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run(STUDY, folder, workers=0)
        shutil.make_archive(str(FIXTURE.with_suffix("")), "zip", folder)
