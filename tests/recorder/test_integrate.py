"""scipy.integrate. Each problem has a solution in closed form, whose derivatives are the oracle."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate

import tinyad
from tinyad.rules import _callbacks

P = np.array([1.3, 0.7])
TIGHT = {"rtol": 1e-7, "atol": 1e-9}
SAMPLES = np.linspace(0, 1, 9)


def decay(t, y, rate):
    return -rate * y**2


def decayed(p, t=0.5):
    return p[1] / (1 + p[0] * p[1] * t)


def by_method(method):
    def solved(p):
        return integrate.solve_ivp(decay, (0, 0.5), p[1:], method, args=(p[0],), rtol=1e-6, atol=1e-8).y[0, -1]

    return solved, decayed


def thrown(p):
    def ground(t, y):
        return y[0]

    ground.terminal, ground.direction = True, -1
    flight = integrate.solve_ivp(lambda t, y: [y[1], -p[0]], (0, 9), [0, p[1]], events=ground, dense_output=True)
    landing = flight.t_events[0][0]
    return landing + flight.y_events[0][0, 1] + flight.sol(landing / 2)[0] + flight.t[-1] * flight.y[1, -1]


def thrown_exactly(p):
    landing = 2 * p[1] / p[0]
    return landing - p[1] + p[1] ** 2 / (2 * p[0]) - landing * p[1]


def hanging(p):
    """At rest, so the five nodes that it starts with would do for the value."""
    found = integrate.solve_bvp(
        lambda x, y: [y[1], 25 * y[0]],
        lambda a, b: [a[0], b[0] - (p[0] - 1.3)],
        np.linspace(0, p[1], 5),
        np.zeros((2, 5)),
        tol=1e-4,
    )
    return found.sol(0.5)[0]


def eigenvalue(p):
    mesh = np.linspace(0, p[1], 9)
    guess = np.array([np.sin(np.pi * SAMPLES), np.cos(np.pi * SAMPLES)])
    return integrate.solve_bvp(
        lambda x, y, k: [y[1], -k[0] * p[0] * y[0]], lambda a, b, k: [a[0], b[0], a[1] - 1], mesh, guess, [15.0]
    ).p[0]


def bessel(p):
    def rate(x, y):
        return [y[1], p[0] ** 2 * y[0]]

    conditions, singular = (lambda a, b: [a[1], b[0] - p[1]]), np.diag([0, -2.0])
    return integrate.solve_bvp(rate, conditions, SAMPLES, np.ones((2, 9)), S=singular).y[0, 0]


def quad(*args, **options):
    return integrate.quad(*args, **options)[0]


CASES = {
    **{method: by_method(method) for method in ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")},
    "odeint": (lambda p: integrate.odeint(lambda y, t: decay(t, y, p[0]), p[1], [0, 0.2, 0.5])[2, 0], decayed),
    "active times, backwards": (
        lambda p: integrate.solve_ivp(decay, (p[0], 0), [0.5], t_eval=[1, p[1]], args=(1,), **TIGHT).y[0, 1],
        lambda p: 1 / (2 + p[1] - p[0]),
    ),
    "a complex state": (
        lambda p: integrate.solve_ivp(lambda t, y: 1j * p[0] * y, (0, p[1]), [1 + 0j], **TIGHT).y[0, -1].imag,
        lambda p: np.sin(p[0] * p[1]),
    ),
    "a forcing that is zero": (
        lambda p: integrate.solve_ivp(lambda t, y: (p[0] - 1.3) * np.cos(9 * t), (0, p[1]), [0], **TIGHT).y[0, -1],
        lambda p: (p[0] - 1.3) * np.sin(9 * p[1]) / 9,
    ),
    "events and dense output": (thrown, thrown_exactly),
    "solve_bvp at rest": (hanging, lambda p: (p[0] - 1.3) * np.sinh(2.5) / np.sinh(5 * p[1])),
    "solve_bvp with an unknown": (eigenvalue, lambda p: np.pi**2 / p[1] ** 2 / p[0]),
    "quad": (
        lambda p: quad(lambda x, k: math.cos(k * x), -p[0], p[1], p[0]),
        lambda p: (np.sin(p[0] * p[1]) + np.sin(p[0] ** 2)) / p[0],
    ),
    "an infinite limit": (
        lambda p: quad(lambda x: np.exp(-p[0] * x), p[1], np.inf),
        lambda p: np.exp(-p[0] * p[1]) / p[0],
    ),
    "an integrand that is zero": (
        lambda p: quad(lambda x: (p[0] - 1.3) * math.cos(60 * x), 0, 1),
        lambda p: (p[0] - 1.3) * np.sin(60) / 60,
    ),
    "a singularity that moves": (lambda p: quad(lambda x: (p[0] - x) ** -0.5, 0, p[0]), lambda p: 2 * p[0] ** 0.5),
    "a jump that moves": (
        lambda p: quad(lambda x: p[0] if x < p[1] else x, 0, 1, points=[p[1]]),
        lambda p: p[0] * p[1] + (1 - p[1] ** 2) / 2,
    ),
    "a jump that stays": (lambda p: quad(lambda x: p[int(x > 0.3)], 0, 1), lambda p: p @ [0.3, 0.7]),
    "a weight": (
        lambda p: quad(lambda x: p[0] ** 2, 0, p[1], weight="cos", wvar=9),
        lambda p: p[0] ** 2 * np.sin(9 * p[1]) / 9,
    ),
    "quad_vec": (
        lambda p: integrate.quad_vec(lambda x: np.exp(1j * p * x), 0, 1)[0].real.sum(),
        lambda p: np.sum(np.sin(p) / p),
    ),
    "fixed_quad": (lambda p: integrate.fixed_quad(lambda x: p[0] * x**2, 0, p[1])[0], lambda p: p[0] * p[1] ** 3 / 3),
    "samples": (
        lambda p: (
            integrate.simpson(p[0] * (x := p[1] * SAMPLES) ** 2, x=x)
            + integrate.romb(p[0] * x**2, x[1])
            + integrate.cumulative_simpson(p[0] * x**2, x=x)[-1]
            + integrate.cumulative_trapezoid(x, x, initial=0)[-1]
            + integrate.trapezoid(x, x)
        ),
        lambda p: p[0] * p[1] ** 3 + p[1] ** 2,
    ),
    "ode": (
        lambda p: (
            integrate.ode(decay).set_integrator("dopri5").set_initial_value(p[1]).set_f_params(p[0]).integrate(0.5)[0]
        ),
        decayed,
    ),
    "solve_bvp with a singular term": (bessel, lambda p: p[1] * p[0] / np.sinh(p[0])),
    "a frequency": (
        lambda p: quad(lambda x: p[1], 0, 1, weight="cos", wvar=p[0]),
        lambda p: p[1] * np.sin(p[0]) / p[0],
    ),
}


def sample(*quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in CASES]


@pytest.mark.parametrize("name", sample("BDF", "odeint", "a forcing that is zero", "events and dense output", "quad"))
def test_a_solution_has_the_gradient_of_its_closed_form(name, recorded):
    solved, exact = CASES[name]
    tolerance = 2e-3 if "bvp" in name else 2e-5
    value, gradient = tinyad.value_and_grad(solved)(P)
    assert value == solved(P)
    np.testing.assert_allclose(gradient, tinyad.grad(exact)(P), tolerance, 1e-6)


@pytest.mark.parametrize("name", sample("a jump that moves"))
def test_forward_mode_and_second_order(name, recorded):
    (solved, exact), tolerance = CASES[name], 2e-2 if "bvp" in name else 2e-4
    for derivative in (lambda f: tinyad.jvp(f, (P,), (P,))[1], lambda f: tinyad.hvp(f, P, P)):
        np.testing.assert_allclose(derivative(solved), derivative(exact), tolerance, 1e-5)


@pytest.mark.thorough
def test_vectorized_quadratures_of_an_integrand_that_is_zero(recorded):
    def solved(p):
        first = integrate.tanhsinh(lambda x, k: (k - 1.3) * np.cos(190 * x), 0, 1, args=(p[0],), atol=1e-14)
        second = integrate.cubature(lambda x: (p[1] - 0.7) * np.cos(190 * x[:, 0]), [0], [1], atol=1e-14)
        return first.integral + second.estimate

    np.testing.assert_allclose(tinyad.grad(solved)(P), np.sin(190) / 190, 1e-7)
    with pytest.raises(tinyad.UnsupportedError, match="jumps"):
        tinyad.grad(lambda b: integrate.cubature(lambda x: 1.0 * (x[:, 0] < b), [0], [1], rtol=1e-3).estimate)(0.7)


def test_a_hot_callback_is_compiled_unless_it_has_effects(monkeypatch, unforced):
    def pure(t, y):
        return [-P[0] * y[0]]

    def counting(t, y):
        seen.append(t)
        return pure(t, y)

    monkeypatch.setattr(_callbacks, "_COMPILE_SECONDS", -1.0)
    seen, expected = [], integrate.solve_ivp(pure, (0, 1), [1.0])
    for rate in (pure, counting):
        np.testing.assert_allclose(integrate.solve_ivp(_callbacks.noting(rate, 0, set()), (0, 1), [1.0]).y, expected.y)
        assert _callbacks._USAGES[rate.__code__].is_hot == (rate is pure)
    assert len(seen) == expected.nfev


def test_an_integrand_that_compiles():
    solved, exact = CASES["quad"]
    np.testing.assert_allclose(tinyad.hessian(solved)(P), tinyad.hessian(exact)(P), 1e-8)


@pytest.mark.thorough
def test_a_right_hand_side_that_compiles():
    solved, exact = CASES["odeint"]
    np.testing.assert_allclose(tinyad.grad(solved)(P), tinyad.grad(exact)(P), 1e-6)


@pytest.mark.thorough
def test_a_double_integral_with_a_limit_that_varies(recorded):
    def solved(p):
        return integrate.dblquad(lambda y, x: p[0] * x * y, 0, p[1], 0, lambda x: p[0] * x)[0]

    np.testing.assert_allclose(tinyad.grad(solved)(P), tinyad.grad(lambda p: p[0] ** 3 * p[1] ** 4 / 8)(P), 1e-9)


@pytest.mark.thorough
def test_each_of_many_parameters_is_found_in_its_narrow_stretch(recorded):
    knots = np.linspace(0, 1, 33)
    gradient = tinyad.grad(lambda v: quad(lambda x: np.interp(x, knots, v), 0, 1))(np.ones(33))
    np.testing.assert_allclose(gradient, [1 / 64, *[1 / 32] * 31, 1 / 64], 1e-7)


@pytest.mark.thorough
def test_a_stiff_problem_at_rest(recorded):
    def solved(p):
        return integrate.odeint(lambda y, t: 1e7 * (p[1] - y), p[0], [0, 1], rtol=1e-4, atol=1e-4)[1, 0]

    np.testing.assert_allclose(tinyad.grad(solved)(np.ones(2)), [0, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("solved", "reason"),
    [
        (lambda p: integrate.solve_ivp(decay, (0, 9), [-1.0], args=(p[0],)).y[0, -1], "did not reach the end"),
        (lambda p: integrate.odeint(decay, -1.0, [0, 9], (p[0],), tfirst=True)[1, 0], "did not reach the end"),
        (lambda p: quad(lambda x: p[0] / x, 0, 1), "did not converge"),
        (lambda p: quad(lambda x: p[0] / x**2, 0, 1), "not converge"),
        (lambda p: quad(np.cos, 0, 1, weight="cauchy", wvar=p[1]), "weight"),
        (lambda p: integrate.quad(lambda x: p[0] * x, 0, 1)[1], "how it found"),
        (lambda p: quad(lambda x: float(f"{p[0] * x:.9f}"), 0, 1), "callback cannot"),
        (lambda p: ((solver := integrate.RK45(lambda t, y: -y, 0, p, 1)).step(), solver.y[0])[1], "Use solve_ivp"),
    ],
)
def test_what_has_no_derivative_is_refused(solved, reason, recorded):
    with warnings.catch_warnings(), pytest.raises(tinyad.UnsupportedError, match=reason):
        warnings.simplefilter("ignore")
        tinyad.grad(solved)(P)


def test_a_complex_ode_in_two_calls(recorded):
    def phase(rate):
        solver = integrate.complex_ode(lambda t, y: 1j * rate * y).set_integrator("dopri5", rtol=1e-9)
        solver.set_initial_value([1], 0).integrate(1.0)
        return solver.integrate(2.0)[0].imag

    assert tinyad.grad(phase)(0.3) == pytest.approx(2 * np.cos(0.6), rel=1e-6)
