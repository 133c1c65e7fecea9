"""A slow-fast model: equations (1) and (9) of Gailus and Spiliopoulos."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import sympy

from ..base import Model, names_in
from ..errors import ModelError
from ..formula import FormulaText, Vocabulary, parse
from ..functions import Expr, symbol
from ..latex import latex
from ..state import TIME, Local, local
from .arrays import MatrixText, VectorText, length, read_matrix, read_vector

EPSILON, DELTA = symbol("epsilon"), symbol("delta")


class SlowFastModel(Model, frozen=True):
    """dx = (c + h1·d) dt + √ε·sigma dW and dy = (f/δ + g/h2) dt + (tau1 dW + tau2 dB)/√δ.

    With several dimensions, `c` and `f` are lists in x1, x2, ... and y1, y2, ..., and the noise
    coefficients are lists of rows. `h1` and `h2` are formulas in `epsilon` and `delta`.
    """

    family: ClassVar[str] = "slow-fast"

    c: VectorText
    sigma: MatrixText
    f: VectorText
    tau1: MatrixText = "0"
    tau2: MatrixText
    d: VectorText | None = None
    h1: FormulaText | None = None
    g: VectorText | None = None
    h2: FormulaText | None = None

    def model_post_init(self, context: Any, /) -> None:
        for term, scale in (("d", "h1"), ("g", "h2")):
            if (term in self.matrices) != (scale in self.matrices):
                raise ModelError(
                    f"{term} and its scale {scale} go together. Give both, as in "
                    f'{scale} = "sqrt(delta)", or neither.'
                )
            if scale in self.matrices and self.matrices[scale].has(Local, TIME):
                raise ModelError(
                    f"{scale} is a formula in epsilon and delta. Move the rest to {term}."
                )
        if "h2" in self.matrices and self.matrices["h2"].is_zero_matrix:
            raise ModelError("h2 is zero, but g is divided by it. Give a positive one.")

    @cached_property
    def x(self) -> tuple[Expr, ...]:
        return _components("x", length(self.c))

    @cached_property
    def y(self) -> tuple[Expr, ...]:
        return _components("y", length(self.f))

    @cached_property
    def matrices(self) -> dict[str, Expr]:
        """Each field that was given, as a SymPy matrix. A vector is a column."""
        slow, fast = len(self.x), len(self.y)
        sizes = {"c": slow, "f": fast, "d": slow, "h1": 1, "g": fast, "h2": 1}
        found = {
            name: read_vector(self._read, name, getattr(self, name), size)
            for name, size in sizes.items()
            if getattr(self, name) is not None
        }
        for name, rows, of in (("sigma", slow, "c"), ("tau1", fast, "f"), ("tau2", fast, "f")):
            found[name] = read_matrix(self._read, name, getattr(self, name), rows, of)
        shared = found["sigma"].cols
        if found["tau1"].is_zero_matrix:
            found["tau1"] = sympy.ImmutableMatrix.zeros(fast, shared)
        if found["tau1"].cols != shared:
            raise ModelError(
                f"tau1 multiplies the same noise W as sigma, so it needs {fast} row(s) of "
                f"{shared} formula(s), not of {found['tau1'].cols}."
            )
        return found

    @cached_property
    def slow_drift(self) -> Expr:
        """c + h1·d, as a column."""
        m = self.matrices
        return m["c"] + m["d"] * m["h1"][0] if "d" in m else m["c"]

    @cached_property
    def fast_drift(self) -> Expr:
        """f + γ·g with γ = δ/h2, which is y's drift in units of the fast time t/δ."""
        m = self.matrices
        return m["f"] + m["g"] * (DELTA / m["h2"][0]) if "g" in m else m["f"]

    @cached_property
    def slow_noise(self) -> Expr:
        """x's row of coefficients for the noises (W, B)."""
        return self.matrices["sigma"].row_join(sympy.zeros(len(self.x), self.matrices["tau2"].cols))

    @cached_property
    def fast_noise(self) -> Expr:
        """y's, likewise."""
        return self.matrices["tau1"].row_join(self.matrices["tau2"])

    @property
    def variables(self) -> Mapping[str, tuple[Expr, ...]]:
        return {component.name: (component,) for component in (*self.x, *self.y)}

    @cached_property
    def _entries(self) -> dict[str, tuple[Expr, ...]]:
        return {name: tuple(matrix) for name, matrix in self.matrices.items()}

    @property
    def coefficients(self) -> Mapping[str, tuple[Expr, ...]]:
        return self._entries

    @property
    def law(self) -> tuple[Expr, ...]:
        noises = self.slow_noise.col_join(self.fast_noise)
        return (*self.slow_drift, *self.fast_drift, *(noises * noises.T).upper_triangular())

    @property
    def reserved_names(self) -> frozenset[str]:
        return frozenset(self._vocabulary.variables) | {"x", "y"}

    @property
    def scales(self) -> tuple[str, ...]:
        return EPSILON.name, DELTA.name

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters and the scales, in the order in which kernels take their values."""
        return tuple(sorted({*self.parameters, *self.scales}))

    def by_variable(self, initial: Mapping[str, Any]) -> dict[str, Any]:
        """`x` gives all slow components one law, or as a list each its own. So does `y`."""
        table = dict(initial)
        for letter, components in (("x", self.x), ("y", self.y)):
            names = [component.name for component in components]
            given = table.pop(letter if letter in table or len(names) > 1 else f"{letter}1", None)
            if given is None:
                continue
            laws = given if isinstance(given, list | tuple) else [given] * len(names)
            if len(laws) != len(names):
                raise ModelError(f"{letter} has {len(names)} component(s), not {len(laws)}.")
            if twice := [name for name in names if name in table]:
                raise ModelError(f"{letter} and {twice[0]} both give a start. Keep one of the two.")
            table.update(zip(names, laws, strict=True))
        return table

    def equations(self) -> list[str]:
        m, lines = self.matrices, []
        for k, x in enumerate(self.x):
            drift = latex(self.slow_drift[k], factor=True)
            noise = _sum_of_noises({"W": m["sigma"].row(k)})
            lines.append(rf"d{latex(x)} = {drift}\,dt + \sqrt{{\epsilon}}\,{noise}")
        for k, y in enumerate(self.y):
            drift = rf"\frac{{1}}{{\delta}}\left({latex(self.fast_drift[k])}\right)"
            noise = _sum_of_noises({"W": m["tau1"].row(k), "B": m["tau2"].row(k)})
            lines.append(rf"d{latex(y)} = {drift}\,dt + \frac{{1}}{{\sqrt{{\delta}}}}\,{noise}")
        return lines

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        names = {component.name: component for component in (*self.x, *self.y)}
        firsts = {"x1": self.x[0], "y1": self.y[0]}
        scales = {"epsilon": EPSILON, "ε": EPSILON, "delta": DELTA, "δ": DELTA}
        return Vocabulary({**names, **firsts, **scales, "t": TIME})

    def _read(self, text: str, where: str) -> Expr:
        expression = parse(text, self._vocabulary, where)
        for name in names_in(expression):
            if re.fullmatch(r"[xy]([1-9]\d*)?", name):
                raise ModelError(
                    f"{where} = {text!r}: {name} is not a variable. With {len(self.x)} formula(s) "
                    f"in c and {len(self.y)} in f, the variables are {', '.join(self.variables)}."
                )
        return expression


def _components(letter: str, size: int) -> tuple[Expr, ...]:
    return tuple(local(f"{letter}{k + 1}" if size > 1 else letter) for k in range(size))


def _sum_of_noises(rows: Mapping[str, Expr]) -> str:
    terms = [
        ("" if entry == 1 else rf"{latex(entry, factor=True)}\,")
        + (f"d{letter}_{{{k + 1}}}" if len(row) > 1 else f"d{letter}")
        for letter, row in rows.items()
        for k, entry in enumerate(row)
        if entry != 0
    ]
    text = " + ".join(terms).replace("+ -", "-") or "0"
    return rf"\left({text}\right)" if len(terms) > 1 or text.startswith("-") else text
