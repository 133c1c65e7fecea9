"""Sets of replications, as sorted lists of disjoint half-open intervals."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]


def union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        elif start < stop:
            merged.append((start, stop))
    return merged


def gaps(spans: Iterable[Span], start: int, stop: int) -> list[Span]:
    """The parts of `start:stop` that `spans` leave uncovered."""
    found = []
    for low, high in [*union(spans), (stop, stop)]:
        if start < min(low, stop):
            found.append((start, min(low, stop)))
        start = max(start, high)
    return found


def count(spans: Iterable[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def indices(spans: Iterable[Span]) -> NDArray[np.int64]:
    return np.concatenate([np.arange(*span) for span in [(0, 0), *spans]])


def split(start: int, stop: int, size: int) -> Iterator[Span]:
    """Cut `start:stop` at the multiples of `size`."""
    while start < stop:
        end = min(stop, (start // size + 1) * size)
        yield start, end
        start = end


def describe(spans: Iterable[Span]) -> str:
    """Such as "0-99, 120", with both ends included."""
    return ", ".join(f"{a}-{b - 1}" if b - a > 1 else str(a) for a, b in spans)
