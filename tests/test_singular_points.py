"""Where zero meets infinity, a derivative is true or not finite. Some zeros must win, and no others may."""

import math

import numpy as np
import pytest

import tinyad
from tinyad import options
from tinyad.runtime.interpreter import interpret


@pytest.fixture(autouse=True)
def interpreted():
    with options.using(backend=interpret, verify=True):
        yield


def gradients(function, point):
    """By reverse mode, and by forward mode along each axis."""
    point = np.array(point, float)
    yield tinyad.grad(function)(point)
    yield np.array([tinyad.jvp(function, (point,), (unit,))[1] for unit in np.eye(len(point))])


def stored(x):
    roots = np.empty(2)
    for k in range(len(x)):
        roots[k] = np.sqrt(x[k])
    return roots[0] * roots[0] + roots[1]


UNDETERMINED = {
    "zero slope": (lambda x: np.cos(np.sqrt(x[0])) + x[1], [-0.5, 1]),
    "square of a root": (lambda x: np.sqrt(x[0]) ** 2 + x[1], [1, 1]),
    "through memory": (stored, [1, 0.25]),
    "cube root": (lambda x: np.cbrt(x[0] ** 3) + x[1], [1, 1]),
    "cancellation": (lambda x: (1 + np.sqrt(x[0])) * np.exp(-np.sqrt(x[0])) + x[1], [-0.5, 1]),
    "pole": (lambda x: np.exp(np.log(x[0])) + x[1], [1, 1]),
    "root of what is not smooth": (lambda x: np.sqrt(x[0] * np.sqrt(x[0])) + x[1], [np.inf, 1]),
    "root of a power": (lambda x: np.sqrt(x[0] ** 1.5) + x[1], [np.inf, 1]),
    "kink of a root": (lambda x: abs(np.sqrt(x[0])) + x[1], [np.inf, 1]),
    "odd cusp": (lambda x: np.cbrt(x[0] * abs(x[0])) + x[1], [np.inf, 1]),
    "arccos": (lambda x: np.cos(np.arccos(1 - x[0])) + x[1], [-1, 1]),
}


@pytest.mark.parametrize("name", UNDETERMINED)
def test_a_zero_that_may_not_win_spoils_only_its_own_entry(name):
    function, (first, second) = UNDETERMINED[name]
    for found in gradients(function, [0, 4]):
        assert np.isnan(found[0]) or found[0] == first
        assert found[1] == second


@pytest.mark.parametrize("record", [False, True], ids=["compiled", "recorded"])
def test_the_zero_slope_of_a_reciprocal_does_not_win_over_a_pole(record):
    with options.using(record=record), np.errstate(all="ignore"):
        for found in gradients(lambda x: 1 / (1 + 2 / x[0]) + 1 / (1 + np.exp(x[1])), [0, 1000]):
            assert np.isnan(found[0]) or found[0] == 0.5
            assert found[1] == 0


def dry_cells(h):
    for _ in range(len(h)):
        h = h - 0.125 * h * np.sqrt(h)
    return h[0]


SPARSE = np.diag([0.0, 0.0, 1.0]) * np.ones((3, 3))
WINNING = {
    "branch of where": (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), [0, -1, 4], [0, 0, 0.25]),
    "mask": (lambda x: np.sum((x > 0) * np.sqrt(x)), [0, 4], [0, 0.25]),
    "mask beside a true infinity": (lambda x: np.sum(np.array([0, 1]) * np.sqrt(x)), [0, 0], [0, np.inf]),
    "mask in a product": (lambda x: np.sum(SPARSE @ np.sqrt(x[:, None] * np.ones(9))), [0, 0, 4], [0, 0, 2.25]),
    "unused": (lambda x: np.sqrt(x)[1], [0, 4], [0, 0.25]),
    "clipped": (lambda x: np.sum(np.sqrt(np.maximum(x, 0))), [-1, 4], [0, 0.25]),
    "distances": (lambda x: np.sum(np.sqrt((x[:, None] - x) ** 2)), [1, 3], [-2, 2]),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "norm by a power": (lambda x: np.sum(x * x) ** 0.5, [0, 0], [0, 0]),
    "3-norm": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "hypot": (lambda x: np.hypot(x[0], x[1]) * x[0], [0, 0], [0, 0]),
    "deviation": (lambda x: np.std(x), [2, 2], [0, 0]),
    "root of abs": (lambda x: np.sum(np.sqrt(abs(x))), [0, 4], [0, 0.25]),
    "factor": (lambda x: x[0] * (1 + np.sqrt(x[1])), [0, 0], [1, 0]),
    "dry cell": (dry_cells, [0, 1, 4], [1, 0, 0]),
    "overflow": (lambda x: np.sum(1 / (1 + np.exp(x))), [1000, 0], [0, -0.25]),
    "impossible term": (lambda x: np.log(np.sum(np.exp(x * np.array([-np.inf, 1])))), [1, 1], [0, 1]),
}


