"""Second derivatives through a kink of an integrand or a right-hand side. The oracles are closed forms."""

import numpy as np
import pytest
from scipy import integrate

import tinyad
from tests.sampling import sampled, thorough

P = np.array([1.3, 0.7])


def quad(*args, **options):
    return integrate.quad(*args, **options)[0]


def final(rate, start, end=1.0, method="RK45", **options):
    return integrate.solve_ivp(rate, (0, end), start, method, **{"rtol": 1e-7, "atol": 1e-9} | options).y[-1, -1]


def ramp(p):
    return p[0] * (1 - p[1]) ** 2 / 2


def vee(p):
    return p[1] ** 2 / 2 + (1 - p[1]) ** 2 / 2


def capped(p):
    """It grows from 0.1 at the rate `min(p[0] * y, p[1])`, until the time 2."""
    return p[1] / p[0] + p[1] * (2 - np.log(10 * p[1] / p[0]) / p[0])


def bvp(rate):
    return integrate.solve_bvp(rate, lambda a, b: a, np.linspace(0, 1, 3), np.zeros((1, 3))).y[0, -1]


def cubature(integrand, end=1.0):
    return integrate.cubature(lambda x: integrand(x[:, 0]), [0], [end], rtol=1e-6).estimate


CASES = {
    "max": (lambda p: quad(lambda x: p[0] * max(x - p[1], 0), 0, 1), ramp),
    "abs, backwards": (lambda p: -quad(lambda x: abs(x - p[1]), 1, 0), vee),
    "on a split of the interval": (
        lambda p: quad(lambda x: p[0] * max(x - p[1], 0), 0, 1.4),
        lambda p: p[0] * (1.4 - p[1]) ** 2 / 2,
    ),
    "the root of a square": (lambda p: quad(lambda x: np.hypot(x - p[1], 0), 0, 1), vee),
    "if": (lambda p: quad(lambda x: p[0] * (x - p[1]) if x > p[1] else 0.0, 0, 1), ramp),
    "interp": (lambda p: quad(lambda x: np.interp(x - p[1], [0, 1], [0, p[0]]), 0, 1), ramp),
    "named in points": (lambda p: quad(lambda x: p[0] * max(x - p[1], 0), 0, 1, points=[p[1]]), ramp),
    "a tail": (
        lambda p: quad(lambda x: np.exp(-x) * np.maximum(p[0] * x - p[1], 0), 0, np.inf),
        lambda p: p[0] * np.exp(-p[1] / p[0]),
    ),
    "a weight": (
        lambda p: quad(lambda x: max(p[1] - x, 0), 0, 1, weight="cos", wvar=2),
        lambda p: (1 - np.cos(2 * p[1])) / 4,
    ),
    "quad_vec": (
        lambda p: integrate.quad_vec(lambda x: np.maximum(x - p + [0.6, 0], 0), 0, 1, epsrel=1e-6)[0] @ [1, 2],
        lambda p: (1.6 - p[0]) ** 2 / 2 + (1 - p[1]) ** 2,
    ),
    "dblquad": (
        lambda p: integrate.dblquad(lambda y, x: 2 * x * max(y - p[1], 0), 0, 1, 0, 1.4, epsrel=1e-6)[0],
        lambda p: (1.4 - p[1]) ** 2 / 2,
    ),
    "near a singular limit": (
        lambda p: quad(lambda x: (100 + max(x - p[1], 0)) / np.sqrt(p[0] - x), 0, p[0]),
        lambda p: 200 * p[0] ** 0.5 + 4 / 3 * (p[0] - p[1]) ** 1.5,
    ),
    "a smooth join": (lambda p: quad(lambda x: max(x - p[1], 0) ** 2, 0, 1), lambda p: (1 - p[1]) ** 3 / 3),
    "fixed": (lambda p: quad(lambda x: p[0] ** 2 * abs(x - 0.5) + p[1] ** 2 * (x < 0.25), 0, 1), lambda p: p @ p / 4),
    "never crossed": (lambda p: quad(lambda x: max(x, p[0]) ** 2, 0, 1), lambda p: p[0] ** 2),
    "an onset": (lambda p: final(lambda t, y: p[0] * max(t - p[1], 0), [0.0]), ramp),
    "an onset, backwards": (lambda p: -final(lambda t, y: p[0] * max(-t - p[1], 0), [0.0], -1.0), ramp),
    "a cap": (lambda p: final(lambda t, y: np.minimum(p[0] * y, p[1]), [0.1], 2.0), capped),
    "a stiff cap": (lambda p: final(lambda t, y: np.minimum(p[0] * y, p[1]), [0.1], 2.0, "Radau"), capped),
    "odeint": (lambda p: integrate.odeint(lambda y, t: [min(p[0] * y[0], p[1])], [0.1], [0, 2])[1, 0], capped),
    "set off by a clock": (
        lambda p: final(lambda t, y: [1, p[0] * p[1] * abs(y[0] - 0.5)], [0.0, 0]),
        lambda p: p[0] * p[1] / 4,
    ),
    "switched on at rest": (
        lambda p: final(lambda t, y: (p[0] - 1.3 - y) * p[1] * (t > 0.5), [0.0]),
        lambda p: (p[0] - 1.3) * (1 - np.exp(-p[1] / 2)),
    ),
    "decaying to the kink": (
        lambda p: final(lambda t, y: [-30 * p[0] * max(y[0], 0), 30 * y[0]], [p[1], 0]),
        lambda p: p[1] / p[0],
    ),
    "fixed, in cubature": (lambda p: cubature(lambda x: p @ p * abs(x - 0.5)), lambda p: p @ p / 4),
    "fixed, in solve_bvp": (lambda p: bvp(lambda x, y: [p @ p * abs(x - 0.5)]), lambda p: p @ p / 4),
    "on a limit of tanhsinh": (
        lambda p: integrate.tanhsinh(lambda x: p[0] * np.maximum(x - p[1], 0), p[1], 1).integral,
        ramp,
    ),
}


