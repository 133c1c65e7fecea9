"""Each figure draws the numbers that it claims to."""

import io
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sdestudy.pipeline.errors import StudyError
from sdestudy.pipeline.report.distributions import plot_histogram, plot_qq, plot_zip
from sdestudy.pipeline.report.paths import plot_phase_portrait, plot_trajectories
from sdestudy.pipeline.report.regime import plot_coverage_map
from sdestudy.pipeline.report.residuals import (
    plot_residual_autocorrelation,
    plot_residual_qq,
    plot_residuals,
)
from sdestudy.pipeline.report.sweeps import (
    plot_coverage,
    plot_rate,
    plot_variance,
    plot_variance_ratio,
)


def marked(ax, marker="o"):
    return [line for line in ax.lines if line.get_marker() == marker]


def dashed(ax):
    return [line for line in ax.lines if line.get_linestyle() == "--"]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def cell(analysis, estimator, parameter="sigma"):
    rows = analysis.summary
    return rows.loc[(rows["estimator"] == estimator) & (rows["parameter"] == parameter)]


def test_coverage_collapses_onto_the_regime(grid, ax):
    assert plot_coverage(grid, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("NΔ", "Coverage of sigma (%)")
    x, y = marked(ax, "s")[0].get_data()
    assert np.asarray(x) == pytest.approx([1, 0.05, 10, 0.5], rel=0.05)
    assert np.asarray(y) == pytest.approx(100 * cell(grid, "partial")["coverage"].to_numpy())
    assert ax.patches[0].get_height() == pytest.approx(2 * 1.96 * np.sqrt(95 * 5 / 1000), rel=1e-4)


def test_a_sweep_of_one_value_marks_round_values_of_the_regime(kinetic, ax):
    plot_coverage(kinetic([(20, 500), (200, 500), (2000, 500)], 100), ax=ax)
    marks = {text.get_text(): text.xy[0] for text in ax.texts}
    assert marks == pytest.approx({"NΔ = 0.1": 50, "NΔ = 1": 500})


def test_the_map_draws_lines_of_equal_regime(grid, ax):
    plot_coverage_map(grid, "sigma", "partial", ax=ax)
    assert [np.median(np.divide(*line.get_data())) for line in ax.lines] == pytest.approx(
        [0.1, 1, 10]
    )
    shown = dict(
        zip(map(tuple, ax.collections[0].get_offsets()), ax.collections[0].get_array(), strict=True)
    )
    assert shown[1000, 100] == pytest.approx(100 * cell(grid, "partial")["coverage"].iloc[2])


def test_factors_stand_against_their_constants(grid, ax):
    plot_variance(grid, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["2", "9/4"]
    assert [line.get_ydata()[0] for line in dashed(ax)] == [2, 2.25]
    assert list(marked(ax)[0].get_ydata()) == pytest.approx(
        cell(grid, "complete")["factor"].tolist()
    )


def test_the_ratio_stands_against_theory_and_one(grid, ax):
    plot_variance_ratio(grid, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["9/8"]
    assert legend(ax)[0] == "partial / complete"
    assert ax.get_ylim()[0] < 1


def test_the_rate_has_the_theoretical_slope(grid, ax):
    plot_rate(grid, "gamma", ax=ax)
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_xlabel()) == ("log", "log", "N")
    x, y = np.log(dashed(ax)[0].get_data())
    assert np.diff(y) / np.diff(x) == pytest.approx([-0.5])
    assert "limit sd, slope −1/2" in legend(ax)


def test_the_histogram_has_the_limit_density_and_counts_outliers(dataset, ax):
    x = np.append(np.random.default_rng(0).normal(3, 2, 999), 1e9)
    plot_histogram(dataset(x, 2.0, truth=3.0, limit=4.0), ax=ax)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.999)
    assert "1 beyond the axis" in ax.get_xlabel()
    at, density = dashed(ax)[0].get_data()
    assert density == pytest.approx(stats.norm(3, 2).pdf(at))


def test_a_constant_estimate_fills_one_bin(dataset, ax):
    plot_histogram(dataset(np.full(50, 1e20), 1.0, truth=1e20), ax=ax)
    assert np.count_nonzero(ax.patches[0].get_data().values) == 1


def test_the_qq_plot_shows_bias_as_an_offset(dataset, ax):
    z = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    plot_qq(dataset(1 + 2 * z, 2.0, limit=4.0), ax=ax)
    x, y = marked(ax)[0].get_data()
    assert y == pytest.approx(x + 0.5)
    assert (x[0], x[-1]) == pytest.approx((z[0], z[-1]))


def test_the_zip_opens_at_the_coverage(grid, ax):
    plot_zip(grid, "sigma", "complete", point=2, ax=ax)
    covering, missing = (np.array(lines.get_segments()) for lines in ax.collections)
    assert ((covering[:, 0, 0] <= 1) & (covering[:, 1, 0] >= 1)).all()
    assert not ((missing[:, 0, 0] <= 1) & (missing[:, 1, 0] >= 1)).any()
    coverage = 100 * cell(grid, "complete")["coverage"].iloc[2]
    assert covering[:, 0, 1].max() <= coverage <= missing[:, 0, 1].min()


def test_paths_are_thinned_and_split_into_components(ax):
    t = np.linspace(0, 1, 5000)
    x = t[None, :, None, None] * np.arange(1, 41).reshape(20, 2)
    dims = ("replication", "t", "particle", "axis")
    paths = xr.Dataset({"v": (dims, -x), "x": (dims, x)}, {"t": t})
    plot_trajectories(paths, "x[2]", ax=ax)
    assert len(ax.lines) == 7
    assert ax.lines[1].get_ydata() == pytest.approx(4 * t[::5])
    ax.clear()
    plot_phase_portrait(paths, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x[1]", "v[1]")


def test_residual_figures(ax):
    t = np.linspace(0, 1, 10_000)
    values = np.random.default_rng(1).standard_normal((10_000, 2)) + 3 * (t[:, None] > 0.5)
    fit = SimpleNamespace(
        residuals=xr.DataArray(
            values, {"t": ("row", t)}, ("row", "component"), attrs={"expected_lag1": 0.25}
        ),
        autocorrelation=xr.DataArray(
            [0.3, 0.1], {"lag": [1, 2], "pairs": ("lag", [400, 100])}, "lag"
        ),
    )
    plot_residual_autocorrelation(fit, ax=ax)
    assert marked(ax)[0].get_ydata().tolist() == [0.3, 0.1]
    assert [bar.get_y() for bar in ax.patches] == pytest.approx([0.25 - 0.098, -0.196], abs=1e-4)
    ax.clear()
    assert marked(plot_residual_qq(fit, ax=ax))[0].get_ydata()[-1] == values.max()
    ax.clear()
    dots, _, mean, *_ = plot_residuals(fit, ax=ax).lines
    assert len(dots.get_ydata()) == 4000
    assert list(mean.get_ydata()) == pytest.approx([0] * 10 + [3] * 10, abs=4 / np.sqrt(1000))


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", [plot_coverage, plot_rate, plot_histogram, plot_zip])
def test_names_stay_text(dataset, hostile, ax, plot):
    x = np.random.default_rng(2).normal(size=(2, 1, 100, 1))
    plot(dataset(x, 1.0, limit=1.0, estimators=[hostile], parameters=["$a_b$"]), ax=ax)
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer, format="svg")
    assert r"_&lt;script&gt;alert(1)&lt;/script&gt; $\nope{$ a_b 5%" in buffer.getvalue()
    assert " $a_b$" in buffer.getvalue()


def test_bad_requests_name_the_choices(grid, kinetic, ax):
    with pytest.raises(StudyError, match="Choose from sigma, gamma"):
        plot_coverage(grid, "sgima", ax=ax)
    with pytest.raises(StudyError, match="The last one is 3"):
        plot_histogram(grid, point=4, ax=ax)
    with pytest.raises(StudyError, match="two values of a design value"):
        plot_rate(kinetic(replications=10), ax=ax)
