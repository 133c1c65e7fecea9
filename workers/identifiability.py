"""Parameters that no data could tell apart, found from the formulas alone."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import sympy

from ..models.errors import ModelError
from ..models.functions import Expr, numeric, symbol
from ..models.state import Mean, Pair, Partner, owner
from ..models.structure import has_free_sign
from .estimates import Floats
from .linear_algebra import variances

_CROWDS, _PARTICLES = 200, 4


def refuse_unidentifiable(
    entries: tuple[Expr, ...], truth: Mapping[str, float], known: Mapping[str, float]
) -> None:
    """Raise `ModelError` if the entries, which fix the law of the data, do not fix the truth."""
    if names := confounded(entries, tuple(truth), tuple(known.items())):
        raise ModelError(
            f"No data could identify {', '.join(names)}: the model stays the same when they change"
            " together. Move one of them to [known], or merge them into one parameter."
            if len(names) > 1
            else f"No data could identify {names[0]}: it has no effect on the model. Remove it."
        )
    for name, value in truth.items():
        if value < 0 and has_free_sign(name, entries):
            raise ModelError(
                f"parameters.{name} = {value:g}: no data could show its sign, and estimates take "
                "the positive one. Give its absolute value."
            )


@lru_cache(maxsize=256)
def confounded(
    entries: tuple[Expr, ...], parameters: tuple[str, ...], known: tuple[tuple[str, float], ...]
) -> list[str]:
    """Those whose gradients are linearly dependent over random states, at every value tried."""
    generator = np.random.default_rng(0)
    slopes = [[entry.diff(symbol(name)) for entry in entries] for name in parameters]
    others = sympy.Tuple(*entries).atoms(sympy.Symbol) - set(map(symbol, parameters))
    states = {owner(s) if isinstance(s, Partner) else s for s in others}
    identified, informative = np.zeros(len(parameters), bool), False
    for magnitude in (1.0, 0.1, 10.0):
        # The axes are: crowd, particle, partner. States of many sizes reach every term's range.
        sizes = 10 ** generator.uniform(-4, 4, (_CROWDS, 1, 1))
        signs = np.where(
            np.arange(_CROWDS)[:, None, None] % 2,
            1,
            generator.choice([-1, 1], (_CROWDS, _PARTICLES, 1)),
        )
        values = {
            s: sizes * signs * generator.uniform(0.2, 2, signs.shape) for s in sympy.ordered(states)
        }
        values |= {symbol(name): magnitude * generator.uniform(0.5, 2) for name in parameters}
        values |= {symbol(name): np.float64(value) for name, value in known}
        with np.errstate(all="ignore"):
            table = np.array([[_on_crowds(s, values).ravel() for s in row] for row in slopes])
            table = table.reshape(len(parameters), -1)
            table = table / np.abs(table).max(axis=0)
        table = table[:, np.isfinite(table).all(axis=0)]
        informative |= table.shape[1] > _CROWDS // 2 or not any(map(any, slopes))
        identified |= np.isfinite(variances(table @ table.T))
        if identified.all():
            break
    return [name for name, ok in zip(parameters, identified, strict=True) if informative and not ok]


def _on_crowds(expression: Expr, values: Mapping[Expr, Floats]) -> Floats:
    return np.broadcast_to(_evaluate(expression, values), (_CROWDS, _PARTICLES, 1))


def _evaluate(node: Expr, values: Mapping[Expr, Floats]) -> Floats:
    if isinstance(node, Partner):
        return values[owner(node)].swapaxes(1, 2)
    if node.is_Symbol or node.is_number:
        return values[node] if node.is_Symbol else np.array(float(node))
    arguments = [_evaluate(argument, values) for argument in node.args]
    if isinstance(node, Mean):
        return arguments[0].mean(axis=1, keepdims=True)
    if isinstance(node, Pair):
        return np.where(np.eye(_PARTICLES), 0.0, arguments[0]).mean(axis=2, keepdims=True)
    return _operation(node.func, len(arguments))(*arguments)[0]


@lru_cache(maxsize=256)
def _operation(function: Expr, arity: int) -> Expr:
    names = tuple(f"argument {k}" for k in range(arity))
    return numeric([function(*map(symbol, names))], names)
