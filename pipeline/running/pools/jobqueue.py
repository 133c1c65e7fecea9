"""Workers in the jobs of a batch system, through dask-jobqueue."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..errors import ClusterError, IncompleteRunError
from .cluster_file import KINDS, read_cluster_file
from .remote import DaskPool

if TYPE_CHECKING:
    from distributed import Client

REVIEW_SECONDS = 2.0
ABSENCE_SECONDS = 10.0
"""How long a job may be without workers, which its nanny may be restarting."""
QUEUE_SECONDS = 30.0
FALSE_STARTS = 3


class JobQueue(DaskPool):
    """Keeps a fixed number of jobs queued or running, which dask-jobqueue's `scale` does not."""

    def __init__(self, file: str | os.PathLike[str]) -> None:
        super().__init__()
        self.file = file
        self.kind, self.jobs, self.options = read_cluster_file(file)
        self.last_seen: dict[str, float] = {}
        self.reviewed = self.queue_read = 0.0
        self.false_starts = 0

    def connect(self, task_memory: int) -> Client:
        try:
            import dask_jobqueue
        except ImportError:
            raise ClusterError(
                "--cluster needs the cluster extra: run `pip install dask-jobqueue`."
            ) from None
        try:
            self.cluster = getattr(dask_jobqueue, KINDS[self.kind])(**self.options)
            self.cleanup.callback(self._close_cluster)
            self._submit_jobs()
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise ClusterError(
                f"{self.file}: cannot start {self.kind} jobs. Check the file's keys, and that "
                f"this machine can submit jobs. The cause: {error.__cause__ or error}"
            ) from error
        return self.open_client(self.cluster)

    def replenish(self) -> None:
        now = time.monotonic()
        if now - self.reviewed < REVIEW_SECONDS:
            return
        self.reviewed = now
        jobs = dict(self.cluster.workers)
        # A job with several processes names them JOB-0, JOB-1 and so on.
        names = {str(worker.name) for worker in list(self.cluster.scheduler.workers.values())}
        names |= {name.rpartition("-")[0] for name in names}
        if names & (jobs.keys() - self.last_seen.keys()):
            self.false_starts = 0
        self.last_seen |= dict.fromkeys(names & jobs.keys(), now)

        lost = {name for name in jobs if now - self.last_seen.get(name, now) > ABSENCE_SECONDS}
        ended = self._ended({name: job for name, job in jobs.items() if name not in self.last_seen})
        self.false_starts += len(ended)
        if self.false_starts >= FALSE_STARTS * self.jobs:
            raise IncompleteRunError(
                f"{self.false_starts} jobs in a row ended before their workers connected. "
                f"Read their logs; `log_directory` in {self.file} says where they go."
            )
        try:
            self._submit_jobs(replacing=lost | ended)
        except RuntimeError as error:
            # A busy controller or a full quota must not end a run that still has workers.
            logging.getLogger(__name__).warning("A job could not be replaced yet: %s", error)
            self.reviewed = now + QUEUE_SECONDS

    def _close_cluster(self) -> None:
        # Having closed everything, Dask asserts that even a job that was refused has ended.
        with contextlib.suppress(AssertionError):
            self.cluster.close()

    def _submit_jobs(self, replacing: Iterable[str] = ()) -> None:
        cluster = self.cluster

        # Unlike `scale`, awaiting the cluster raises what the submit command complained of.
        async def reconcile() -> None:
            # A job that was refused has no id. Names are reused, so the old jobs must go first.
            refused = [name for name, job in cluster.workers.items() if job.job_id is None]
            for name in {*replacing, *refused}:
                cluster.worker_spec.pop(name, None)
                self.last_seen.pop(name, None)
            await cluster
            while len(cluster.worker_spec) < self.jobs:
                cluster.worker_spec.update(cluster.new_worker_spec())
            await cluster

        cluster.sync(reconcile)

    def _ended(self, unseen: dict[str, Any]) -> set[str]:
        """The jobs that left the queue without connecting. Only Slurm's queue is read."""
        now = time.monotonic()
        if self.kind != "slurm" or not unseen or now - self.queue_read < QUEUE_SECONDS:
            return set()
        self.queue_read = now
        command = ["squeue", "--noheader", "--me", "--all", "--format=%A"]
        listing = subprocess.run(command, capture_output=True, text=True, check=False)
        if listing.returncode:
            return set()
        return {name for name, job in unseen.items() if job.job_id not in listing.stdout.split()}
