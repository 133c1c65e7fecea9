"""Which rows are used. Each one that is not gets a reason in the account."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from .cells import label_text, read_labels
from .columns import Layout
from .options import ReadOptions
from .poses import choose_body_part
from .table import Column, Rows, count, listing
from .tracks import Floats, Integers

Mask = NDArray[np.bool_]

MIN_LIKELIHOOD = 0.9


@dataclass
class Sieve:
    rows: Rows
    kept: Mask
    notes: list[str]

    def drop(self, unwanted: Mask, reason: str) -> None:
        if (lost := np.flatnonzero(self.kept & unwanted)).size:
            self.kept[lost] = False
            self._report(lost, reason)
        if not self.kept.any():
            raise DataError(f"No rows are left. {' '.join(self.notes)}".strip())

    def _report(self, lost: Integers, reason: str) -> None:
        places = listing(map(self.rows.place, lost), 3)
        self.notes.append(f"Not used: {count(lost.size, 'row')} {reason} ({places}).")

    def apply(self, layout: Layout, values: dict[Column, Floats], options: ReadOptions) -> None:
        """Keep the selected values, the chosen body part and the confident detections."""
        for column, value in layout.selection.items():
            codes, labels = read_labels(self.rows.cells[column])
            if (value := label_text(value)) not in labels:
                raise DataError(f"--select: {column} is one of {listing(labels)}, not {value!r}.")
            self.drop(codes != labels.index(value), f"where {column} is not {value!r}")
        if layout.body_part:
            codes, labels = read_labels(self.rows.cells[layout.body_part])
            part = choose_body_part(labels, options)
            self.notes.append(f"The body part is {part!r}.")
            self.drop(codes != labels.index(part), "of other body parts")
        if column := layout.confidence:
            cut = MIN_LIKELIHOOD if options.min_confidence is None else options.min_confidence
            self.drop(values[column] < cut, f"with {column} below {cut:g}, see --min-confidence")

    def settle_duplicates(
        self, order: Integers, repeats: Mask, state: Floats, rule: str
    ) -> NDArray[np.intp] | slice:
        """Which of the sorted rows stay. The rule "mean" also changes their `state` in place.

        `repeats` marks each row that has the track and time of the one before it.
        """
        if not repeats.any():
            return slice(None)
        starts = np.flatnonzero(~repeats)
        sizes = np.diff(starts, append=len(repeats))
        if rule == "mean":
            state[starts] = np.add.reduceat(state, starts) / sizes[:, None]
        stay = {"last": starts + sizes - 1, "drop": starts[sizes == 1]}.get(rule, starts)
        reason = f"with the track and time of another, by --duplicates {rule}"
        self._report(np.sort(np.delete(order, stay)), reason)
        return stay
