"""The two first examples in diffrax: jitted, vmapped, float64, with its fastest Brownian path."""

from typing import Any

import diffrax as dfx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

jax.config.update("jax_enable_x64", True)
COUNT, KINETIC_STEPS, SLOW_FAST_STEPS = 100, 1000, 10_000


class VelocityNoise(dfx.AbstractTerm):
    """Unit noise on each velocity, without forming a dense diffusion matrix."""

    path: dfx.UnsafeBrownianPath

    def vf(self, t: Any, z: Array, args: Any) -> Array:
        return jnp.ones(COUNT)

    def contr(self, t0: Any, t1: Any, **options: Any) -> Any:
        return self.path.evaluate(t0, t1, **options)

    def prod(self, vf: Array, control: Array) -> Array:
        return jnp.stack([jnp.zeros(COUNT), vf * control])


def least_squares(x: Array, v: Array, change: Array, weight: float, dt: float) -> Array:
    basis = -jnp.stack([v, x, x - x.mean(1, keepdims=True)], -1).reshape(-1, 3)
    change = change.ravel()
    moments = basis.T @ change
    drift = jnp.linalg.solve(basis.T @ basis, moments) / dt
    variance = weight * (change @ change - dt * drift @ moments) / (dt * change.size)
    return jnp.append(drift, jnp.sqrt(variance))


def one_kinetic(key: Array) -> Array:
    start_key, noise_key = jax.random.split(key)
    dt = 1 / KINETIC_STEPS
    start = jax.random.normal(start_key, (2, COUNT)) + jnp.array([[2.0], [0.0]])
    drift = dfx.ODETerm(
        lambda t, z, _: jnp.stack([z[1], -z[1] - z[0] - 0.5 * (z[0] - z[0].mean())])
    )
    noise = VelocityNoise(dfx.UnsafeBrownianPath((COUNT,), noise_key, dfx.SpaceTimeLevyArea))
    z = dfx.diffeqsolve(
        dfx.MultiTerm(drift, noise),
        dfx.SRA1(),
        0.0,
        1.0,
        dt,
        start,
        throw=False,
        saveat=dfx.SaveAt(t0=True, steps=True),
        max_steps=KINETIC_STEPS,
        adjoint=dfx.ForwardMode(),
    ).ys
    x, v = z[:, 0], z[:, 1]
    u = jnp.diff(x, axis=0) / dt
    complete = least_squares(x[:-1], v[:-1], jnp.diff(v, axis=0), 1.0, dt)
    return jnp.stack([complete, least_squares(x[:-3], u[:-2], u[2:] - u[1:-1], 1.5, dt)])


def one_slow_fast(key: Array) -> Array:
    """The state is (x, y, score, information), so no path is stored."""

    def drift(t: Any, s: Array, _: Any) -> Array:
        c = jnp.sin(s[0]) * s[1] ** 2
        return jnp.array([c, -s[1] / 1e-3, c * c, c * c])

    def diffusion(t: Any, s: Array, _: Any) -> Array:
        c = jnp.sin(s[0]) * s[1] ** 2
        return jnp.array([[0.1**0.5, 0], [0, 1e3**0.5], [c * 0.1**0.5, 0], [0, 0]])

    noise = dfx.ControlTerm(diffusion, dfx.UnsafeBrownianPath((2,), key))
    end = dfx.diffeqsolve(
        dfx.MultiTerm(dfx.ODETerm(drift), noise),
        dfx.Euler(),
        0.0,
        1.0,
        1 / SLOW_FAST_STEPS,
        jnp.array([1.0, 1, 0, 0]),
        max_steps=SLOW_FAST_STEPS + 2,
        adjoint=dfx.ForwardMode(),
    ).ys[-1]
    return end[2] / end[3]


_COMPILED = {job: jax.jit(jax.vmap(job)) for job in (one_kinetic, one_slow_fast)}


def kinetic(replications: int) -> np.ndarray:
    return np.asarray(_COMPILED[one_kinetic](jax.random.split(jax.random.key(0), replications)))


def slow_fast(replications: int) -> np.ndarray:
    return np.asarray(_COMPILED[one_slow_fast](jax.random.split(jax.random.key(0), replications)))
