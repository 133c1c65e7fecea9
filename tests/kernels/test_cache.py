"""Kernels are compiled once per machine, whatever happens to the cache."""

import os
import subprocess
import sys

SCRIPT = """
from sdestudy.workers.kernels import compiler, streams
from sdestudy.workers.layout import Layout

wrap = compiler._wrap
compiler._wrap = lambda *arguments: print("traced") or wrap(*arguments)
print(streams.seed_streams("key", Layout(1, 1, False), 0).sum())
"""


def start(cache):
    environment = {**os.environ, "SDESTUDY_CACHE": str(cache)}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, stdout=-1, text=True)


def finish(process):
    lines = process.communicate()[0].split()
    assert process.returncode == 0
    return "traced" in lines, lines[-1]


def test_concurrent_workers_compile_once_and_survive_damage(tmp_path):
    traced, answers = zip(*map(finish, [start(tmp_path) for _ in range(3)]), strict=True)
    assert sum(traced) == 1
    assert len(set(answers)) == 1

    (code,) = tmp_path.rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:100])
    assert finish(start(tmp_path)) == (True, answers[0])
    assert not code.exists()
    code.touch()
    assert finish(start(code / "not a folder")) == (True, answers[0])
