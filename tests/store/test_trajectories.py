import numpy as np
import pytest
import xarray as xr
from sdestudy.pipeline.results import open_paths
from sdestudy.pipeline.running.inspection import verify
from sdestudy.storage.errors import StoreError
from sdestudy.storage.store import paths
from sdestudy.storage.store.files import Folder
from sdestudy.storage.store.manifest import PathSet
from sdestudy.storage.store.writer import open_writer

DIMS = ("replication", "t", "particle", "axis")
WHOLE = xr.Dataset(
    {"x": (DIMS, np.arange(6 * 23 * 3 * 2.0).reshape(6, 23, 3, 2))},
    {"replication": range(6), "t": np.arange(23) / 4, "particle": range(3), "axis": ["x", "y"]},
)


def keep(store, thin, block, groups=(1, 2, 0)):
    with open_writer(Folder(store)) as writer:
        manifest = writer.stored.model_copy(deep=True)
        manifest.points[1].paths = PathSet(count=5, thin=thin, group=2)
        ticket = writer.begin(manifest)
        for group in groups:
            rows = (2 * group, 2 * group + 2)
            part = WHOLE.isel(replication=slice(*rows))
            blocks = (part.isel(t=slice(first, first + block)) for first in range(0, 23, block))
            paths.write_paths(ticket, 1, rows, thin, blocks)
        writer.end()


@pytest.fixture(autouse=True)
def chunks_of_five_times(monkeypatch):
    monkeypatch.setattr(paths, "CHUNK_BYTES", 5 * 2 * 3 * 2 * 8)


@pytest.mark.parametrize(("thin", "block"), [(1, 3), (1, 23), (2, 7), (4, 3), (30, 5)])
def test_blocks_of_any_length_give_the_thinned_whole(store, thin, block):
    keep(store, thin, block)
    expected = WHOLE.isel(replication=slice(5), t=slice(None, None, thin))
    stored = open_paths(store, 1)
    assert stored.x.chunks and max(stored.x.chunksizes["t"]) <= 5
    xr.testing.assert_equal(stored.load(), expected)
    plain = xr.open_datatree(store)["paths/1"]
    np.testing.assert_array_equal(plain.x, expected.x)
    np.testing.assert_array_equal(plain.t, expected.t)
    assert open_paths(store, 0) is None and verify(store).empty


def test_only_committed_paths_show(store):
    keep(store, 1, 23, groups=(0, 2))
    assert list(open_paths(store, 1).replication) == [0, 1]


def test_a_missing_chunk_is_damage(store):
    keep(store, 1, 23)
    (store / "paths/1/x/c.1.3.0.0").unlink()
    assert verify(store)[["point", "replications"]].values.tolist() == [[1, "2-3"]]
    with pytest.raises(StoreError, match="missing"):
        open_paths(store, 1).load()
