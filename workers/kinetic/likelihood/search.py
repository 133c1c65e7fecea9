"""Find each replication's maximum likelihood."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ....models.kinetic.linear import linear_form
from ...estimates import Floats
from ...identifiability import with_standard_signs
from ...linear_algebra import apply, dot, invert, outer
from ...optimiser import Minimum, Terms, Which, minimise
from .start import starts
from .surface import Surface

# In standard errors: the last step of the first round and of the others, and how far from its
# guide an estimate may end.
_ROUGH, _FINE, _NEAR_GUIDE = 4.0, 0.03, 0.5
_MOST_ROUNDS, _MOST_ITERATIONS = 20, 100


def maximise(surface: Surface) -> Minimum:
    """Try one start after another on the replications that have no sound minimum yet."""
    candidates, everyone = starts(surface), np.arange(surface.replications)
    found = _settle(surface, next(candidates), everyone)
    # A user's guesses are always tried, as they may point to another of several minima.
    lost = retried = everyone if surface.problem.start else everyone[~_is_sound(found)]
    while lost.size and (start := next(candidates, None)) is not None:
        _keep_better(found, _settle(surface, start[lost], lost), lost)
        lost = everyone[~_is_sound(found)]
    if retried.size:  # The surface remembers the friction of its last pass.
        surface.guide(found.position[retried], retried)
        surface(found.position[retried], retried)
    return _with_standard_signs(surface, found)


def _settle(surface: Surface, start: Floats, which: Which) -> Minimum:
    """Minimise under a fixed guide, and move the guide there until the two agree."""

    def descend(start: Floats, which: Which, tolerance: float) -> Minimum:
        surface.guide(start, which)
        return minimise(
            lambda position, k: surface(position, which[k]),
            start,
            surface.box,
            tolerance,
            _MOST_ITERATIONS,
        )

    form = linear_form(surface.pattern.model)
    guided = form is None or form.interacts
    found = descend(np.clip(start, *surface.box), which, _ROUGH if guided else _FINE)
    # A poor guide can itself be why the first round did not converge.
    restless = np.flatnonzero(np.isfinite(found.terms.value) & guided)
    for _ in range(_MOST_ROUNDS):
        if not restless.size:
            break
        guide = found.position[restless]
        again = descend(guide, which[restless], _FINE)
        _assign(found, restless, again, np.ones(len(restless), bool))
        moved = again.position - guide
        far = dot(moved, apply(again.terms.curvature, moved)) > _NEAR_GUIDE**2
        restless = restless[far & again.converged]
    found.converged[restless] = False
    return found


def _is_sound(found: Minimum) -> NDArray[np.bool_]:
    return found.converged & ~invert(found.terms.curvature)[1]


def _keep_better(found: Minimum, again: Minimum, which: Which) -> None:
    """Values within 1 of each other are a tie, which goes to a fit that converged."""
    old = found.terms.value[which] - found.converged[which]
    new = again.terms.value - again.converged
    _assign(found, which, again, np.isfinite(new) & ~(new > old - 0.01))


def _assign(found: Minimum, which: Which, again: Minimum, chosen: NDArray[np.bool_]) -> None:
    for kept, new in zip(found.arrays(), again.arrays(), strict=True):
        kept[which[chosen]] = new[chosen]


def _with_standard_signs(surface: Surface, found: Minimum) -> Minimum:
    own = found.position[:, : len(surface.problem.parameters)]
    signs = np.ones_like(found.position)
    signs[:, : own.shape[1]] = np.where(with_standard_signs(surface.problem, own) * own < 0, -1, 1)
    value, gradient, information, _ = found.terms
    information = information * outer(signs, signs)
    terms = Terms(value, gradient * signs, information, information)
    return found._replace(position=found.position * signs, terms=terms)
