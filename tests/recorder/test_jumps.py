"""Right-hand sides and integrands that jump at a place which moves. The oracles are closed forms."""

import numpy as np
import pytest
from scipy import integrate

import tinyad
from tinyad.ode import jumps

P = np.array([1.3, 0.7])


def final(rate, start, end=1.0, method="RK45", **options):
    return integrate.solve_ivp(rate, (0, end), start, method, **{"rtol": 1e-8, "atol": 1e-10} | options).y[:, -1]


def quad(*args, **options):
    return integrate.quad(*args, **options)[0]


def braked(p):
    """It stops at a jump, and starts again from there."""

    def rate(t, y):
        return [y[1], -p[0] - 0.3 * np.sign(y[1])]

    def rest(t, y):
        return y[1]

    rest.terminal = True
    up = integrate.solve_ivp(rate, (0, 1), [0, p[1]], events=rest, rtol=1e-9, atol=1e-11)
    return integrate.solve_ivp(rate, (up.t[-1], 1), up.y[:, -1], rtol=1e-9, atol=1e-11).y[0, -1]


def braked_exactly(p):
    stop = p[1] / (p[0] + 0.3)
    return p[1] * stop / 2 - (p[0] - 0.3) * (1 - stop) ** 2 / 2


def bisected(x):
    """It is `x`, with noise of 1e-8."""
    low, high = 0.0, 2.7
    for _ in range(28):
        middle = (low + high) / 2
        low, high = (low, middle) if middle > x else (middle, high)
    return low


def cut(x, decimals):
    """Unlike `np.round`, it has derivative 0."""
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def peak(x):
    """It draws the solver's points to 0.31, where the derivative's own would not go."""
    return 1 / (1e-4 + (x - 0.31) ** 2)


def on_a_stage(p):
    """The solver's one step has a stage at 0.3."""
    return final(lambda t, y: 1 + 1e-4 * p[0] * (abs(t - 0.3) < 1e-3 * p[1]), [0.0], first_step=1.0, rtol=1e-3)[0]


def in_calls(rate, *times):
    solver = integrate.ode(rate).set_integrator("dopri5").set_initial_value([0.0])
    return [solver.integrate(t)[0] for t in times][-1]


