"""The two first examples in NumPy, vectorised over particles and replications."""

import numpy as np
from numpy.random import Generator

from .plain_numba import transition


def kinetic(rng: Generator, count: int, n: int, replications: int) -> np.ndarray:
    centre, deviation = (np.hstack(transition(1.0, k, 1.0, 1 / n)) for k in (1.0, 1.5))
    z = np.empty((n + 1, 4, replications, count))  # x, v and the two normals that advance them
    z[0, :2] = rng.normal([[[2]], [[0]]], 1, z[0, :2].shape)
    for j in range(n):
        rng.standard_normal(out=z[j, 2:])
        np.matmul(deviation, z[j].reshape(4, -1), out=z[j + 1, :2].reshape(2, -1))
        z[j + 1, :2] += ((centre - deviation) @ z[j].mean(axis=2))[:, :, None]
    return np.array([_contrasts(z[:, 0, r], z[:, 1, r], 1 / n) for r in range(replications)])


def _contrasts(x: np.ndarray, v: np.ndarray, dt: float) -> list[np.ndarray]:
    u, found = np.diff(x, axis=0) / dt, []
    views = [(x[:-1], v[:-1], np.diff(v, axis=0), 1), (x[:-3], u[:-2], u[2:] - u[1:-1], 1.5)]
    for position, speed, change, weight in views:
        deviation = position - position.mean(axis=1, keepdims=True)
        columns = np.array([speed, position, deviation, change]).reshape(4, -1)
        gram = columns @ columns.T
        drift = np.linalg.solve(gram[:3, :3], gram[:3, 3])
        variance = weight * (gram[3, 3] - drift @ gram[:3, 3]) / (dt * change.size)
        found.append(np.append(-drift / dt, np.sqrt(variance)))
    return found


def slow_fast(rng: Generator, n: int, replications: int) -> np.ndarray:
    dt = 1 / n
    x, y, score, information = np.repeat([[1.0], [1.0], [0.0], [0.0]], replications, axis=1)
    for _ in range(n):
        slow, fast = rng.standard_normal((2, replications))
        c = np.sin(x) * y * y
        dx = c * dt + np.sqrt(0.1 * dt) * slow
        score += c * dx
        information += c * c
        x += dx
        y += np.sqrt(dt / 1e-3) * fast - dt / 1e-3 * y
    return score / (information * dt)
