"""The families and their estimators, by name."""

from __future__ import annotations

from ..models.base import Model
from ..models.errors import ModelError, spelled, suggest
from .estimator import Estimator
from .family import Family
from .kinetic.family import Kinetic
from .slow_fast.family import SlowFast

FAMILIES: dict[str, Family] = {family.name: family for family in (Kinetic(), SlowFast())}


def family_of(model: Model) -> Family:
    return FAMILIES[model.family]


def find_estimator(name: str, model: Model) -> Estimator:
    """The built-in estimator of that name."""
    own = {estimator.name: estimator for estimator in family_of(model).estimators}
    name = spelled(name, own)
    if name not in own:
        raise ModelError(
            f"{name!r} is not an estimator of {model.family} models. {suggest(name, own)}"
        )
    return own[name]