KNOTS = np.linspace(0, 1, 40)
CASES = {
    "an onset": (lambda p: final(lambda t, y: -p[0] * y * (t < p[1]), [1.0])[0], lambda p: np.exp(-p[0] * p[1])),
    "a stiff onset": (
        lambda p: final(lambda t, y: np.where(t < p[1], -p[0] * y, 0), [1.0], method="Radau", rtol=1e-7)[0],
        lambda p: np.exp(-p[0] * p[1]),
    ),
    "a step with a middle": (
        lambda p: final(lambda t, y: p[0] * np.heaviside(t - p[1], 0.5), [0.0])[0],
        lambda p: p[0] * (1 - p[1]),
    ),
    "backwards": (lambda p: final(lambda t, y: p[0] * (t > -p[1]), [0.0], -1.0)[0], lambda p: -p[0] * p[1]),
    "too small for the solver to notice": (
        lambda p: 1e6 * final(lambda t, y: np.cos(t) + 1e-6 * (t < p[1] ** 2), [0.0], rtol=1e-3)[0],
        lambda p: p[1] ** 2,
    ),
    "two at once": (
        lambda p: final(lambda t, y: 1.0 * (t < p[1]) + 3 * (t < p[0] - 0.6), [0.0])[0],
        lambda p: p[1] + 3 * p[0],
    ),
    "the sign of the state": (
        lambda p: final(lambda t, y: [y[1], -p[0] - 0.3 * np.sign(y[1])], [0, p[1]])[0],
        braked_exactly,
    ),
    "an event on the jump": (braked, braked_exactly),
    "at the end": (lambda p: final(lambda t, y: p[0] * (t < p[1]), [0.0], p[1])[0], lambda p: p[0] * p[1]),
    "calls that meet on it": (lambda p: in_calls(lambda t, y: p[0] * (t < p[1]), 0.7, 1), lambda p: p[0] * p[1]),
    "calls that meet on it, backwards": (
        lambda p: in_calls(lambda t, y: p[0] * (t > -p[1]), -0.7, -1),
        lambda p: -p[0] * p[1],
    ),
    "calls that move with it": (lambda p: in_calls(lambda t, y: p[0] * (t < p[1]), p[1], 1), lambda p: p[0] * p[1]),
    "calls that move over it": (lambda p: in_calls(lambda t, y: p[0] * (t < 0.7), p[1], 1), lambda p: p[0] * 0.7),
    "calls that meet where the state sets it off": (
        lambda p: in_calls(lambda t, y: p[0] if y[0] < p[1] else 2.0, 0.7 / 1.3, 1),
        lambda p: p[1] + 2 * (1 - p[1] / p[0]),
    ),
    "calls that meet within the value's error of it": (
        lambda p: in_calls(heater(p), switching_time(P), 1),
        lambda p: heated(p),
    ),
    "a kink": (lambda p: final(lambda t, y: p[0] * max(t - p[1], 0), [0.0])[0], lambda p: p[0] * (1 - p[1]) ** 2 / 2),
    "a root": (
        lambda p: final(lambda t, y: [-np.sqrt(y[0]) if y[0] > 0 else 0, y[0]], [p[1], 0], 2.0)[1],
        lambda p: 2 / 3 * p[1] ** 1.5,
    ),
    "an integrand": (
        lambda p: quad(lambda x: p[0] if x < p[1] else x, 0, 1),
        lambda p: p[0] * p[1] + (1 - p[1] ** 2) / 2,
    ),
    "a tiny integrand": (lambda p: 1e20 * quad(lambda x: 1e-20 * (x < p[1]), 1, 0), lambda p: -p[1]),
    "a tail": (lambda p: quad(lambda x: np.exp(-x) * (x > p[0] * p[1]), 0, np.inf), lambda p: np.exp(-p[0] * p[1])),
    "stairs": (lambda p: quad(lambda x: np.floor(x / p[1]), 0, 2), lambda p: 4 - 3 * p[1]),
    "a time on the jump": (
        lambda p: final(lambda t, y: p[0] * (t < p[1]), [0.0], t_eval=[p[1]])[0],
        lambda p: p[0] * p[1],
    ),
    "low, at a tight tolerance": (
        lambda p: 1e10 * quad(lambda x: 1 + 1e-10 * (x < p[1]), 0, 1, epsabs=0, epsrel=1e-12),
        lambda p: p[1],
    ),
    "low and fast": (
        lambda p: 100 * final(lambda t, y: 1 + 1e-8 * (t < 0.5 + 1e6 * (p[1] - 0.7)), [0.0], rtol=1e-3)[0],
        lambda p: p[1],
    ),
    "low, among kinks": (
        lambda p: 1e6 * final(lambda t, y: np.interp(t, KNOTS, 1 + KNOTS**2) + 1e-6 * (t < p[1]), [0.0], rtol=1e-3)[0],
        lambda p: p[1],
    ),
    "low, in noise": (lambda p: 1e6 * quad(lambda x: bisected(x) + 1e-6 * (x < p[1]), 0, 1), lambda p: p[1]),
    "low, past a cancellation": (
        lambda p: 1e9 * quad(lambda x: (1 - np.exp(-x)) / x + 1e-7 * (x < p[1] / 100), 0, 1),
        lambda p: p[1],
    ),
    "low stairs": (
        lambda p: 1e6 * final(lambda t, y: 1 + 1e-6 * np.floor(10 * t / p[1]), [0.0], rtol=1e-6)[0],
        lambda p: -10.5 * p[1],
    ),
    "a pulse on a stage": (lambda p: 1e7 * on_a_stage(p), lambda p: 2 * p[0] * p[1]),
    "the stairs of a cast": (
        lambda p: final(lambda t, y: p[1] - y.astype(np.float32), [p[0] - 0.6 + 1e-6], rtol=1e-8, max_step=0.1)[0],
        lambda p: p[1] + (p[0] - p[1]) * np.exp(-1),
    ),
}
QUICK = (
    *("too small for the solver to notice", "an integrand", "a tiny integrand", "low, at a tight tolerance"),
    *("low, among kinks", "low, in noise", "low stairs", "low and fast", "a pulse on a stage"),
    *("calls that meet on it", "calls that meet within the value's error of it"),
)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in CASES]
)
def test_a_jump_that_moves_adds_its_term(name, recorded):
    solved, exact = CASES[name]
    np.testing.assert_allclose(tinyad.grad(solved)(P), tinyad.grad(exact)(P), 2e-5, 1e-6)


