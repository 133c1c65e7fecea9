"""Labelled paths from a study or a model, without running any estimator."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import xarray as xr

from ...models.base import Model
from ...models.catalogue import BUILT_IN
from ...storage.export import check_target, write_path
from ...workers.batch import footprint, path_blocks
from ..errors import StudyError
from ..study import Study, StudySource, load_study
from ..study.bundled import bundled_files


def simulate(
    source: StudySource | Model,
    out: str | os.PathLike[str] | None = None,
    *,
    point: int = 0,
    replication: int | range = 0,
    velocities: bool = True,
    **fields: Any,
) -> xr.Dataset:
    """Simulate the paths that a study's estimators would see. `fit` accepts the result.

    Args:
        source: A study, or a model (a `Model` or a built-in's name). A model needs the keywords
            `parameters`, `initial` and `design`.
        out: A new file for the paths. A `.csv` has the plain form of observed tracks; `.parquet`,
            `.nc` and `.zarr.zip` work too.
        point: Which of the study's points, from 0.
        replication: Which replication. A `range` adds the dimension `replication`.
        velocities: False leaves out `v`, as a tracker would.
        **fields: Keys of a study file, such as `seed=2` or `design={"N": 5}`. Their tables
            are merged into the study's own.
    """
    points = _study(source, fields).expand()
    if not 0 <= point < len(points):
        raise StudyError(f"There is no point {point}. The study's are 0 to {len(points) - 1}.")
    several = isinstance(replication, range)
    wanted = replication if several else range(replication, replication + 1)
    if not wanted or wanted.start < 0 or wanted.step != 1:
        raise StudyError(f"replication = {replication}: give a number from 0, or a range of them.")
    size = footprint(points[point], []).path_bytes * len(wanted)
    if 3 * size > psutil.virtual_memory().total:
        raise StudyError(
            f"These paths take {size / 1e9:,.1f} GB, too much to hold in memory. Ask for fewer, "
            "or run the study with [store] trajectories and open them lazily."
        )
    if out is not None:
        _require_new_file(out, several)

    paths = xr.concat(list(path_blocks(points[point], wanted)), "t")
    paths = paths if several else paths.isel(replication=0, drop=True)
    paths = paths if velocities else paths.drop_vars("v", errors="ignore")
    paths.attrs = {**points[point].values}
    if out is not None:
        write_path(paths, Path(out))
    return paths


def _study(source: StudySource | Model, fields: dict[str, Any]) -> Study:
    names_a_model = isinstance(source, str) and source in BUILT_IN
    spelled_out = {"parameters", "initial", "design"} <= fields.keys()
    if isinstance(source, Model) or (
        names_a_model and (spelled_out or source not in bundled_files())
    ):
        return Study(**{"model": source, "seed": 0, "replications": 1} | fields)
    study = load_study(source)
    for key, table in fields.items():
        if isinstance(table, Mapping) and isinstance(own := getattr(study, key, None), Mapping):
            fields[key] = {**own, **table}
    return study.replace(**fields) if fields else study


def _require_new_file(out: str | os.PathLike[str], several: bool) -> None:
    if several:
        raise StudyError("A file of tracks holds one replication. Give its number, not a range.")
    if Path(out).expanduser().exists():
        raise StudyError(f"{out} exists and was left as it is. Choose another name.")
    check_target(Path(out), store="")
