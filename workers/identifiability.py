"""Parameters that no data could tell apart, found from the formulas alone."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations

import numpy as np
import sympy

from ..models.base import Model
from ..models.errors import ModelError
from ..models.functions import Expr, symbol
from .estimates import Floats
from .linear_algebra import variances
from .point import Problem
from .random_states import CROWDS, on_random_states


def refuse_unidentifiable(problem: Problem, truth: Mapping[str, float]) -> None:
    """Raise `ModelError` if other values than the truth give the data the same law."""
    if names := confounded(problem.model, problem.parameters, tuple(problem.known.items())):
        raise ModelError(
            f"No data could identify {', '.join(names)}: the model stays the same when they change"
            " together. Move one of them to [known], or merge them into one parameter."
            if len(names) > 1
            else f"No data could identify {names[0]}: it has no effect on the model. Remove it."
        )
    (standard,) = with_standard_signs(problem, np.array([list(truth.values())]))
    pairs = zip(truth, standard, strict=True)
    if changed := [f"{name} = {value:g}" for name, value in pairs if value != truth[name]]:
        raise ModelError(
            f"parameters: no data could tell the given values from {', '.join(changed)}, which is "
            "what estimates report. Use those values, or rule them out in [bounds]."
        )


@lru_cache(maxsize=256)
def confounded(
    model: Model, parameters: tuple[str, ...], known: tuple[tuple[str, float], ...]
) -> list[str]:
    """Those whose gradients are linearly dependent over random states, at every value tried."""
    slopes = [entry.diff(symbol(name)) for name in parameters for entry in model.law]
    identified, informative = np.zeros(len(parameters), bool), not any(slopes)
    for magnitude in (1.0, 0.1, 10.0):
        values = {**_generic_values(model, magnitude), **dict(known)}
        table = on_random_states(slopes, values).reshape(len(parameters), -1)
        with np.errstate(all="ignore"):
            table /= np.abs(table).max(axis=0)
        table = table[:, np.isfinite(table).all(axis=0)]
        informative |= table.shape[1] > CROWDS // 2
        identified |= np.isfinite(variances(table @ table.T))
        if identified.all():
            break
    return [name for name, ok in zip(parameters, identified, strict=True) if informative and not ok]


def with_standard_signs(problem: Problem, position: Floats) -> Floats:
    """Of the values that differ only in signs that no data show, choose one, within the bounds.

    So σ is positive, and in K·tanh(x/l) it is l that is, as the more deeply nested of the two.
    """
    lower, upper = problem.box
    for positive, signs in _sign_symmetries(problem.model, problem.parameters):
        flipped = position * signs
        allowed = ((lower <= flipped) & (flipped <= upper)).all(axis=1)
        position = np.where((allowed & (position[:, positive] < 0))[:, None], flipped, position)
    return position


@lru_cache(maxsize=256)
def _sign_symmetries(model: Model, parameters: tuple[str, ...]) -> list[tuple[int, Floats]]:
    """Changes of sign that keep the law, each with the parameter that it makes positive."""
    values, law = _generic_values(model), sympy.Tuple(*model.law)
    unchanged = on_random_states(model.law, values)
    depths = [_depth(law, symbol(name)) for name in parameters]
    found: list[tuple[int, Floats]] = []
    for size in range(1, 4 if len(parameters) < 10 else 3):
        for chosen in combinations(range(len(parameters)), size):
            # Leaving the earlier changes' parameters alone keeps those positive.
            if any(positive in chosen for positive, _ in found):
                continue
            flipped = values | {parameters[k]: -values[parameters[k]] for k in chosen}
            if np.allclose(on_random_states(model.law, flipped), unchanged, 1e-9, 0, True):
                signs = np.where(np.isin(np.arange(len(parameters)), chosen), -1.0, 1.0)
                found.append((max(chosen, key=depths.__getitem__), signs))
    return found


def _depth(expression: Expr, inner: Expr) -> int:
    return 1 + max((_depth(part, inner) for part in expression.args if part.has(inner)), default=0)


def _generic_values(model: Model, magnitude: float = 1.0) -> dict[str, float]:
    values = magnitude * np.random.default_rng(0).uniform(0.5, 2, len(model.parameters))
    return dict(zip(model.parameters, values.tolist(), strict=True))
