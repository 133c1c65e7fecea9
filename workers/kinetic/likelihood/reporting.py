"""From a minimum of the likelihood to the reported parameters, their errors and intervals."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ...estimates import Estimates, Floats, Status
from ...linear_algebra import invert, outer
from ...optimiser import Minimum
from .pattern import NOISE_VARIANCE
from .surface import NOISE, Surface

Z = float(ndtri(0.975))


def reported_names(surface: Surface) -> tuple[str, ...]:
    return surface.problem.parameters + (NOISE,) * (NOISE_VARIANCE in surface.pattern.free)


def at_zero(surface: Surface, found: Minimum) -> NDArray[np.bool_]:
    """(replication, parameter): the variances that are held at 0, which is an ordinary result."""
    own = np.arange(found.position.shape[1]) >= len(surface.problem.parameters)
    return found.pinned & own & (found.position == 0)


def inverse_information(surface: Surface, found: Minimum) -> tuple[Floats, NDArray[np.bool_]]:
    """The inverse, and whether it is singular.

    A variance at 0 counts as known for the other parameters. Their intervals then keep their level
    when it really is 0; counting it as estimated would make them too wide.
    """
    information, held = found.terms.curvature, at_zero(surface, found)
    inverse, singular = invert(information)
    if not held.any():
        return inverse, singular
    size = held.shape[1]
    apart = np.where(held[:, :, None] | held[:, None, :], np.eye(size), information)
    own_variance = np.where(held[:, :, None] & np.eye(size, dtype=bool), inverse, 0.0)
    conditional, singular = invert(apart)
    return np.where(held[:, :, None] | held[:, None, :], own_variance, conditional), singular


def report(
    surface: Surface,
    found: Minimum,
    covariance: Floats,
    singular: NDArray[np.bool_],
    quantile: Floats | float = Z,
) -> Estimates:
    names = reported_names(surface)
    size, at_bound = len(names), (found.pinned & ~at_zero(surface, found)).any(axis=1)
    estimate, covariance = found.position[:, :size].copy(), covariance[:, :size, :size]
    half = quantile * np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    interval = np.stack([estimate - half, estimate + half], axis=-1)
    if NOISE_VARIANCE in surface.pattern.free:
        # It is the variance whose estimate is normal. The slope of the root over the interval is
        # the delta method away from 0, and stays finite at 0.
        estimate[:, -1] = np.sqrt(estimate[:, -1])
        interval[:, -1] = np.sqrt(np.maximum(interval[:, -1], 0.0))
        slopes = np.ones_like(estimate)
        slopes[:, -1] = (interval[:, -1, 1] - interval[:, -1, 0]) / (2 * half[:, -1])
        covariance = covariance * outer(slopes, slopes)
    status = np.where(at_bound, Status.AT_BOUND, Status.OK)
    status = np.where(found.converged, status, Status.NOT_CONVERGED).astype(np.uint8)
    estimates = Estimates(names, estimate, np.ascontiguousarray(covariance), status, interval)
    return estimates.failing(singular & ~at_bound, Status.SINGULAR)
