"""Expectations of a formula when every particle's state has a small, independent Gaussian error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from ....models.functions import Expr, Larger, Sign, Size
from ....models.state import Mean, Pair, swapped
from ...kernels.expressions import derivative


class Doubt(NamedTuple):
    first: Expr
    second: Expr
    covariance: Expr


def expectation(entry: Expr, doubts: Sequence[Doubt]) -> Expr:
    """Right to first order in the covariances, so it holds the Itô terms."""
    theirs = [Doubt(*map(swapped, doubt)) for doubt in doubts]
    averaged = entry.replace(Mean, lambda summand: Mean(summand + _blur(summand, doubts)))
    averaged = averaged.replace(Pair, lambda summand: Pair(summand + _blur(summand, theirs)))
    return averaged + _blur(entry, doubts)


def has_kink(entry: Expr, variable: Expr) -> bool:
    """Whether a derivative can jump or explode, as for sign(v) or v/norm(v), with means held."""
    entry = entry.xreplace({mean: sympy.Dummy(real=True) for mean in entry.atoms(Mean)})
    powers = (p for p in entry.atoms(sympy.Pow) if not (p.exp.is_Integer or p.base.is_positive))
    return any(part.has(variable) for part in (*entry.atoms(Sign, Size, Larger), *powers))


def either_side(entry: Expr, variable: Expr, distance: Expr) -> tuple[Expr, Expr]:
    """The entry with one particle's variable lowered and raised."""
    held = {mean: mean for mean in entry.atoms(Mean)}
    below, above = (entry.xreplace({**held, variable: variable + s * distance}) for s in (-1, 1))
    return below, above


def _blur(entry: Expr, doubts: Sequence[Doubt]) -> Expr:
    """By Taylor's formula, or at a kink by the three-point Gauss-Hermite rule."""
    terms = []
    for first, second, covariance in doubts:
        if not (has_kink(entry, first) or has_kink(entry, second)):
            terms.append(covariance * derivative(entry, first, second) / (1 + (first == second)))
        elif first == second:
            below, above = either_side(entry, first, sympy.sqrt(3 * covariance))
            terms.append((below + above - 2 * entry) / 6)
    return sympy.Add(*terms)
