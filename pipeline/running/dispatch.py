"""The loop of a run: keep every worker busy, and commit what comes back."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self

from ...storage.store.writer import Writer
from .casualties import TRIES, Casualties
from .errors import IncompleteRunError
from .pools.base import Pool, WorkerLostError
from .progress import Progress
from .stopping import Stop
from .work import Task, Work


class Checkpoints:
    """Folds the journal into the arrays in the background, in about a tenth of the time."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.entries: list[str] = []
        self.thread = ThreadPoolExecutor(1)
        self.folding: Future[None] | None = None
        self.due = time.monotonic() + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.thread.shutdown()

    def tick(self) -> None:
        if self.folding and self.folding.done():
            self.folding.result()
            self.folding = None
        if self.entries and not self.folding and time.monotonic() >= self.due:
            self.folding = self.thread.submit(self._fold, self.entries)
            self.entries = []

    def _fold(self, entries: list[str]) -> None:
        began = time.monotonic()
        self.writer.fold(entries)
        ended = time.monotonic()
        self.due = ended + min(max(1, 10 * (ended - began)), 10)


def dispatch(
    work: Work,
    call: Callable[[Task], tuple[Any, ...]],
    pool: Pool,
    writer: Writer,
    progress: Progress,
    stop: Stop,
) -> None:
    """Run all the work, with one task in flight for each of the pool's threads.

    `call` gives a task's function and arguments.
    """
    casualties = Casualties()
    flying: dict[Future[Any], Task] = {}
    done, alone = 0, False

    with Checkpoints(writer) as checkpoints:
        while True:
            stop.check()
            slots = pool.slots()
            alone = alone and bool(flying)
            while len(flying) < slots and not alone:
                task = casualties.retry() or work.take(
                    slots, stop.time_left(), casualties.avoided()
                )
                if task is None and not flying:
                    task = casualties.resume()
                if task is None:
                    break
                alone = task.deaths == TRIES - 1
                flying[pool.submit(*call(task))] = task
            if not flying and (slots or not (work or casualties.retries or casualties.suspects)):
                break

            if flying:
                wait(flying, pool.patience(), FIRST_COMPLETED)
            else:
                time.sleep(pool.patience())
            for future in [future for future in flying if future.done()]:
                task = flying.pop(future)
                try:
                    receipt = pool.result(future)
                except WorkerLostError:
                    casualties.lost(task)
                    continue
                work.timed(task, receipt.seconds)
                checkpoints.entries.append(receipt.entry)
                done += task.replications
            checkpoints.tick()
            progress.update(done, work.total, work.time_left(slots) if slots else math.inf)

    if casualties.set_aside:
        raise IncompleteRunError(casualties.describe())
