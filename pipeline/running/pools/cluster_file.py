"""The TOML file that describes a batch system's jobs."""

import os
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..errors import ClusterError
from .base import SINGLE_THREADED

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
OWN_ADDRESS = "import sys, distributed.utils as u; print(u.get_ip(sys.argv[1]))"
"""Prints a node's address on the network that leads to a given host."""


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
        scheduler = {"host": take("host", str, None, '"10.0.0.1"')} | scheduler
    if not options.get("interface"):
        if not scheduler.get("host"):
            raise ClusterError(
                f'{file}: say where the scheduler may listen, with interface = "ib0" (a network '
                'that all nodes have) or host = "10.0.0.1" (this machine\'s address on it).'
            )
        # Left alone, a worker would listen on every network of its node.
        host = urlsplit("//" + str(scheduler["host"]).split("://")[-1]).hostname or ""
        finder = shlex.join([options.get("python", sys.executable), "-c", OWN_ADDRESS, host])
        prologue = [*prologue, f"WORKER_HOST=$({finder})"]
        arguments = ["--host", '"${WORKER_HOST:?}"', *arguments]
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
