"""Open any supported source as a table."""

import csv
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from ..errors import DataError
from .arrays import array_table, dataset_table
from .options import Particles, ReadOptions, Series
from .table import Table, check_rows, frame_table
from .text import text_table
from .workbook import workbook_table

if TYPE_CHECKING:
    import xarray as xr

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | np.ndarray | xr.Dataset | xr.DataArray"

_FOREIGN = (".h5", ".hdf5", ".pkl", ".pickle", ".mat", ".npz", ".xml", ".json", ".gz", ".sqlite")
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, csv.Error, zipfile.BadZipFile)


def open_table(source: Source, options: ReadOptions, wanted: Particles | Series) -> Table:
    if isinstance(source, str | os.PathLike):
        return _file_table(Path(source).expanduser(), options, wanted)
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if isinstance(source, np.ndarray):
        return array_table(source, options, wanted)
    import xarray as xr

    if isinstance(source, xr.Dataset | xr.DataArray):
        return dataset_table(source, options, wanted)
    raise DataError(
        "Tracks come from a path, a DataFrame, a NumPy array or an xarray object, "
        f"not from a {type(source).__name__}."
    )


def _file_table(path: Path, options: ReadOptions, wanted: Particles | Series) -> Table:
    if not path.exists():
        raise DataError("There is no such file.")
    suffix = path.suffix.lower()
    with _damage_reported():
        if suffix in (".parquet", ".pq"):
            files = pyarrow.parquet.ParquetDataset(path).fragments
            check_rows(sum(file.metadata.num_rows for file in files))
            return frame_table(pd.read_parquet(path))
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            return workbook_table(path, options)
        if suffix in _FOREIGN:
            raise DataError(
                f"{suffix} files are not read. Export the tracks as CSV, or load them in Python "
                "and pass the DataFrame or array."
            )
        if suffix == ".npy":
            return array_table(np.lib.format.open_memmap(path, mode="r"), options, wanted)
        if suffix in (".nc", ".nc4", ".cdf") or path.is_dir() or ".zarr" in path.name[-9:].lower():
            with _open_dataset(path) as dataset:
                return dataset_table(dataset, options, wanted)
        return text_table(path, options)


@contextmanager
def _open_dataset(path: Path) -> Iterator["xr.Dataset"]:
    import xarray as xr
    from zarr.storage import ZipStore

    with ExitStack() as stack:
        zipped = path.suffix.lower() == ".zip" and zipfile.is_zipfile(path)
        if zipped or path.is_dir():
            store = stack.enter_context(ZipStore(path, mode="r")) if zipped else path
            dataset = xr.open_zarr(store, chunks=None, consolidated=False, decode_timedelta=False)
        else:
            dataset = xr.open_dataset(path, decode_timedelta=False)
        yield stack.enter_context(dataset)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (*_DAMAGE, CalamineError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DataError(f"The file cannot be read: {reason}. Save or export it again.") from error
