"""Blocks of results: the chunks of every variable for one point, estimator and run of rows."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import spans
from .chunks import Array, DamageError, checksum, read_sealed, seal
from .files import RECORDS, Files
from .manifest import Address, Block, Manifest

DIMS = ("point", "estimator", "replication", "parameter")
ALWAYS = ("estimate", "std_error", "status")
INTERVAL = ("lower", "upper")
MESSAGES = "messages"


@dataclass
class Rows:
    """One estimator's results for consecutive replications at one point."""

    start: int
    values: dict[str, NDArray[Any]]
    """`status` by replication; the others by replication and the cell's own parameters."""
    messages: dict[int, str] = field(default_factory=dict)
    """By replication."""

    @property
    def stop(self) -> int:
        return self.start + len(self.values["status"])


def result_array(manifest: Manifest, variable: str) -> Array:
    shape = tuple(map(len, (manifest.points, manifest.estimators)))
    shape += (manifest.replications, len(manifest.parameters))
    chunks = (1, 1, manifest.block_rows, manifest.block_columns)
    if variable != "status":
        return Array(path=variable, dims=DIMS, shape=shape, chunks=chunks, dtype="float64")
    flags = {0: "pending"} | manifest.statuses
    attrs = {"flag_values": list(flags), "flag_meanings": " ".join(flags.values())}
    return Array(
        path=variable, dims=DIMS[:3], shape=shape[:3], chunks=chunks[:3], dtype="uint8", attrs=attrs
    )


class BlockFiles:
    """Reads and rewrites one block. Only what the manifest commits is ever read as data."""

    def __init__(self, files: Files, manifest: Manifest, address: Address) -> None:
        cell = manifest.cell(address)
        self.files = files
        self.block = cell.blocks.get(address.chunk, Block())
        estimator = list(manifest.estimators).index(address.estimator)
        self.index = (address.point, estimator, address.chunk)
        self.first = address.chunk * manifest.block_rows
        self.height, self.width = manifest.block_rows, manifest.block_columns
        self.columns = np.array([manifest.parameters.index(name) for name in cell.parameters], int)
        self.arrays = {name: result_array(manifest, name) for name in ALWAYS + INTERVAL}
        self.messages_key = f"{RECORDS}/{MESSAGES}/" + ".".join(map(str, self.index))

    def rows(self) -> NDArray[np.int64]:
        """The committed replications."""
        return spans.indices(self.block.rows)

    def read(self, variable: str) -> NDArray[Any]:
        """A variable's values in the committed rows, and in the cell's own columns."""
        array, rows = self.arrays[variable], self.rows() - self.first
        if variable == "status":
            values = array.read(self.files, self.index)[0, 0, rows]
            index = self.index
        else:
            values = array.blank((len(rows), len(self.columns)))
            if variable not in self.block.checksums:
                return values
            index = self.index
            for index, own, stored in self._column_chunks():
                values[:, own] = array.read(self.files, index)[0, 0, rows][:, stored]
        self._check(variable, values.tobytes(), array.key(index))
        return values

    def read_messages(self) -> dict[int, str]:
        if MESSAGES not in self.block.checksums:
            return {}
        committed = set(self.rows().tolist())
        pairs = json.loads(read_sealed(self.files, self.messages_key))
        messages = {row: text for row, text in pairs if row in committed}
        self._check(MESSAGES, _message_bytes(messages), self.messages_key)
        return messages

    def damage(self) -> list[DamageError]:
        found = []
        for variable in self.block.checksums:
            try:
                self.read_messages() if variable == MESSAGES else self.read(variable)
            except DamageError as error:
                found.append(error)
        return found

    def merge(self, additions: list[Rows]) -> Block:
        """Rewrite the chunks with more rows, and return what the manifest should say of them.

        Committed rows keep their values, so the old manifest stays true whatever happens.
        """
        last = self.first + self.height
        added = [(max(rows.start, self.first), min(rows.stop, last)) for rows in additions]
        block = Block(rows=spans.union([*self.block.rows, *added]))
        height = block.rows[-1][1] - self.first
        offered = {name for rows in additions for name in rows.values} | set(self.block.checksums)

        # `status` goes last, so that a plain zarr reader never finds it ahead of the values.
        for variable in (name for name in INTERVAL + ALWAYS if name in offered):
            shape = (height,) if variable == "status" else (height, len(self.columns))
            values = self.arrays[variable].blank(shape)
            for rows, (start, stop) in zip(additions, added, strict=True):
                if variable in rows.values:
                    part = rows.values[variable][start - rows.start : stop - rows.start]
                    values[start - self.first : stop - self.first] = part
            if self.block.rows:
                values[self.rows() - self.first] = self.read(variable)
            self._write(variable, values)
            kept = values[spans.indices(block.rows) - self.first]
            block.checksums[variable] = checksum(kept.tobytes())

        messages = self.read_messages()
        for start, stop in spans.gaps(self.block.rows, self.first, last):
            for rows in additions:
                messages |= {
                    row: text for row, text in rows.messages.items() if start <= row < stop
                }
        if messages:
            self.files.write(self.messages_key, seal(_message_bytes(messages)))
            block.checksums[MESSAGES] = checksum(_message_bytes(messages))
        return block

    def delete(self) -> None:
        self.files.delete(self.arrays["status"].key(self.index))
        self.files.delete(self.messages_key)
        for variable, array in self.arrays.items():
            for index, _, _ in self._column_chunks() if variable != "status" else []:
                self.files.delete(array.key(index))

    def _write(self, variable: str, values: NDArray[Any]) -> None:
        array = self.arrays[variable]
        if variable == "status":
            array.write(self.files, self.index, values[None, None])
            return
        for index, own, stored in self._column_chunks():
            chunk = array.blank((len(values), self.width))
            chunk[:, stored] = values[:, own]
            array.write(self.files, index, chunk[None, None])

    def _column_chunks(self) -> list[tuple[tuple[int, ...], NDArray[Any], NDArray[Any]]]:
        """Each chunk's index, which of the cell's columns it holds, and where it holds them."""
        chunks, places = np.divmod(self.columns, self.width)
        return [
            ((*self.index, chunk), chunks == chunk, places[chunks == chunk])
            for chunk in sorted(set(chunks.tolist()))
        ]

    def _check(self, variable: str, data: bytes, key: str) -> None:
        if checksum(data) != self.block.checksums[variable]:
            raise DamageError(self.files.location, key, "not the committed version")


def _message_bytes(messages: dict[int, str]) -> bytes:
    return json.dumps(sorted(messages.items())).encode()
