"""NumPy, SciPy and pandas have paths for exact values, such as 0. Those must not decide a derivative."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, linalg, signal, special, stats
from scipy.spatial import distance

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")
A = np.array([[1.0, 2], [3, -1]])
CASES = {
    "a diagonal matrix": (lambda t: linalg.expm(t * A).sum(), 0.0, 5),
    "a routine that draws": (lambda t: linalg.logm(np.eye(2) + t * A)[1, 0], 0.0, 3),
    "a zero weight": (lambda w: special.logsumexp([0, 2], b=[1, w]), 0.0, math.exp(2)),
    "an even grid": (lambda x: np.gradient([0.0, 1, 4], [0, x, 2])[1], 1.0, 2),
    "the end of an even grid": (lambda x: np.gradient([0.0, 1, 4], [0, 1, x])[1], 2.0, -2),
    "the usual norm": (lambda p: distance.minkowski([0, 0], [1, 1], p), 2.0, -math.sqrt(2) * math.log(2) / 4),
    "a zero root": (lambda c: np.roots([1, -3, c]).min(), 0.0, 1 / 3),
    "a limit": (lambda c: stats.genextreme.mean(c), 0.0, -(np.euler_gamma**2 + math.pi**2 / 6) / 2),
    "a frozen distribution": (lambda m: stats.norm(m, 1).moment(3), 0.0, 3),
    "the edge of a domain": (lambda m: stats.poisson.pmf(0, m), 0.0, -1),
    "a leading zero": (lambda k: signal.bode(([k, 1], [1, 2, 3]), [1.0])[2][0], 0.0, math.degrees(1)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_derivative_is_that_of_the_points_nearby(name):
    function, x, expected = CASES[name]
    value, slope = tinyad.value_and_grad(function)(x)
    assert value == function(x)
    assert slope == pytest.approx(expected, rel=1e-7)


def test_a_second_derivative():
    np.testing.assert_allclose(tinyad.hessian(special.logsumexp)(np.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])


def test_a_quantile_at_the_median():
    assert tinyad.hessian(stats.cauchy.ppf)(0.5) == 0
    assert tinyad.grad(tinyad.hessian(stats.cauchy.isf))(0.5) == pytest.approx(-2 * math.pi**3)


def test_a_clip_against_rounding_keeps_the_curvature():
    found = tinyad.hessian(lambda u: distance.cosine(u, [1.0, 0]))(np.array([1.0, 0]))
    np.testing.assert_allclose(found, [[0, 0], [0, 1]], atol=1e-6)


def test_in_float32():
    found = tinyad.hessian(special.logsumexp)(np.zeros(2, np.float32))
    np.testing.assert_allclose(found, [[0.25, -0.25], [-0.25, 0.25]], rtol=1e-6)


FLAT = np.array([0, 0, 0, 0.1, 0.3, 0.4, 0.4])


@pytest.mark.parametrize(
    "function",
    [
        lambda k: interpolate.pchip_interpolate(np.arange(7.0), 1e5 + 100 * k * FLAT, [3.7, 0.7])[0],
        lambda k: np.poly1d(k * np.arange(3.0))(2.0),
        lambda k: np.unique(k * FLAT).sum(),
        lambda k: np.poly([-1 + k * 1j, -1 - k * 1j]).sum(),
    ],
)
def test_a_match_that_the_argument_cannot_undo_is_no_special_case(function):
    assert tinyad.grad(function)(1.0) == pytest.approx((function(1.25) - function(0.75)) / 0.5, rel=1e-9)


def test_the_steps_suit_the_argument_and_not_what_is_made_of_it():
    slope = tinyad.grad(lambda x: np.gradient([0.0, 1, 4], 1e6 + np.array([0, x, 2]))[1])(1.0)
    assert slope == pytest.approx(2, rel=1e-6)


def test_a_special_case_after_many_calls_without_one():
    def likelihood(power):
        return stats.boxcox_llf(power, [1.0, 2, 3])

    found = tinyad.grad(lambda k: [likelihood(k + power) for power in (1, 2, 3, 4, 0)][-1])(0.0)
    assert found == pytest.approx((likelihood(1e-4) - likelihood(-1e-4)) / 2e-4, rel=1e-6)


def test_a_subclass_of_the_users_runs_once(capsys):
    class Loud(stats.rv_continuous):
        def _cdf(self, x, rate):
            print("called")
            return -np.expm1(-rate * x)

    family = Loud(a=0)
    assert tinyad.grad(lambda k: family.cdf(k * np.arange(2.0), k).sum())(1.0) == pytest.approx(2 / math.e)
    assert capsys.readouterr().out == "called\n"


def test_a_path_that_has_the_right_derivative_keeps_it_exactly():
    assert tinyad.grad(lambda x: np.linspace(1.0, x, 5)[1])(1.0) == 0.25


def test_a_kink_keeps_its_convention():
    assert tinyad.grad(lambda x: np.linalg.norm([x, 1], 1))(0.0) == 0


def test_a_check_draws_no_numbers():
    def draws(location):
        rng = np.random.default_rng(1)
        return stats.norm.rvs(location, random_state=rng), rng.random()

    assert tinyad.grad(draws, has_aux=True)(0.0) == (1, draws(0.0)[1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.poly1d([x, 0, 1]).deriv()(2.0),
        lambda x: (np.polynomial.Legendre([1, x]) + 1)(0.3),
        lambda x: np.polyval(np.polymul([x, 1], [1, 2]), 2.0),
        lambda x: np.trim_zeros(np.array([x, 1])).sum(),
        lambda x: pd.Series([1, 2, 8]).clip(upper=3 + x).sum(),
    ],
)
def test_a_number_that_is_dropped_is_refused(function, unforced):
    with pytest.raises(tinyad.UnsupportedError, match="special case for this exact value"):
        tinyad.grad(function)(0.0)
    assert tinyad.grad(function)(0.25) == pytest.approx((function(0.3) - function(0.2)) / 0.1)
