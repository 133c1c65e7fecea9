"""Exports that keep the labelled arrays: netCDF and zipped zarr."""

import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from ..store.paths import PATH_DIM, group_path


def tree(results: xr.Dataset, paths: Mapping[int, xr.Dataset]) -> xr.DataTree:
    """The results and their trajectories, arranged as in the store."""
    groups = {group_path(point): paths[point].rename(replication=PATH_DIM) for point in paths}
    return xr.DataTree.from_dict({"/": results, **groups})


def write_netcdf(data: xr.DataTree, file: Path) -> None:
    data.to_netcdf(file, engine="h5netcdf")


def write_zipped_zarr(data: xr.DataTree, file: Path) -> None:
    # Zarr rewrites its metadata as it goes, and a zip file would keep every version.
    with tempfile.TemporaryDirectory(dir=file.parent) as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        data.map_over_datasets(_portable).to_zarr(folder, mode="w", zarr_format=3)
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(Path(folder).rglob("*")):
                if path.is_file():
                    archive.write(path, path.relative_to(folder))


def _portable(dataset: xr.Dataset) -> xr.Dataset:
    """With strings and chunks as the zarr specification has them."""
    dataset = dataset.copy()
    for name, variable in list(dataset.variables.items()):
        if variable.dtype.kind == "U":
            dataset[name] = variable.astype(object)
        elif variable.chunks:
            dataset[name] = variable.chunk(
                {dim: max(variable.chunksizes[dim]) for dim in variable.dims}
            )
    return dataset
