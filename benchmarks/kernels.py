"""Simulate and estimate on one core, from formulas, beside every peer that is installed.

    python benchmarks/kernels.py [WORD ...]

Only cases whose name holds one of the words are run. Compilation is left out. A peer's mean
estimates must agree with ours within Monte Carlo error, or its row says so.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import one_core  # noqa: F401

# isort: split
import numpy as np
from peers import plain_models, plain_numba, vectorised_numpy
from sdestudy.pipeline import load_study
from sdestudy.workers import run_batch

Job = Callable[[int], np.ndarray]
RNG = np.random.Generator(np.random.SFC64(1))
SECONDS = 1.5
OU = {"gamma": 1.0, "kappa": 1.0, "alpha": 0.5, "sigma": 1.0}
ELEMENTARY = "-a*v*sqrt(1 + v**2) + b*(x*exp(-x**2) - tanh(x)) - c*x*abs(x)**1.3"
FLOCK = "-a*v + b*pair((vj - v)/(1 + norm(x - xj)**2))"
GENERAL = [
    ("kuramoto", "-a*v - b*pair(sin(x - xj))", plain_models.kuramoto, [1, 2], [100, 1000, 100_000]),
    (
        "langevin",
        "-a*v - b*(x**3 - x) - c*pair(x - xj)",
        plain_models.langevin,
        [1, 1, 0.5],
        [100, 1000, 100_000],
    ),
    ("exp, tanh, sqrt, power", ELEMENTARY, plain_models.elementary, [1, 1, 1], [12, 500]),
    ("pair(tanh)", "-a*v - b*pair(tanh(x - xj))", plain_models.pair_tanh, [1, 2], [30, 300]),
    ("flock in 3 dimensions", FLOCK, plain_models.flock, [1, 2], [30, 300]),
    ("kramers", "-a*v + b*x - c*x**3", plain_models.kramers, [1, 1, 1], [1]),
]


@dataclass
class Case:
    name: str
    steps: int
    """Particle-steps in a replication."""
    ours: Job
    peers: dict[str, Job]


def product(model: Any, parameters: dict, initial: dict, design: dict, estimators: list) -> Job:
    table = {"model": model, "parameters": parameters, "initial": initial, "estimators": estimators}
    study = load_study(
        {"seed": 1, "replications": 1, "design": {"T": 1.0, "substeps": 1, **design}, **table}
    )
    (point,), chosen = study.expand(), study.resolved_estimators()

    def job(count: int) -> np.ndarray:
        found = run_batch(point, chosen, range(count))
        return np.stack([each.estimate for each in found.values()], axis=1)

    return job


def kinetic(
    model: Any, parameters: dict, x: float, v: float, estimators: Any = (), **design: float
) -> Job:
    initial = {"x": {"mean": x, "sd": 1}, "v": {"mean": v, "sd": 1}}
    return product(model, parameters, initial, design, list(estimators or ("complete", "partial")))


def cases() -> Iterator[Case]:
    diffrax = __import__("peers.with_diffrax").with_diffrax if find_spec("diffrax") else None
    for count, n in [
        (20, 1000),
        (100, 1000),
        (1024, 1000),
        (100_000, 100),
        (5, 20),
        (100, 20),
        (8, 10**6),
    ]:
        peers = {"plain Numba": partial(plain_numba.kinetic, RNG, count, n)}
        if (count, n) == (100, 1000):
            peers |= {"NumPy": partial(vectorised_numpy.kinetic, RNG, count, n)}
            peers |= {"diffrax": diffrax.kinetic} if diffrax else {}
        ours = kinetic("kinetic-ou", OU, 2, 0, N=count, n=n)
        yield Case(f"kinetic-ou, N={count}, n={n}", count * n, ours, peers)
    for name, drift, features, theta, sizes in GENERAL:
        dim = 3 if drift is FLOCK else 1
        model = {"family": "kinetic", "drift": drift, "diffusion": "s", "dim": dim}
        truth = dict(zip("abc", map(float, theta), strict=False))
        for count in sizes:
            n = 10**6 if count == 1 else 100 if count > 10**4 else 1000
            peer = partial(plain_models.study, features, list(truth.values()), dim, RNG, count, n)
            ours = kinetic(model, {**truth, "s": 1.0}, 1, 1, N=count, n=n)
            yield Case(f"{name}, N={count}, n={n}", count * n, ours, {"plain Numba": peer})
    model = {
        "family": "slow-fast",
        "c": "theta*sin(x)*y**2",
        "sigma": 1,
        "f": "-y",
        "tau1": 0,
        "tau2": 1,
    }
    for n in (10**4, 10**6):
        design = {"n": n, "epsilon": 0.1, "delta": 1e-3}
        ours = product(model, {"theta": 1.0}, {"x": 1, "y": 1}, design, ["mle"])
        peers = {"plain Numba": partial(plain_numba.slow_fast, RNG, n)}
        if n == 10**4:
            peers |= {"NumPy": partial(vectorised_numpy.slow_fast, RNG, n)}
            peers |= {"diffrax": diffrax.slow_fast} if diffrax else {}
        yield Case(f"slow-fast, n={n}", n, ours, peers)
    for estimator in (
        "quadratic-variation",
        "complete-likelihood",
        "partial-likelihood",
        "noisy-likelihood",
    ):
        ours = kinetic("kinetic-ou", OU, 2, 0, [estimator], N=100, n=1000)
        yield Case(f"{estimator}, N=100, n=1000", 10**5, ours, {})
    model = {"family": "kinetic", "drift": "-a*v - b*tanh(x/c)", "diffusion": "s"}
    truth = {"a": 1.0, "b": 8.0, "c": 1.5, "s": 1.0}
    ours = kinetic(model, truth, 1, 1, ["complete"], N=100, n=1000)
    alone = kinetic(model, truth, 1, 1, ["quadratic-variation"], N=100, n=1000)
    yield Case("non-linear parameter, complete, N=100, n=1000", 10**5, ours, {})
    yield Case("non-linear parameter, simulation alone", 10**5, alone, {})


def measure(job: Job) -> tuple[float, np.ndarray]:
    """The least seconds per replication over growing counts, which gives a job its best chance."""
    count, best = 1, np.inf
    while True:
        for _ in range(2):  # JAX compiles for each count.
            began = time.perf_counter()
            estimates = job(count)
            seconds = time.perf_counter() - began
            best = min(best, seconds / count)
        if seconds > SECONDS:
            return best, estimates.reshape(count, -1)
        count *= 8 if count == 1 else 2


def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if min(len(ours), len(theirs)) < 8:
        return True  # Too few to tell.
    error = np.hypot(*(np.nanstd(each, axis=0) / np.sqrt(len(each)) for each in (ours, theirs)))
    return bool(np.all(abs(np.nanmean(ours, axis=0) - np.nanmean(theirs, axis=0)) < 6 * error))


def main(words: list[str]) -> None:
    print("| Case | ns a step | Peer | Its ns | Ratio |\n|---|--:|---|--:|--:|")
    ratios = {}
    for case in cases():
        if words and not any(word in case.name for word in words):
            continue
        seconds, estimates = measure(case.ours)
        row = f"| {case.name} | {seconds / case.steps * 1e9:.3g} |"
        for name, peer in case.peers.items():
            theirs, found = measure(peer)
            ratios[f"{case.name}, against {name}"] = ratio = theirs / seconds
            warning = "" if agree(estimates, found) else " (its estimates differ)"
            print(
                f"{row} {name}{warning} | {theirs / case.steps * 1e9:.3g} | {ratio:.1f} |",
                flush=True,
            )
        if not case.peers:
            print(f"{row} | | |", flush=True)
    print("\nThe smallest leads:")
    for name in sorted(ratios, key=ratios.__getitem__)[:5]:
        print(f"{ratios[name]:6.1f}  {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
