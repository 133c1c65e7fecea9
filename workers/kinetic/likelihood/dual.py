"""Dual numbers inside a kernel. What is known to be 0 or 1 while tracing emits no instruction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from ...kernels.flow import Scratch
from ...kernels.lanes import Index, Mask, Real, where

Scalar = Real | float
Shape = tuple[int, ...] | None
"""The parameters that a number can depend on, or None if it is always 0."""


def _equals(scalar: Scalar, constant: float) -> bool:
    return not isinstance(scalar, Real) and scalar == constant


def plus(first: Scalar, second: Scalar) -> Scalar:
    return second if _equals(first, 0) else first if _equals(second, 0) else first + second


def times(first: Scalar, second: Scalar) -> Scalar:
    if _equals(first, 0) or _equals(second, 0):
        return 0.0
    return second if _equals(first, 1) else first if _equals(second, 1) else first * second


def _combined(*parts: tuple[Scalar, Dual]) -> dict[int, Scalar]:
    """The slopes of Σ weight·number, with the weights held fixed."""
    slopes: dict[int, Scalar] = {}
    for weight, number in parts:
        for key, slope in number.slopes.items():
            slopes[key] = plus(slopes.get(key, 0.0), times(weight, slope))
    return {key: slope for key, slope in slopes.items() if not _equals(slope, 0)}


@dataclass(frozen=True, eq=False)
class Dual:
    value: Scalar
    slopes: Mapping[int, Scalar] = field(default_factory=dict)
    """The derivative in each parameter that it depends on, by the parameter's place."""

    @staticmethod
    def of(number: Dual | Scalar) -> Dual:
        return number if isinstance(number, Dual) else Dual(number)

    @property
    def real(self) -> Real:
        return Real.of(self.value)

    def __add__(self, other: Dual | Scalar) -> Dual:
        other = Dual.of(other)
        return Dual(plus(self.value, other.value), _combined((1.0, self), (1.0, other)))

    def __mul__(self, other: Dual | Scalar) -> Dual:
        other = Dual.of(other)
        slopes = _combined((other.value, self), (self.value, other))
        return Dual(times(self.value, other.value), slopes)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Dual | Scalar) -> Dual:
        return self + -Dual.of(other)

    def reciprocal(self) -> Dual:
        inverse = 1.0 / self.value
        return Dual(inverse, _combined((-inverse * inverse, self)))

    def chained(self, inner: Sequence[Dual]) -> Dual:
        """The chain rule, for a number whose slopes are with respect to `inner`."""
        return Dual(self.value, _combined(*((s, inner[key]) for key, s in self.slopes.items())))

    def parts(self, shape: Shape) -> list[Real]:
        """The vectors to keep, from which `assembled` rebuilds it."""
        assert self.slopes.keys() <= set(shape or ()), "a slope would be lost"
        if shape is None:
            return []
        return [self.real, *(Real.of(self.slopes.get(key, 0.0)) for key in shape)]

    @staticmethod
    def assembled(parts: Iterator[Real], shape: Shape) -> Dual:
        return Dual(0.0) if shape is None else Dual(next(parts), {k: next(parts) for k in shape})


def choose(condition: Mask, chosen: Dual | Scalar, otherwise: Dual | Scalar) -> Dual:
    first, second = Dual.of(chosen), Dual.of(otherwise)
    slopes = {
        key: where(condition, first.slopes.get(key, 0.0), second.slopes.get(key, 0.0))
        for key in sorted({*first.slopes, *second.slopes})
    }
    return Dual(where(condition, first.value, second.value), slopes)


class Shelf(Scratch):
    """Working memory for some dual numbers in each component of each row."""

    def __init__(self, rows: Index, shapes: Sequence[Sequence[Shape]]) -> None:
        self._shapes = shapes
        self._width = max(sum(1 + len(s) for s in own if s is not None) for own in shapes)
        # One allocation keeps a row's numbers together, and needs one pointer.
        super().__init__(rows * (len(shapes) * self._width))
        self._cells = self.column()

    def __enter__(self) -> Self:
        return self

    def put(self, row: Index, axis: int, numbers: Iterable[Dual]) -> None:
        pairs = zip(numbers, self._shapes[axis], strict=True)
        for k, part in enumerate(part for number, shape in pairs for part in number.parts(shape)):
            self._cells[self._first(row, axis) + k] = part

    def get(self, row: Index, axis: int) -> list[Dual]:
        parts = (self._cells[self._first(row, axis) + k] for k in range(self._width))
        return [Dual.assembled(parts, shape) for shape in self._shapes[axis]]

    def _first(self, row: Index, axis: int) -> Index:
        return (row * len(self._shapes) + axis) * self._width
