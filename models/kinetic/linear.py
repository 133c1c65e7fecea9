"""Recognise a linear model, whose transitions and limit variances are known exactly."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from ..functions import Expr, numeric, symbol
from ..state import TIME, Average, Local, Mean
from .model import KineticModel


@dataclass(frozen=True)
class LinearForm:
    """b = slopes · (x − mean x, v − mean v, mean x, mean v, 1) in each component; a is constant."""

    slopes: tuple[Expr, ...]
    diffusion: Expr
    names: tuple[str, ...]

    @property
    def interacts(self) -> bool:
        return self.slopes[:2] != self.slopes[2:4]

    def at(self, values: Mapping[str, float]) -> tuple[NDArray[np.float64], float]:
        """The slopes and the diffusion."""
        *slopes, diffusion = self._numeric(*(np.float64(values[name]) for name in self.names))
        return np.array(slopes, float), float(diffusion)

    def gradients(
        self, values: Mapping[str, float], parameters: Sequence[str]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Those of the slopes, as (parameter, slope), and of log a²."""
        entries = [*self.slopes, 2 * sympy.log(self.diffusion)]
        derivatives = [entry.diff(symbol(name)) for name in parameters for entry in entries]
        found = numeric(derivatives, self.names)(*(np.float64(values[n]) for n in self.names))
        table = np.array(found, float).reshape(len(parameters), -1)
        return table[:, :-1], table[:, -1]

    @cached_property
    def _numeric(self) -> Callable[..., Any]:
        return numeric([*self.slopes, self.diffusion], self.names)


@lru_cache(maxsize=256)
def linear_form(model: KineticModel) -> LinearForm | None:
    """None unless the drift is linear in the state and its mean, and nothing else varies."""
    x, v = model.x[0], model.v[0]
    dummies = dx, dv, mean_x, mean_v = sympy.symbols("dx dv mx mv", cls=sympy.Dummy, real=True)
    centred = {Mean(x): mean_x, Mean(v): mean_v, x: dx + mean_x, v: dv + mean_v}
    others = model.b[0].atoms(Average) - centred.keys()
    drift, diffusion = model.b[0].xreplace(centred), model.a[0]
    if others or drift.has(Local, TIME) or not model.has_constant_diffusion:
        return None
    slopes = [drift.diff(dummy) for dummy in dummies]
    if any(slope.has(*dummies) for slope in slopes) or not drift.is_polynomial(*dummies):
        return None
    force = drift.xreplace(dict.fromkeys(dummies, sympy.S.Zero))
    return LinearForm((*slopes, force), diffusion, model.parameters)