def usual(rate, start, end=1.0, method="RK45", **options):
    """At the default tolerances."""
    return integrate.solve_ivp(rate, (0, end), start, method, **options).y[-1, -1]


def heater(p, offset=0.0):
    """It is turned down at the temperature `p[1]`. A sensor with a lag may tell that, in `y[0]`."""
    return lambda t, y: (2.0 if y[0] - offset > p[1] else 4.0) - p[0] * (y[-1:] - offset)


def switching_time(p):
    return -np.log(1 - p[0] * p[1] / 4) / p[0]


def heated(p):
    return 2 / p[0] + (p[1] - 2 / p[0]) * np.exp(p[0] * (switching_time(p) - 1))


def pushed_back(p):
    """From rest at `p[1]`, by a force of constant size. It has crossed 0 three times."""
    quarter = np.sqrt(2 * p[1] / p[0])
    return -p[1] + p[0] * (6 - 6 * quarter) ** 2 / 2


def bounced(p):
    """Dropped from `p[1]` on a spring, which it has left again."""
    speed, frequency = np.sqrt(19.6 * p[1]), np.sqrt(300 * p[0])
    contact = (np.pi + 2 * np.arctan(9.8 / frequency / speed)) / frequency
    return speed - 9.8 * (1 - speed / 9.8 - contact)


def spring(p):
    return usual(lambda t, y: [y[1], 300 * p[0] * np.maximum(-y[0], 0) - 9.8], [p[1], 0])


def time_of(event, rate, start, method):
    event.terminal = True
    return integrate.solve_ivp(rate, (0, 5), start, method, events=event).t_events[0][0]


def overflowed(p):
    full = -np.log(1 - 0.3 * p[1] / p[0]) / 0.3
    return (p[0] * full - p[1]) / 0.3 + p[1] * (2 - full)


