"""What a run needs of its workers, and the simplest way to provide it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....storage.store.journal import Ticket

SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class WorkerLostError(Exception):
    """A task's worker died before the task finished."""


class Pool(ABC):
    def start(self, task_memory: int) -> None:  # noqa: B027
        """Start the workers unless they are started. A finished study never gets this far."""

    def inspect(self, ticket: Ticket | None) -> None:  # noqa: B027
        """Raise unless every worker has the client's software and can see the ticket's store."""

    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once just now. Also replaces workers that are lost."""

    @abstractmethod
    def submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def patience(self) -> float:
        """How many seconds to wait before asking for `slots` again."""
        return 0.25

    def cancel(self) -> None:  # noqa: B027
        """Give up the tasks in flight."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever the pool started."""


class InProcess(Pool):
    """Runs each task as it is submitted."""

    def slots(self) -> int:
        return 1

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        from ..tasks import perform

        future: Future[Any] = Future()
        future.set_result(perform(None, task, *arguments))
        return future
