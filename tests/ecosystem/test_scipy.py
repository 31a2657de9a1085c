"""SciPy's solvers take the transforms as they are."""

import functools

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, least_squares, minimize, rosen_hess_prod

import tinyad


def rosenbrock(x, steepness):
    total = 0.0
    for k in range(len(x) - 1):
        total += steepness * (x[k + 1] - x[k] ** 2) ** 2 + (1 - x[k]) ** 2
    return total


@pytest.mark.parametrize("method", ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"])
def test_minimize_with_hessian_products(method):
    start, product = np.linspace(0.5, 1.5, 8), functools.partial(tinyad.hvp, rosenbrock)
    np.testing.assert_allclose(product(start, start**2, 100.0), rosen_hess_prod(start, start**2), rtol=1e-12)
    found = minimize(tinyad.value_and_grad(rosenbrock), start, (100.0,), method, jac=True, hessp=product, tol=1e-8)
    assert found.nhev > 0
    np.testing.assert_allclose(found.x, 1, atol=1e-6)


def growth(parameters, days):
    size, rate, capacity = parameters
    sizes = np.empty(days)
    for day in range(days):
        sizes[day] = size
        size += rate * size * (1 - size / capacity)
    return sizes


def residuals(parameters, observed):
    return growth(parameters, len(observed)) - observed


@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares(method):
    true = [2.0, 0.3, 50.0]
    found = least_squares(residuals, [1, 0.5, 30], tinyad.jacobian(residuals), method=method, args=(growth(true, 40),))
    np.testing.assert_allclose(found.x, true, rtol=1e-8)


def test_curve_fit_gets_the_covariance_that_differences_give():
    def model(days, *parameters):
        return growth(parameters, len(days))

    def slopes(days, *parameters):
        return tinyad.jacobian(residuals)(np.array(parameters), days)

    days, observed = np.arange(40.0), np.random.default_rng(0).normal(growth([2.0, 0.3, 50.0], 40))
    fit = functools.partial(curve_fit, model, days, observed, [1, 0.5, 30])
    for found, expected in zip(fit(jac=slopes), fit(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def robertson(t, y, fast):
    rates = np.empty(3)
    rates[0] = -0.04 * y[0] + 1e4 * y[1] * y[2]
    rates[2] = fast * y[1] ** 2
    rates[1] = -rates[0] - rates[2]
    return rates


def robertson_by_hand(t, y, fast):
    first, last = np.array([-0.04, 1e4 * y[2], 1e4 * y[1]]), np.array([0, 2 * fast * y[1], 0])
    return np.array([first, -first - last, last])


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp_takes_the_steps_that_a_handwritten_jacobian_gives(method):
    solve = functools.partial(solve_ivp, t_span=(0, 1e3), y0=[1, 0, 0], method=method, args=(3e7,), atol=1e-9)
    found = solve(tinyad.jit(robertson), jac=tinyad.jacobian(robertson, argnums=1))
    expected = solve(robertson, jac=robertson_by_hand)
    assert found.njev == expected.njev > 0
    np.testing.assert_allclose(found.y[:, -1], expected.y[:, -1], rtol=1e-7)