SET_OFF = {
    **{
        method: (lambda p, method=method: usual(heater(p), [0.0], method=method), heated)
        for method in ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")
    },
    "odeint": (lambda p: integrate.odeint(heater(p), 0.0, [0, 1], tfirst=True, rtol=1e-3, atol=1e-6)[1, 0], heated),
    "ode": (
        lambda p: integrate.ode(heater(p)).set_integrator("dopri5", rtol=1e-3).set_initial_value([0]).integrate(1)[0],
        heated,
    ),
    "backwards": (lambda p: usual(lambda t, y: -heater(p)(t, y), [0.0], -1.0), heated),
    "dense output": (lambda p: integrate.solve_ivp(heater(p), (0, 2), [0.0], dense_output=True).sol(1)[0], heated),
    "stiff": (
        lambda p: usual(lambda t, y: [1e8 * (y[1] - y[0]), heater(p)(t, y)[0]], [0.0, 0], method="BDF"),
        heated,
    ),
    "on a large state": (lambda p: usual(heater(p, 1e6), [1e6], method="DOP853"), heated),
    "early in a long time": (
        lambda p: usual(lambda t, y: [heater(p)(t, y[:1])[0], 1.0 * (y[0] <= p[1])], [0.0, 0], 1e10, "BDF"),
        switching_time,
    ),
    "three crossings": (lambda p: usual(lambda t, y: [-p[0] * np.sign(y[1]), y[0]], [0, p[1]], 6.0), pushed_back),
    "a tank that overflows": (
        lambda p: usual(lambda t, y: [p[0] - 0.3 * y[0] if y[0] < p[1] else 0, y[0]], [0.0, 0], 2.0),
        overflowed,
    ),
    "from rest on the jump": (
        lambda p: usual(lambda t, y: [y[1], -p[0] - p[1] * (y[0] < 1)], [1.0, 0]),
        lambda p: -p[0] - p[1],
    ),
    "a kink": (spring, bounced),
    "an event after the jump": (
        lambda p: time_of(lambda t, y: y[0] - 1.2, heater(p), [0.0], "RK45"),
        lambda p: switching_time(p) + np.log((2 - p[0] * p[1]) / (2 - 1.2 * p[0])) / p[0],
    ),
    "an event where it would stick": (
        lambda p: time_of(lambda t, y: y[0], lambda t, y: -p[0] * np.sign(y) - y / 2, p[1:], "RK45"),
        lambda p: 2 * np.log(1 + p[1] / p[0] / 2),
    ),
}
SLOW = (
    *("RK23", "Radau", "LSODA", "odeint", "ode", "backwards", "dense output", "stiff", "on a large state"),
    *("early in a long time", "from rest on the jump", "an event where it would stick"),
)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.thorough if name in SLOW else ()) for name in SET_OFF]
)
def test_a_jump_that_the_state_sets_off_is_as_accurate_as_the_tolerance(name, recorded):
    solved, exact = SET_OFF[name]
    (value, gradient), expected = tinyad.value_and_grad(solved)(P), tinyad.grad(exact)(P)
    assert value == solved(P)
    np.testing.assert_allclose(gradient, expected, atol=2e-3 * abs(expected).max(), rtol=0)


@pytest.mark.thorough
def test_a_kink_compiles():
    expected = tinyad.grad(bounced)(P)
    np.testing.assert_allclose(tinyad.grad(tinyad.jit(spring))(P), expected, atol=2e-3 * abs(expected).max(), rtol=0)


def test_even_stairs_are_no_line():
    rows, _ = jumps.moving_jumps(
        lambda t: np.floor([8 * t + 0.3]), lambda t: np.zeros(1), 0.0, 1.0, np.ones(1), 1e-3, jumps.NOWHERE
    )
    np.testing.assert_allclose(rows[:, 0], (np.arange(8) + 0.7) / 8)


@pytest.mark.thorough
def test_a_right_hand_side_that_compiles():
    solved, exact = CASES["the sign of the state"]
    assert tinyad.jvp(solved, (P,), (P,))[1] == pytest.approx(tinyad.jvp(exact, (P,), (P,))[1], 1e-5)


@pytest.mark.parametrize("tolerance", [1e-6, 1e-10])
def test_a_pulse_that_only_the_values_points_meet(tolerance):
    def solved(p):
        return quad(lambda x: peak(x) + p[0] * (abs(x - 0.312) < 2e-3 * p[1]), 0, 1, epsrel=tolerance, limit=200)

    np.testing.assert_allclose(tinyad.grad(solved)(P), 4e-3 * P[::-1], 2e-5)


@pytest.mark.thorough
def test_compiled_code_finds_a_pulse_and_a_staircase():
    np.testing.assert_allclose(tinyad.grad(on_a_stage)(P), 2e-7 * P[::-1], 2e-5)
    with pytest.raises(tinyad.UnsupportedError, match="rounded"):
        tinyad.grad(lambda p: final(lambda t, y: -cut(p[0] * y, 12), [1.0])[0])(P)


def tanhsinh(integrand, **options):
    return integrate.tanhsinh(integrand, 0, 1, **options).integral


