"""Integrals over the invariant laws along the averaged path, free of ε and δ where the model is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from ...models.functions import Expr, symbol
from ...models.slow_fast.model import SlowFastModel
from ...models.state import TIME
from ..estimates import Floats
from .conditions import require_nondegenerate
from .ergodic import SimulatedPath, frozen_sample
from .quadrature import QuadraturePath, frozen_law, likely_states
from .regression import Regression
from .system import Cloud, Formulas, System, jumps, squared_rates


class Integrals(NamedTuple):
    """Each is ∫∫ ... dμ dt, as (system, row, column). Quadrature has one system.

    P and G are as in `Regression`. L is the generator of y in t/δ, and D the derivative along x̄.
    """

    information: Any
    """∇cᵀP∇c"""
    variability: Any
    """∇cᵀPσσᵀP∇c"""
    lags: Any
    """∇cᵀP times each of Lc, Dc and G·Lf: what a step that holds the state leaves out."""
    signals: Any
    """cᵀPc and (Gf)ᵀP(Gf)"""
    squared_rates: Any
    variations: Any
    """For each entry φ of c and of σσᵀ's diagonal: φ², (Dφ)² and |τᵀ∇φ|²/2, with ∇ in y."""


def solve_averaged(system: System) -> QuadraturePath | SimulatedPath:
    # Fixed nodes would turn a jump that moves with x into a staircase.
    exact = len(system.model.y) == 1 and not (system.starts_at_random or jumps(*system.model.law))
    return QuadraturePath(system) if exact else SimulatedPath(system)


def law_at(system: System, state: Floats) -> Cloud:
    return (frozen_law if len(system.model.y) == 1 else frozen_sample)(system, state)


@lru_cache(maxsize=1024)
def along_averaged_path(system: System, parameters: tuple[str, ...]) -> Integrals:
    """Raises `ModelError` if the paper's conditions fail on the way."""
    met: list[Floats] = []

    def noted(index: int, cloud: Cloud) -> tuple[int, Cloud]:
        met.append((likely_states(cloud) if cloud.ordered else cloud.states)[:, ::32])
        return index, cloud

    found = _integrate(system, parameters, (noted(*c) for c in solve_averaged(system).clouds()))
    for field in ("sigma", "tau2"):
        require_nondegenerate(system, field, np.hstack(met))
    return found


@lru_cache(maxsize=1024)
def at_the_start(system: System, parameters: tuple[str, ...]) -> Integrals:
    """As if x stayed where it starts."""
    law = law_at(system, system.start)
    return _integrate(system, parameters, [(0, law._replace(weights=law.weights * system.horizon))])


def _integrate(
    system: System, parameters: tuple[str, ...], clouds: Iterable[tuple[int, Cloud]]
) -> Integrals:
    formulas, shapes = _integrands(system.model, parameters)
    totals: dict[int, Any] = defaultdict(float)
    for index, cloud in clouds:
        totals[index] += cloud.integrate(formulas(cloud.states, system.values))
    edges = np.cumsum([rows * columns for rows, columns in shapes])[:-1]
    parts = np.split(np.array(list(totals.values())), edges, axis=1)
    return Integrals(*(p.reshape(-1, *shape) for p, shape in zip(parts, shapes, strict=True)))


@lru_cache(maxsize=256)
def _integrands(
    model: SlowFastModel, parameters: tuple[str, ...]
) -> tuple[Formulas, list[tuple[int, int]]]:
    law = Regression(model)
    let = law.let
    c, f, noise = let(model.slow_drift), let(model.fast_drift), let(model.fast_noise)
    spread = let(noise * noise.T)

    def fast_trend(entry: Expr) -> Expr:
        slope = sympy.Matrix([entry]).jacobian(model.y)
        return slope.dot(f) + sum(slope.jacobian(model.y).multiply_elementwise(spread)) / 2

    def slow_trend(entry: Expr) -> Expr:
        return entry.diff(TIME) + sympy.Matrix([entry]).jacobian(model.x).dot(c)

    def variation(entry: Expr) -> list[Expr]:
        shaken = let(sympy.Matrix([entry]).jacobian(model.y) * noise)
        size, trend = let([entry, slow_trend(entry)])
        return [size**2, trend**2, shaken.dot(shaken) / 2]

    slopes = let(model.slow_drift.jacobian([symbol(name) for name in parameters]))
    weighted = let(law.precision * slopes)
    exposed, revealed = let(law.sigma.T * weighted), let(law.gain * f)
    trends = sympy.Matrix.hstack(
        let(model.slow_drift.applyfunc(fast_trend)),
        let(model.slow_drift.applyfunc(slow_trend)),
        let(law.gain * let(model.fast_drift.applyfunc(fast_trend))),
    )
    variances = (model.slow_noise * model.slow_noise.T).diagonal()
    matrices = Integrals(
        information=slopes.T * weighted,
        variability=exposed.T * exposed,
        lags=weighted.T * trends,
        signals=sympy.Matrix([drift.dot(law.precision * drift) for drift in (c, revealed)]),
        squared_rates=sympy.Matrix(squared_rates(model)),
        variations=sympy.Matrix([variation(e) for e in (*model.slow_drift, *variances)]),
    )
    entries = [entry for matrix in matrices for entry in matrix]
    return Formulas(model, entries, law.definitions), [matrix.shape for matrix in matrices]
