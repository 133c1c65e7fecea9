"""The exact transition of a linear model.

The particles' centre and each particle's distance from it are two independent oscillators.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from scipy.linalg import expm

from ...models.functions import Expr, symbol
from ...models.kinetic.linear import LinearForm, linear_form
from ...models.kinetic.model import KineticModel
from ...models.state import Mean
from ..estimates import Floats

# Rows give the next x and v. Columns take x, v and two normals, then their means, and then 1.
_COEFFICIENTS = [[symbol(f"transition {row} {column}") for column in range(9)] for row in range(2)]
_ALWAYS_ZERO = {(0, 3), (0, 7)}


def exact_step(model: KineticModel, normals: Sequence[Sequence[Expr]]) -> list[Expr]:
    """The next state, from a pair of standard normals for each component."""
    form = linear_form(model)
    interacts = form is not None and form.interacts

    def next_value(row: int, own: Sequence[Expr]) -> Expr:
        inputs = [*own, *(Mean(value) if interacts else 0 for value in own), 1]
        terms = enumerate(zip(_COEFFICIENTS[row], inputs, strict=True))
        return sympy.Add(*(c * value for k, (c, value) in terms if (row, k) not in _ALWAYS_ZERO))

    inputs = [(x, v, *pair) for x, v, pair in zip(model.x, model.v, normals, strict=True)]
    return [next_value(row, own) for row in range(2) for own in inputs]


def exact_constants(form: LinearForm, values: Mapping[str, float], step: float) -> dict[str, float]:
    """The values of the symbols in `exact_step`."""
    (x, v, mean_x, mean_v, force), diffusion = form.at(values)
    deviation = _transition(x, v, 0.0, diffusion, step)
    centre = _transition(mean_x, mean_v, force, diffusion, step)
    table = np.hstack([deviation[:, :4], centre - deviation])
    return {s.name: table[row, k] for row in range(2) for k, s in enumerate(_COEFFICIENTS[row])}


def _transition(on_x: float, on_v: float, force: float, diffusion: float, step: float) -> Floats:
    """The next (x, v) of one oscillator as a matrix on (x, v, normal, normal, 1)."""
    # In units of the step, the covariance's entries are alike in size and keep their digits.
    rates = np.array([[0, 1, 0], [on_x * step**2, on_v * step, 1], [0, 0, 0]])
    # Van Loan's exponential runs backwards in time, so take it over a short step and double that.
    doublings = math.ceil(math.log2(np.abs(rates).max()))
    blocks = np.block([[-rates, np.diag([0.0, 1.0, 0.0])], [np.zeros((3, 3)), rates.T]])
    exponential = expm(blocks / 2**doublings)
    flow = exponential[3:, 3:].T
    covariance = flow @ exponential[:3, 3:]
    with np.errstate(all="ignore"):  # An explosive model overflows here, and counts as diverged.
        for _ in range(doublings):
            flow, covariance = flow @ flow, covariance + flow @ covariance @ flow.T
        (xx, xv), (_, vv) = covariance[:2, :2]
        root = np.array([[np.sqrt(xx), 0], [xv / np.sqrt(xx), np.sqrt(max(vv - xv**2 / xx, 0))]])
        in_steps = np.hstack(
            [flow[:2, :2], root * diffusion * step**0.5, flow[:2, 2:] * force * step]
        )
        return in_steps * np.outer([step, 1], [1 / step, 1, 1, 1, 1])