def cubature(integrand, dimensions=1, **options):
    return integrate.cubature(lambda x: integrand(*x.T), [0] * dimensions, [1] * dimensions, **options).estimate


@pytest.mark.parametrize(
    ("solved", "slope"),
    [
        (lambda p: quad(lambda x: p * bisected(x), 0, 1), 0.5),
        (lambda p: quad(lambda x: p * np.round(x, 9), 0, 1), 0.5),
        (lambda p: quad(lambda x: float(np.float32(p * x)), 0, 1), 0.5),
        (lambda p: quad(lambda x: np.round(p * x, 7), 0, 1, epsabs=1e-6), 0.5),
        (lambda p: quad(lambda x: bisected(p * x), 0, 1), 0.5),
        (lambda p: tanhsinh(lambda x: (1 - np.cos(p * x)) / x), (1 - np.cos(0.7)) / 0.7),
        (lambda p: tanhsinh(lambda x: p * (x + 1e-8 * (x < 0.3)), rtol=1e-6), 0.5),
        (lambda p: cubature(lambda x: p * (x < 0.25)), 0.25),
    ],
)
def test_noise_and_jumps_that_stay_add_nothing(solved, slope, recorded):
    assert tinyad.grad(solved)(0.7) == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize(
    ("solved", "reason"),
    [
        (lambda p: tanhsinh(lambda x: np.cos(x) + 1e-8 * (x < p), rtol=1e-6), "jumps at a place that moves"),
        (lambda p: tanhsinh(lambda x, k: 1 + 1e-11 * (x < k), args=(p,), rtol=1e-12), "jumps at a place that moves"),
        (lambda p: tanhsinh(lambda x: 1 + 1e-4 * (abs(x - 0.5) < 1e-3 * p), rtol=1e-4), "jumps at a place that moves"),
        (lambda p: cubature(lambda x, y: 1 + 1e-5 * (np.hypot(x - 0.2, y - 0.5) < p / 7), 2, rtol=1e-4), "jumps at a"),
        (lambda p: quad(lambda x: cut(np.exp(p * x), 7), 0, 1, epsabs=1e-6), "rounded"),
        (lambda p: final(lambda t, y: -cut(p * y, 12), [1.0], rtol=1e-3)[0], "rounded"),
        (lambda p: tanhsinh(lambda x, k: cut(k * x, 11), args=(p,), rtol=1e-6), "rounded"),
        (lambda p: cubature(lambda x: cut(p * x, 11)), "rounded"),
        (tinyad.grad(lambda p: quad(lambda x: 1 + 1e-6 * (x < p), 0, 1)), "first derivative only"),
    ],
)
def test_low_jumps_that_cannot_be_followed_are_refused(solved, reason, recorded):
    with pytest.raises(tinyad.UnsupportedError, match=reason):
        tinyad.grad(solved)(0.7)


@pytest.mark.parametrize(
    ("derivative", "reason"),
    [
        (
            tinyad.grad(
                lambda p: final(lambda t, y: [0.5 - p[0] * np.sign(y[0]), 1e7], [p[1], 0], rtol=1e-2, atol=1e-2)[0]
            ),
            "sticks",
        ),
        (tinyad.grad(lambda p: usual(lambda t, y: p[0] if y[0] < p[1] else -1e-4, [0.0])), "sticks"),
        (tinyad.hessian(CASES["an integrand"][0]), "first derivative only"),
        (
            tinyad.grad(
                lambda p: integrate.solve_bvp(
                    lambda x, y: [1 + 1e-5 * (x < p[1])], lambda a, b: a, np.linspace(0, 1, 3), np.zeros((1, 3))
                ).y[0, -1]
            ),
            "jump at a place that moves",
        ),
    ],
)
def test_what_has_no_rule_is_refused(derivative, reason, recorded):
    with pytest.raises(tinyad.UnsupportedError, match=reason):
        derivative(P)
