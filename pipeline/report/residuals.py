"""Figures of a fit's standardised one-step residuals, which the model has as independent N(0, 1).

Each takes a fit or its `residuals`, draws on `ax` (a new figure by default) and returns it.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import StudyError
from ..verdicts.intervals import normal_quantile
from . import style
from .distributions import draw_normal_band, draw_quantiles

MOST_DOTS = 4000
TIME_BINS = 20
# Labels that tell one series of residuals from another.
SERIES = ("particle", "axis")


class HasResiduals(Protocol):
    @property
    def residuals(self) -> xr.DataArray: ...


def plot_residuals(fit: HasResiduals | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Residuals over time, with their local mean ± 1.96 sd. At most 4,000 dots are drawn."""
    table, ax = _long(fit).sort_values("t", kind="stable"), style.axes(ax)
    dots = table.iloc[:: math.ceil(len(table) / MOST_DOTS)]
    z = normal_quantile()
    look = {"linestyle": "", "markersize": 2.5, "markeredgewidth": 0, "alpha": 0.5}
    entries = {"residual": ax.plot(dots["t"], dots["value"], **style.symbol(0), **look)[0]}
    bins = min(TIME_BINS, len(table) // 50)
    if bins > 1:
        local = table.groupby(np.arange(len(table)) * bins // len(table))
        times, mean, sd = local["t"].mean(), local["value"].mean(), local["value"].std()
        for side in (-z, 0, z):
            (entries["mean ± 1.96 sd"],) = ax.plot(times, mean + side * sd, color=style.colour(1))
    for side in (-z, 0, z):
        entries["model"] = ax.axhline(side, **style.THEORY | {"zorder": 3})
    style.label(ax, "t", "Standardised residual")
    style.legend(ax, entries)
    return ax


def plot_residual_qq(fit: HasResiduals | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Residuals against normal quantiles. Ends that curl away are heavy tails."""
    values, ax = _long(fit)["value"].to_numpy(), style.axes(ax)
    marks, band = draw_quantiles(ax, values, 0), draw_normal_band(ax, len(values))
    style.label(ax, "Normal quantile", "Standardised residual")
    style.legend(ax, {"residual": marks, "normal, 95% band": band})
    return ax


def plot_residual_autocorrelation(
    fit: HasResiduals | xr.DataArray, lags: int = 20, *, ax: Axes | None = None
) -> Axes:
    """Correlation between residuals of the same track, against the band of independent ones."""
    table, ax = _long(fit).sort_values(["series", "t"]), style.axes(ax)
    series, values = table["series"].to_numpy(), (table["value"] - table["value"].mean()).to_numpy()
    rows = []
    for lag in range(1, lags + 1):
        same = series[lag:] == series[:-lag]
        if same.any():
            product = (values[lag:] * values[:-lag])[same].mean()
            rows.append((lag, product / values.var(), normal_quantile() / np.sqrt(same.sum())))
    if not rows:
        raise StudyError("No track has two residuals, so they have no autocorrelation.")
    steps, correlation, reach = np.transpose(rows)
    band = ax.bar(steps, 2 * reach, width=1, bottom=-reach, **style.BAND)
    ax.axhline(0, **style.THEORY)
    ax.vlines(steps, 0, correlation, color=style.colour(0), linewidth=1)
    (marks,) = ax.plot(steps, correlation, linestyle="", markersize=4, **style.symbol(0))
    ax.use_sticky_edges = False
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax, "Lag, in residuals", "Autocorrelation")
    style.legend(ax, {"residuals": marks, "independent, 95% band": band})
    return ax


def _long(fit: HasResiduals | xr.DataArray) -> pd.DataFrame:
    """Columns `t`, `value` and `series`, without the gaps."""
    residuals = fit if isinstance(fit, xr.DataArray) else fit.residuals
    table = residuals.to_dataframe("value").reset_index().dropna(subset="value")
    if len(table) < 2:
        raise StudyError("This fit has too few residuals to plot.")
    keys = [name for name in SERIES if name in table]
    return table.assign(series=table.groupby(keys).ngroup() if keys else 0)