@pytest.mark.parametrize("name", WINNING)
def test_a_zero_that_must_win(name):
    function, point, expected = WINNING[name]
    for found in gradients(function, point):
        np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_in_native_code_and_float32():
    def total(x):
        return np.sum(np.sqrt((x[:, None] - x) ** 2)) + np.cos(np.sqrt(x[0])) + x[1] * np.sqrt(x[1])

    with options.using(backend=None):
        found = tinyad.grad(total)(np.array([0, 0, 1], np.float32))
    np.testing.assert_array_equal(found, [np.nan, -2, 4])


def test_a_jacobian_is_zero_off_the_diagonal_of_an_infinite_slope():
    np.testing.assert_array_equal(tinyad.jacobian(np.sqrt)(np.zeros(2)), np.diag([np.inf, np.inf]))
    wide = tinyad.jacobian(lambda x: np.sqrt(x)[:2])(np.zeros(9))
    np.testing.assert_array_equal(wide, np.where(np.eye(2, 9), np.inf, 0))


def huber(r):
    inner = np.minimum(abs(r), 1)
    return np.sum(0.5 * inner**2 + (abs(r) - inner))


def relu(x):
    return np.maximum(x, 0)


KINKED = {
    "half square": (lambda x: 0.5 * abs(x) * abs(x), 1),
    "huber": (huber, 1),
    "softplus": (lambda x: relu(x) + np.log1p(np.exp(-abs(x))), 0.25),
    "squared softplus": (lambda x: (relu(x) + np.log1p(np.exp(-abs(x)))) ** 2, 0.5 + math.log(2) / 2),
    "cosine": (lambda x: np.cos(abs(x)), -1),
    "opposite sides": (lambda x: (relu(x) - relu(-x)) ** 2, 2),
    "copysign": (lambda x: np.copysign(x, -1) * abs(x), -2),
    "mean of 2 and 0": (lambda x: relu(x) ** 2, 1),
    "mean of 2 and -2": (lambda x: x * abs(x), 0),
    "no curvature": (lambda x: abs(x), 0),
}


@pytest.mark.parametrize("name", KINKED)
def test_curvature_at_a_kink_is_the_mean_of_the_two_sides(name):
    function, expected = KINKED[name]
    assert tinyad.hessian(function)(0.0) == pytest.approx(expected, rel=1e-15)
    assert tinyad.grad(tinyad.grad(function))(0.0) == pytest.approx(expected, rel=1e-15)


def test_newtons_method_sees_the_logistic_loss_at_zero_weights():
    data = np.random.default_rng(0).normal(size=(5, 3))

    def loss(w):
        z = data @ w
        return np.sum(relu(z) - z * (data[:, 0] > 0) + np.log1p(np.exp(-abs(z))))

    np.testing.assert_allclose(tinyad.hessian(loss)(np.zeros(3)), data.T @ data / 4, rtol=1e-13)
    np.testing.assert_allclose(tinyad.hvp(loss, np.zeros(3), np.ones(3)), data.T @ data.sum(1) / 4, rtol=1e-13)


def test_a_kink_in_a_function_that_prints_gives_nan_and_prints_once(capsys, only_compiled):
    def chatty(x):
        print("once")
        return np.cos(abs(x))

    assert np.isnan(tinyad.grad(tinyad.grad(chatty))(0.0))
    assert capsys.readouterr().out == "once\n"


@pytest.mark.parametrize("name", ["branch of where", "distances", "squared norm"])
def test_the_commonest_cases_need_no_exact_code(name, compilations, only_compiled):
    function, point, expected = WINNING[name]
    found = tinyad.grad(lambda x: function(x))(np.array(point * 5, float))
    assert np.isfinite(found).all() and np.array_equal(np.sign(found), np.sign(expected * 5))
    assert len(compilations) == 1


def test_a_step_that_prints_and_writes_its_argument_does_both_once(capsys):
    def step(x):
        print("before")
        x[1] += 3
        x -= tinyad.grad(lambda x: np.sum(x * np.sqrt(x)))(x)
        print("after", x[1])

    for backend in (interpret, None):
        x = np.array([0.0, 1.0])
        with options.using(backend=backend):
            tinyad.jit(step)(x)
        np.testing.assert_array_equal(x, [0, 1])
        assert capsys.readouterr().out == "before\nafter 1.0\n"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_squared_roots_have_their_curvature_at_zero(is_recorded):
    def f(w):
        radius = math.sqrt(w[0] ** 2 + 2 * w[1] * w[1])
        return radius * radius + np.linalg.norm(w) ** 2 + np.square(np.sqrt(w + np.array([0, 1]))) @ w

    with tinyad.options.using(record=is_recorded):
        np.testing.assert_allclose(tinyad.hessian(f)(np.zeros(2)), np.diag([6, 8]), atol=1e-14)
