"""Workers in the jobs of a batch system, through dask-jobqueue."""

from __future__ import annotations

import logging
import os
import subprocess
import time
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ClusterError, IncompleteRunError
from .base import SINGLE_THREADED
from .remote import DaskPool

if TYPE_CHECKING:
    from distributed import Client

KINDS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
    "htcondor": "HTCondorCluster",
}
LOOPBACK = "127.0.0.1:0"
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
            self.cleanup.callback(self.cluster.close)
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
        for name in lost | ended | (self.cluster.worker_spec.keys() - jobs.keys()):
            del self.cluster.worker_spec[name]
        try:
            self._submit_jobs()
        except RuntimeError as error:
            # A busy controller or a full quota must not end a run that still has workers.
            logging.getLogger(__name__).warning("A job could not be replaced yet: %s", error)
            self.reviewed = now + QUEUE_SECONDS

    def _submit_jobs(self) -> None:
        cluster = self.cluster
        while len(cluster.worker_spec) < self.jobs:
            cluster.worker_spec.update(cluster.new_worker_spec())

        async def reconcile() -> None:
            await cluster

        # Unlike `scale`, awaiting the cluster raises what the submit command complained of.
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


def read_cluster_file(file: str | os.PathLike[str]) -> tuple[str, int, dict[str, Any]]:
    """The kind of batch system, the number of jobs, and the arguments of its cluster class."""
    try:
        options = tomllib.loads(Path(file).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot read the cluster file {file} as TOML: {error}.") from error

    def take(key: str, kind: type, default: Any, example: str) -> Any:
        value = options.pop(key, default)
        if type(value) is not kind:
            raise ClusterError(
                f"{file}: {key} is {value!r}; write, for instance, {key} = {example}."
            )
        return value

    kind = take("kind", str, None, '"slurm"').lower()
    if kind not in KINDS:
        raise ClusterError(f"{file}: kind is {kind!r}; choose from {', '.join(KINDS)}.")
    jobs = take("jobs", int, 1, "10")
    if not 1 <= jobs <= 10_000:
        raise ClusterError(f"{file}: jobs is {jobs}; give a number from 1 to 10,000.")
    cores = take("cores", int, None, "8")
    scheduler = take("scheduler_options", dict, {}, '{ host = "10.0.0.1" }')
    arguments = take("worker_extra_args", list, [], '["--lifetime", "55m"]')
    prologue = take("job_script_prologue", list, [], '["module load python"]')

    if "host" in options:
        host = take("host", str, None, '"10.0.0.1"')
        scheduler = {"host": host} | scheduler
    if "interface" not in options and not scheduler.keys() & {"host", "interface"}:
        raise ClusterError(
            f'{file}: say where the scheduler may listen, with interface = "ib0" (a network that '
            'all nodes have) or host = "10.0.0.1" (this machine\'s address on it).'
        )
    exports = [f"export {name}={value}" for name, value in SINGLE_THREADED.items()]
    defaults = {"processes": cores, "job_name": "sdestudy", "silence_logs": "critical"}
    return (
        kind,
        jobs,
        defaults
        | options
        | {
            "cores": cores,
            "scheduler_options": {"dashboard_address": LOOPBACK, "allowed_failures": 0} | scheduler,
            "worker_extra_args": ["--dashboard-address", LOOPBACK, *arguments],
            "job_script_prologue": exports + prologue,
        },
    )
