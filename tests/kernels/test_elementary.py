import numpy as np
import pytest
import sympy
from sdestudy.models.state import local

X, Y = local("x"), local("y")
TINY, HUGE = np.finfo(float).smallest_subnormal, np.finfo(float).max
EDGES = [0.0, TINY, 1e-310, 2.0**-1022, 1e-200, 1.0, 709.78, 709.79, 745.1, 746, 1e6, 1e22, HUGE]


def arguments():
    generator = np.random.default_rng(1)
    sizes = np.concatenate(
        [
            generator.uniform(0, 2, 100_000),
            generator.uniform(0, 800, 100_000),
            10 ** generator.uniform(-323, 308, 100_000),
            10 ** generator.uniform(0, 7, 100_000),
            1 + generator.normal(size=10_000) * 1e-9,
            np.arange(1, 600_000, 7) * (np.pi / 2),  # Where sin and cos cancel most.
            [*EDGES, np.inf, np.nan],
        ]
    )
    return np.concatenate([sizes, -sizes])


def assert_within_ulp(found, expected, allowed):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    spacing = np.spacing(np.minimum(abs(expected[finite]), HUGE / 2))
    assert np.max(abs(found[finite] - expected[finite]) / spacing - allowed) <= 0


@pytest.mark.parametrize(
    ("name", "ulp"), [("sin", 3), ("cos", 3), ("tan", 6), ("exp", 2), ("log", 3), ("tanh", 4)]
)
def test_functions_are_within_a_few_ulp_everywhere(compiled, name, ulp):
    x = arguments()
    with np.errstate(all="ignore"):
        assert_within_ulp(compiled(getattr(sympy, name)(X), {X: x}), getattr(np, name)(x), ulp)


def test_a_huge_angle_does_not_change_its_neighbours(compiled):
    x = np.random.default_rng(2).uniform(-9, 9, 8000)
    mixed = np.where(np.arange(8000) % 8, x, 1e300)
    same = compiled(sympy.sin(X), {X: x}) == compiled(sympy.sin(X), {X: mixed})
    assert same.reshape(-1, 8)[:, 1:].all()


def test_general_powers(compiled):
    generator = np.random.default_rng(3)
    x, y = 10 ** generator.uniform(-8, 8, 100_000), generator.uniform(-5, 5, 100_000)
    assert_within_ulp(compiled(X**Y, {X: x, Y: y}), x**y, 3 + 4 * abs(y * np.log(x)))
    x, y = np.meshgrid([0, -2, 2, 1, np.inf], [0, 1, 2, 3, -2, 0.5])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compiled(X**Y, {X: x.ravel(), Y: y.ravel()}), (x**y).ravel(), 1e-14
        )