@pytest.mark.parametrize("name", sampled(CASES, "an onset", "fixed, in cubature", "on a limit of tanhsinh"))
def test_a_kink_that_moves_adds_its_term(name, recorded):
    solved, exact = CASES[name]
    np.testing.assert_allclose(tinyad.hessian(solved)(P), tinyad.hessian(exact)(P), 1e-5, 1e-6)


@pytest.mark.parametrize(
    "name", sampled(["on a split of the interval", "the root of a square", "a cap"], "on a split of the interval")
)
def test_a_function_that_compiles(name, any_python):
    solved, exact = CASES[name]
    np.testing.assert_allclose(tinyad.hessian(solved)(P), tinyad.hessian(exact)(P), 1e-5, 1e-6)


@thorough
def test_a_kink_compiles_unless_it_may_move():
    fixed = tinyad.jit(lambda p: final(lambda t, y: p @ p * abs(t - 0.5), [0.0]))
    np.testing.assert_allclose(tinyad.hessian(fixed)(P), np.eye(2) / 2, 1e-5, 1e-6)
    with pytest.raises(tinyad.UnsupportedError, match="has a kink"):
        tinyad.hessian(tinyad.jit(CASES["an onset"][0]))(P)


@pytest.mark.parametrize(
    ("solved", "reason"),
    [
        pytest.param(lambda p: quad(lambda x: (p[0] - 1.3) * (x < p[1]), 0, 1), "no simple kink", marks=thorough),
        pytest.param(
            lambda p: quad(lambda x: abs(x - p[1]) + abs(x - p[0] + 0.6), 0, 1), "no simple kink", marks=thorough
        ),
        pytest.param(
            lambda p: tinyad.grad(lambda k: quad(lambda x: max(x - k, 0) ** 2, 0, 1))(p[1]),
            "two derivatives only",
            marks=thorough,
        ),
        (lambda p: cubature(lambda x: abs(x - p[1])), "a kink counts"),
        pytest.param(lambda p: cubature(lambda x: abs(x - 0.5), p[1]), "a kink counts", marks=thorough),
        (lambda p: integrate.tanhsinh(lambda x: 1 + 1e-8 * abs(x - p[1]), 0, 1, rtol=1e-6).integral, "tanhsinh"),
        (lambda p: bvp(lambda x, y: [abs(x - p[1])]), "have a kink"),
    ],
)
def test_what_has_no_rule_is_refused(solved, reason, recorded):
    with pytest.raises(tinyad.UnsupportedError, match=reason):
        tinyad.hessian(solved)(P)
