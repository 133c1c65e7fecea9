"""The journal: each finished task leaves one immutable, checksummed file there.

Only the coordinator moves entries into the arrays. So a batch can have any size, whatever the
chunks are, and a duplicate task or a worker that outlives its run cannot overwrite a result.
"""

import io
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from .blocks import Rows
from .chunks import Array, Record, read_sealed, seal
from .files import RECORDS, Files
from .manifest import LimitLaw
from .spans import Span

JOURNAL = f"{RECORDS}/journal"
RUNS = f"{RECORDS}/runs"
RESULTS = ".results"


class WrittenPaths(Record):
    rows: Span
    thin: int
    group: int
    arrays: list[Array]


class Entry(Record):
    store: str
    point: int
    start: int = 0
    messages: dict[str, dict[int, str]] = Field(default_factory=dict)
    """For each estimator with results in the entry."""
    limits: dict[str, dict[str, LimitLaw]] = Field(default_factory=dict)
    paths: WrittenPaths | None = None


@dataclass(frozen=True)
class Ticket:
    """A worker's permission to write, valid while the file that names its run exists."""

    files: Files
    store: str
    run: str

    @property
    def key(self) -> str:
        return f"{RUNS}/{self.run}"

    def valid(self) -> bool:
        """False if the run is over, or if this machine sees another folder under the same name."""
        return self.files.read(self.key) is not None

    def check(self) -> None:
        if not self.valid():
            raise FileNotFoundError(f"this run no longer holds {self.files.location}")

    def add_results(self, point: int, results: dict[str, Rows]) -> str:
        (start,) = {rows.start for rows in results.values()}
        messages = {name: rows.messages for name, rows in results.items()}
        entry = Entry(store=self.store, point=point, start=start, messages=messages)
        return self._add(entry, list(results.values()))

    def add_limits(self, point: int, limits: dict[str, dict[str, LimitLaw]]) -> str:
        return self._add(Entry(store=self.store, point=point, limits=limits), [])

    def add_paths(self, point: int, paths: WrittenPaths) -> str:
        return self._add(Entry(store=self.store, point=point, paths=paths), [])

    def _add(self, entry: Entry, results: list[Rows]) -> str:
        arrays: dict[str, Any] = {
            f"{position}.{variable}": values
            for position, rows in enumerate(results)
            for variable, values in rows.values.items()
        }
        arrays["entry"] = np.frombuffer(entry.model_dump_json().encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        key = f"{JOURNAL}/{entry.point}.{entry.start}.{uuid.uuid4().hex}"
        key += RESULTS if results else ""
        self.check()
        self.files.write(key, seal(buffer.getbuffer()))
        return key


def entry_keys(files: Files) -> list[str]:
    return [f"{JOURNAL}/{name}" for name in files.names(JOURNAL) if not name.endswith(".partial")]


def read_entry(files: Files, key: str) -> tuple[Entry, dict[str, Rows]]:
    arrays = dict(np.load(io.BytesIO(read_sealed(files, key))))
    entry = Entry.model_validate_json(arrays.pop("entry").tobytes())
    results = [Rows(entry.start, {}, messages) for messages in entry.messages.values()]
    for name, values in arrays.items():
        position, variable = name.split(".")
        results[int(position)].values[variable] = values
    return entry, dict(zip(entry.messages, results, strict=True))
