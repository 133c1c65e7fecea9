"""Expand a study's lists and `[[points]]` tables into points."""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ...models.errors import explain, with_known_keys
from ...workers.point import Point
from ...workers.registry import family_of
from ..errors import StudyError

if TYPE_CHECKING:
    from .specification import Study

MAX_POINTS = 10_000


def estimated_names(study: Study) -> list[str]:
    """The parameters in the user's order, including any that only `[[points]]` gives."""
    listed = [name for table in study.points for name in table if name in study.model.parameters]
    return list(
        dict.fromkeys([*study.parameters, *(n for n in listed if n not in study.model.scales)])
    )


def expand_points(study: Study) -> list[Point]:
    family, names = family_of(study.model), estimated_names(study)
    keys = list(family.design.model_fields)
    base = {**study.parameters, **with_known_keys(study.design, keys)}
    tables = [base | with_known_keys(table, [*names, *keys]) for table in study.points or [{}]]
    grids = [{k: v if isinstance(v, list) else [v] for k, v in table.items()} for table in tables]
    if (count := sum(math.prod(map(len, grid.values())) for grid in grids)) > MAX_POINTS:
        raise StudyError(
            f"design: the sweep has {count:,} points, and the limit is {MAX_POINTS:,}. "
            "Shorten its lists, or give [[points]] one by one."
        )
    sweeps_substeps = isinstance(base.get("substeps"), list) or any(
        "substeps" in t for t in study.points
    )
    points: dict[str, Point] = {}
    for grid in grids:
        if missing := [name for name in names if name not in grid]:
            raise StudyError(
                f"points: {missing[0]} has no value in one table. Add it to [parameters]."
            )
        for combination in product(*grid.values()):
            values = dict(zip(grid, combination, strict=True))
            truth = {name: float(values.pop(name)) for name in names}
            design = _design(study, values, [*keys, *(names if study.points else ())])
            point = Point(
                model=study.model,
                truth=truth,
                initial={name: study.initial[name] for name in study.model.variables},
                design=design,
                seed=study.seed,
                known={name: float(value) for name, value in study.known.items()},
                bounds=study.bounds,
                regime=family.regime(design),
                sweeps_substeps=sweeps_substeps,
                template=study.template,
            )
            if points.setdefault(point.key, point) is not point:
                shown = ", ".join(
                    f"{name} = {value:g}" for name, value in zip(grid, combination, strict=True)
                )
                raise StudyError(f"design: the point {shown} is listed twice. Remove one.")
    return list(points.values())


def _design(study: Study, values: dict[str, Any], keys: list[str]) -> dict[str, float]:
    try:
        return family_of(study.model).design(**values).model_dump(exclude_none=True)
    except ValidationError as error:
        raise StudyError("\n".join(explain(error, keys, within="design"))) from None
