"""The built-in models, which are ordinary formulas, and the reading of a `[model]` table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .base import Model
from .errors import ModelError, spelled, suggest, with_known_keys
from .kinetic.hypoelliptic import integrated_model
from .kinetic.model import KineticModel
from .slow_fast.model import SlowFastModel

FAMILIES: dict[str, type[Model]] = {kind.family: kind for kind in (KineticModel, SlowFastModel)}


def _kinetic(drift: str, diffusion: str = "sigma", dim: int = 1) -> Callable[..., Model]:
    return partial(KineticModel, drift=drift, diffusion=diffusion, dim=dim)


BUILT_IN: dict[str, tuple[str, Callable[..., Model]]] = {
    "kinetic-ou": (
        "Harmonic confinement and attraction to the centre of mass",
        _kinetic("-gamma*v - kappa*x - alpha*(x - mean(x))"),
    ),
    "langevin": (
        "Underdamped Langevin particles in a double well, at inverse temperature beta",
        _kinetic("-gamma*v - kappa*(x**3 - x) - alpha*pair(x - xj)", "sqrt(2*gamma/beta)"),
    ),
    "kuramoto": (
        "Oscillators with inertia and sinusoidal coupling",
        _kinetic("-gamma*v - K*pair(sin(x - xj))"),
    ),
    "power-grid": (
        "The Kuramoto model, linearised about synchrony",
        _kinetic("-gamma*v - K*(x - mean(x))"),
    ),
    "interbank": (
        "Banks' log-reserves, drawn to the market average",
        _kinetic("-gamma*v - alpha*(x - mean(x))"),
    ),
    "fitzhugh-nagumo": (
        "Coupled neurons, as the recovery variable and its rate of change",
        partial(
            integrated_model,
            position_drift="(v + alpha - beta*x)/tau",
            drift="v - v**3/3 - x - kappa*(v - mean(v))",
            diffusion="sigma",
        ),
    ),
    "cucker-smale": (
        "A flock in the plane whose alignment weakens with distance",
        _kinetic("-gamma*v + K*pair((vj - v)/(1 + norm(x - xj)**2))", dim=2),
    ),
    "kramers": (
        "One particle in a double well",
        _kinetic("-gamma*v + c*x - a*x**3"),
    ),
}


def build_model(table: Mapping[str, Any] | str) -> Model:
    """The model of a `[model]` table, or the built-in of that name."""
    keys = {"family", *(key for kind in FAMILIES.values() for key in kind.model_fields)}
    fields = {"name": table} if isinstance(table, str) else with_known_keys(table, keys)
    if "name" in fields:
        return _built_in(**fields)
    family = spelled(fields.pop("family", None), FAMILIES)
    if family is None:
        families = " or ".join(f'"{name}"' for name in FAMILIES)
        raise ModelError(f'give a built-in\'s name = "...", or family = {families} with formulas.')
    if not isinstance(family, str) or family not in FAMILIES:
        raise ModelError(f"family {family!r} is unknown. {suggest(str(family), FAMILIES)}")
    return FAMILIES[family](**fields)


def _built_in(name: Any, **options: Any) -> Model:
    name = spelled(name, BUILT_IN)
    if not isinstance(name, str) or name not in BUILT_IN:
        raise ModelError(f"name {name!r} is not a built-in model. {suggest(str(name), BUILT_IN)}")
    model = BUILT_IN[name][1]()
    if options.pop("family", model.family) != model.family:
        raise ModelError(f"{name} is a {model.family} model. Remove the key 'family'.")
    if unexpected := [key for key in options if key != "dim"]:
        raise ModelError(
            f"a built-in's name cannot go with {unexpected[0]!r}. "
            "To write your own formulas, replace name with family."
        )
    return model.replace(name=name, **options)
