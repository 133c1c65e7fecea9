"""One step of an explicit scheme of weak order 2, as formulas.

The drift is evaluated twice, at the stages of Foster, dos Reis and Strange's ShARK method, and the
position is integrated as in a Nyström method. W is the Brownian increment and H ~ N(0, h/12) its
space-time Lévy area, so the noise's time integral h(W/2 + H) is drawn jointly with W. The
covariance of one step is right to relative order h², which estimators of the diffusion need.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy
from sympy import Rational

from ...models.functions import Expr, symbol
from ...models.kinetic.model import KineticModel
from ...models.state import TIME, Average, Mean, Pair, at_state, partner
from ..kernels.crowd import Steps
from ..kernels.expressions import OrZero, derivative

SUBSTEP, PARTICLES = symbol("length of a substep"), symbol("number of particles")

Vector = Sequence[Expr]


def weak_step(model: KineticModel, steps: Steps, w: Vector, area: Vector) -> list[Expr]:
    """The next state, from each component's W and H."""
    h, x, v, axes = SUBSTEP, model.x, model.v, range(model.dim)

    def at(formulas: Vector, positions: Vector, velocities: Vector, time: Expr) -> list[Expr]:
        state = dict(zip(model.state, steps.let_all([*positions, *velocities]), strict=True))
        return steps.let_all(at_state(formulas, {**state, TIME: time}))

    a = steps.let_all(model.a)
    kick = steps.let_all(a[k] * w[k] for k in axes)
    shifted = steps.let_all(v[k] + a[k] * area[k] for k in axes)
    first = at(model.b, x, shifted, TIME)
    euler = steps.let_all(h * first[k] + kick[k] for k in axes)
    late = Rational(5, 6)
    second = at(
        model.b,
        [x[k] + late * h * steps.let(shifted[k] + euler[k] / 3) for k in axes],
        [shifted[k] + late * euler[k] for k in axes],
        TIME + late * h,
    )
    speed = [shifted[k] + kick[k] / 2 + h * (3 * first[k] / 10 + second[k] / 5) for k in axes]
    next_v = [v[k] + kick[k] + h * (2 * first[k] + 3 * second[k]) / 5 for k in axes]
    if not model.has_constant_diffusion:
        # The end of an Euler step, where own velocities get no noise: that has terms of its own.
        ends = steps.let_all([*(x[k] + h * v[k] for k in axes), *(v[k] + euler[k] for k in axes)])
        moved = dict(zip(model.state, ends, strict=True)) | {TIME: TIME + h}
        means = {mean: at_state([mean], moved)[0] for mean in sympy.Tuple(*model.a).atoms(Mean)}
        calm = {v[k]: steps.let(v[k] + h * first[k]) for k in axes}
        partners = {partner(s): partner(moved[s]) for s in model.state}
        for k in axes:
            later = model.a[k].xreplace(moved | calm | partners | means)
            to_speed, to_v = _varying_diffusion(model, steps, k, later - a[k], a, w, area)
            speed[k], next_v[k] = speed[k] + to_speed, next_v[k] + to_v
    return [*(x[k] + h * speed[k] for k in axes), *next_v]


def _varying_diffusion(
    model: KineticModel, steps: Steps, k: int, trend: Expr, a: Vector, w: Vector, area: Vector
) -> tuple[Expr, Expr]:
    """The Itô-Taylor terms that a varying diffusion adds to component k's mean speed and velocity.

    Lévy areas between a particle's components are replaced by terms with their variance. Those
    between particles are left out, an error of order h/N when the diffusion has a mean of v.
    """
    h, v = SUBSTEP, model.v
    curvature = sum(a[j] ** 2 * derivative(model.a[k], v[j], 2) for j in range(model.dim))
    trend = steps.let(trend + h * curvature / 2)
    # A particle's noise moves the averages too, which would otherwise leave a Stratonovich drift.
    self_effect = h * a[k] * _through_averages(model.a[k], v[k], model) / PARTICLES
    to_speed = trend * w[k] / 6 - self_effect / 6
    to_v = trend * (w[k] / 2 - area[k]) - self_effect / 2
    for j in range(model.dim):
        slope = steps.let(a[j] * derivative(model.a[k], v[j]))
        levy = sympy.sqrt(Rational(3, 2)) * (area[j] * w[k] - w[j] * area[k])
        mixed = (w[j] * area[k] + w[k] * area[j]) / 4 + 3 * area[j] * area[k] / 5
        to_v += slope * (w[j] * w[k] / 2 + levy - (h / 2 if j == k else 0))
        to_speed += slope * (w[j] * w[k] / 6 + mixed + levy / 2 - (13 * h / 60 if j == k else 0))
    return to_speed, to_v


def _through_averages(expression: Expr, v: Expr, model: KineticModel) -> Expr:
    """N times the derivative in a particle's own v that passes through means and pair averages."""
    held = {average: sympy.Dummy(real=True) for average in sympy.ordered(expression.atoms(Average))}
    released = {dummy: average for average, dummy in held.items()}
    result = sympy.S.Zero
    for average, dummy in held.items():
        if outer := expression.xreplace(held).diff(dummy):
            result += outer.xreplace(released) * _own_share(average, v, model)
    return result if result == 0 else OrZero(result)


def _own_share(average: Expr, v: Expr, model: KineticModel) -> Expr:
    """N times the derivative of an average in one particle's v, as a member and through means."""
    (summand,) = average.args
    if isinstance(average, Pair):
        share = summand.diff(partner(v)).xreplace({partner(s): s for s in model.state})
        share = sympy.S.Zero if share.has(sympy.nan, sympy.zoo) else share
    else:
        share = summand.diff(v)
    for inner in sympy.ordered(summand.atoms(Mean)):
        dummy = sympy.Dummy(real=True)
        held = {mean: mean for mean in summand.atoms(Mean)} | {inner: dummy}
        slope = summand.xreplace(held).diff(dummy).xreplace({dummy: inner})
        share += average.func(slope) * _own_share(inner, v, model)
    return share
