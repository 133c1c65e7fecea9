"""Starting values in the data's own units, by dimensional analysis of the formulas."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ...models.functions import Expr, Larger, Sign, Size, symbol
from ...models.kinetic.model import KineticModel
from ...models.state import TIME, Average, partner
from ...storage.tracks import Tracks
from ..estimates import Floats


def natural_sizes(model: KineticModel, tracks: Tracks) -> dict[str, float]:
    """Each parameter's unit, made of the tracks' spread and the time to cross it."""
    within = np.diff(tracks.track) == 0
    steps, lags = np.diff(tracks.positions, axis=0)[within], np.diff(tracks.times)[within, None]
    length = np.sqrt(tracks.positions.var(axis=0).mean())
    time = length / np.sqrt(np.mean((steps / lags) ** 2))
    sizes = np.exp(_powers(model) @ np.log([length, time]))
    return dict(zip(model.parameters, sizes.tolist(), strict=True))


@lru_cache(maxsize=256)
def _powers(model: KineticModel) -> Floats:
    """(parameter, [length, time]). For formulas like x³ − x, which fix the units, a compromise."""
    # A unit is a row of powers: of each parameter's unit, of length and of time.
    *own, length, time = np.eye(len(model.parameters) + 2)
    units: dict[Expr, Floats] = dict(zip(map(symbol, model.parameters), own, strict=True))
    for variables, unit in ((model.x, length), (model.v, length - time)):
        units |= dict.fromkeys([*variables, *map(partner, variables)], unit)
    units[TIME], pure = time, []

    def unit_of(node: Expr) -> Floats:
        parts = [unit_of(part) for part in node.args]
        if not parts or isinstance(node, Sign):
            return units.get(node, 0 * time)
        if node.is_Mul:
            return np.sum(parts, axis=0)
        if node.is_Pow and node.exp.is_number:
            return parts[0] * float(node.exp)
        if node.is_Add or isinstance(node, Average | Size | Larger):
            pure.extend(part - parts[0] for part in parts[1:])
            return parts[0]
        pure.extend(parts)
        return 0 * time

    drift, diffusion = (model.coefficients[name][0] for name in ("drift", "diffusion"))
    balances = unit_of(drift) - length + 2 * time, unit_of(diffusion) - length + 1.5 * time
    conditions = np.array([*pure, *balances])
    return np.linalg.lstsq(conditions[:, :-2], -conditions[:, -2:])[0]
