"""scipy.optimize. Each problem has a solution in closed form, whose derivatives are the oracle."""

import warnings

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import elementwise

import tinyad

P = np.array([1.3, 0.7])
X = np.linspace(0.2, 2, 7)
NOISE = np.sin(7 * X) / 10
DESIGN = np.stack([X, np.ones(7)], axis=1)


def cubic(x, a, b):
    return a * x**3 - b


def cube_root(p):
    return (p[1] / p[0]) ** (1 / 3)


def system(x, p):
    return [x[0] * x[1] - p[0], x[0] - p[1] * x[1]]


def system_root(p):
    return np.sqrt(p[0] * p[1]) + 2 * np.sqrt(p[0] / p[1])


def bowl(x, p):
    return np.exp(x[0]) - p[0] * x[0] + (x[1] - p[1] * x[0]) ** 2


def bowl_minimum(p):
    return np.log(p[0]) * (1 + 2 * p[1]) + p[0] - p[0] * np.log(p[0])


def summary(result):
    return result.x @ [1, 2] + result.fun


def on_a_disc(p, method):
    disc = optimize.NonlinearConstraint(lambda x: x @ x, -np.inf, p[1] ** 2)
    if method == "SLSQP":
        disc = [{"type": "ineq", "fun": lambda x, r: r**2 - x @ x, "args": (p[1],)}]
    found = optimize.minimize(
        lambda x: p[0] * x[0] + x[1], [-0.1, -0.1], method=method, bounds=[(-5, 5)] * 2, constraints=disc, tol=1e-10
    )
    return summary(found)


def disc_minimum(p):
    length = np.sqrt(p[0] ** 2 + 1)
    return -p[1] * ((p[0] + 2) / length + length)


def line_fit(p):
    """The slope and its variance."""
    weighted, data = DESIGN / (p[1] + X)[:, None], (p[0] * X**2 + NOISE) / (p[1] + X)
    inverse = np.linalg.inv(weighted.T @ weighted)
    fit = inverse @ weighted.T @ data
    return fit[0] + inverse[0, 0] * np.sum((weighted @ fit - data) ** 2) / 5


def by_curve_fit(p, **options):
    fit, covariance = optimize.curve_fit(lambda x, a, b: a * x + b, X, p[0] * X**2 + NOISE, sigma=p[1] + X, **options)
    return fit[0] + covariance[0, 0]


def slope_through_origin(p):
    return X @ (p[0] * X**2 - p[1]) / (X @ X)


def robust_centre(p):
    """Two points are within the scale of the centre, and the third pulls with a constant force."""
    points = np.array([p[0], 1.0, 9.0])
    return optimize.least_squares(lambda x: x - points, 1.0, loss="huber", f_scale=p[1], gtol=1e-14, ftol=1e-15).x[0]


CASES = {
    "brentq": (lambda p: optimize.brentq(cubic, 0, 2, tuple(p)), cube_root),
    "toms748": (lambda p: optimize.toms748(cubic, 0, 2, tuple(p), full_output=True)[1].root, cube_root),
    "newton from its root": (lambda p: optimize.newton(cubic, cube_root(P), args=tuple(p)), cube_root),
    "newton on an array": (lambda p: optimize.newton(lambda x: x**2 - p, [1.0, 1.0]).sum(), lambda p: np.sum(p**0.5)),
    "a complex root": (lambda p: optimize.newton(lambda z: p[0] * z**3 + p[1], 1 + 1j).real * 2, cube_root),
    "root_scalar": (
        lambda p: optimize.root_scalar(lambda x: (cubic(x, *p), 3 * p[0] * x**2), x0=1.0, fprime=True).root,
        cube_root,
    ),
    "fsolve": (lambda p: optimize.fsolve(system, [1, 1], p) @ [1, 2], system_root),
    "root": (lambda p: optimize.root(system, [1, 1], (p,), "lm").x @ [1, 2], system_root),
    "broyden1": (lambda p: optimize.broyden1(lambda x: system(x, p), [1, 1], f_tol=1e-10) @ [1, 2], system_root),
    "fixed_point": (lambda p: optimize.fixed_point(lambda x: np.sqrt(p[1] / p[0] / x), 1.0) * 1, cube_root),
    "minimize": (lambda p: summary(optimize.minimize(bowl, [0, 0], p, tol=1e-12)), bowl_minimum),
    "Nelder-Mead": (lambda p: summary(optimize.minimize(bowl, [1, 1], p, "Nelder-Mead", tol=1e-12)), bowl_minimum),
    "an active bound": (
        lambda p: optimize.minimize(bowl, [2, 0], p, bounds=[(p[0], None), (-9, 9)], tol=1e-14).x[1],
        lambda p: p[0] * p[1],
    ),
    "an equality": (
        lambda p: (
            optimize.minimize(
                lambda x: x @ x, [0, 0], constraints=optimize.LinearConstraint([[p[0], 1]], p[1], p[1]), tol=1e-14
            ).fun
        ),
        lambda p: p[1] ** 2 / (1 + p[0] ** 2),
    ),
    "SLSQP": (lambda p: on_a_disc(p, "SLSQP"), disc_minimum),
    "minimize_scalar": (lambda p: optimize.minimize_scalar(lambda x: p[0] * x**4 / 4 - p[1] * x).x, cube_root),
    "short of a bound": (
        lambda p: optimize.minimize_scalar(lambda x: p[0] * x, bounds=(p[1], 2), options={"xatol": 1e-9}).fun,
        lambda p: p[0] * p[1],
    ),
    "fminbound": (lambda p: optimize.fminbound(lambda x: p[0] * x**4 / 4 - p[1] * x, 0, 2, xtol=1e-9), cube_root),
    "least_squares": (lambda p: optimize.least_squares(system, [1, 1], args=[p]).x @ [1, 2], system_root),
    "a robust loss": (robust_centre, lambda p: (p[0] + 1 + p[1]) / 2),
    "leastsq": (lambda p: optimize.leastsq(system, [1, 1], (p,))[0] @ [1, 2], system_root),
    "curve_fit": (by_curve_fit, line_fit),
    "nnls": (lambda p: optimize.nnls(DESIGN, p[0] * X**2 - p[1])[0].sum(), slope_through_origin),
    "lsq_linear": (
        lambda p: optimize.lsq_linear(DESIGN, p[0] * X**2 - p[1], (0, np.inf), tol=1e-14).x.sum(),
        slope_through_origin,
    ),
    "linprog": (
        lambda p: optimize.linprog([-1, -2 * p[0]], [[p[1], 1]], [p[0]], bounds=[(0, None), (None, p[1])]).fun,
        lambda p: -(p[0] - p[1]) / p[1] - 2 * p[0] * p[1],
    ),
    "milp": (
        lambda p: optimize.milp([-1, -p[1]], constraints=([[1, 1]], 0, p[0]), integrality=[1, 0]).fun,
        lambda p: -1 - p[1] * (p[0] - 1),
    ),
    "brute": (lambda p: optimize.brute(lambda x: np.cosh(x[0] - p[0]), [(0, 2)], finish=optimize.fmin_bfgs)[0], np.max),
    "differential_evolution": (
        lambda p: optimize.differential_evolution(lambda x: (x[0] - p[0]) ** 2 + p[1], [(0, 2)], seed=0).fun,
        np.min,
    ),
}


def sample(*quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in CASES]


@pytest.mark.parametrize("name", sample("newton from its root", "root", "an active bound", "curve_fit", "nnls"))
def test_a_solution_has_the_gradient_of_its_closed_form(name, recorded):
    solved, exact = CASES[name]
    value, gradient = tinyad.value_and_grad(solved)(P)
    assert value == solved(P)
    np.testing.assert_allclose(gradient, tinyad.grad(exact)(P), 2e-6, 2e-6)


@pytest.mark.parametrize("name", sample("fsolve", "minimize_scalar"))
def test_forward_mode_and_second_order(name, recorded):
    solved, exact = CASES[name]
    np.testing.assert_allclose(tinyad.jvp(solved, (P,), (P,))[1], tinyad.grad(exact)(P) @ P, 4e-6, 4e-6)
    np.testing.assert_allclose(tinyad.hessian(solved)(P), tinyad.hessian(exact)(P), 2e-5, 2e-5)


@pytest.mark.thorough
def test_an_interior_point_method_stops_short_of_what_binds(recorded):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gradient = tinyad.grad(on_a_disc)(P, "trust-constr")
    np.testing.assert_allclose(gradient, tinyad.grad(disc_minimum)(P), 1e-3)


def test_third_derivative(recorded):
    third = tinyad.grad(tinyad.grad(tinyad.grad(lambda b: optimize.brentq(cubic, 0, 2, (1.0, b)))))
    assert third(1.0) == pytest.approx(10 / 27)


@pytest.mark.thorough
def test_with_compiled_callbacks():
    solved, _ = CASES["an active bound"]
    np.testing.assert_allclose(tinyad.grad(solved)(P), P[::-1], 1e-6)


@pytest.mark.parametrize(
    ("solved", "reason"),
    [
        (lambda p: optimize.root(lambda x: x**2 + p, [1.0, 2.0]).x[0], "did not converge"),
        (
            lambda p: optimize.minimize(lambda x: p[0] * optimize.rosen(x), [3, 0], options={"maxiter": 2}).x[0],
            "converge",
        ),
        (lambda p: optimize.brentq(cubic, 0, 2, tuple(p), maxiter=2, full_output=True, disp=False)[1].root, "converge"),
        (lambda p: optimize.newton(lambda x: x**2 - p[0] + 1.3, 1.0, lambda x: 2 * x), "singular"),
        (lambda p: optimize.minimize(lambda x: (x[0] + x[1] - p[0]) ** 2, [0, 0]).x[0], "singular"),
        (lambda p: optimize.minimize_scalar(lambda x: 5 * abs(x - p[0]) + x**2).x, "kink"),
        (lambda p: optimize.brentq(lambda x: x + (5 if x > p[0] else -5), 0, 2), "jump"),
        (lambda p: optimize.minimize(bowl, [0, 0], p).hess_inv[0, 0], "only x, fun"),
    ],
)
def test_what_is_no_smooth_solution_has_no_derivative(solved, reason, recorded):
    with pytest.raises(tinyad.UnsupportedError, match=reason):
        tinyad.grad(solved)(P)


def tilted(x, p):
    return (x[0] - p[0] - 1.8) ** 2 + (p[1] + 1) * (x[1] - 2) ** 2 + x[0] * x[1]


def in_a_box(p, method, height=1.0, width=1.0, **options):
    """The minimum has only x[0] on its bound."""
    bounds = optimize.Bounds(0, (p[1] + 1) * width)
    found = optimize.minimize(lambda x: height * tilted(x / width, p), [0, 0], method=method, bounds=bounds, **options)
    assert found.success
    return found.x


def stays(fun, x0, args, **_):
    return optimize.OptimizeResult(x=x0, fun=fun(x0, *args), success=True)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1e-6, 1), (1, 1e-3)])
def test_a_simplex_that_collapses_in_a_corner_is_refused(height, width, recorded):
    def solved(p):
        return in_a_box(p, "Nelder-Mead", height, width, tol=1e-10, options={"initial_simplex": simplex})

    simplex = width * np.array([[1.7, 1.7], [1.6, 1.7], [1.5, 1.7]])
    np.testing.assert_allclose(solved(P), 1.7 * width)
    with pytest.raises(tinyad.UnsupportedError, match="reports success"):
        tinyad.jacobian(solved)(P)


@pytest.mark.parametrize(
    ("start", "limits"),
    [
        ([1.0, 1.0], {}),
        ([1.7, 1.0], {"bounds": [(0, 1.7)] * 2}),
        ([3.0, 4.0], {"constraints": {"type": "ineq", "fun": lambda x: 25 - x @ x}}),
        ([1.0, 1.0], {"constraints": optimize.LinearConstraint([[1, 1]], 2, 2)}),
    ],
)
def test_success_is_not_taken_on_trust(start, limits, recorded):
    with pytest.raises(tinyad.UnsupportedError, match="reports success"):
        tinyad.grad(lambda p: optimize.minimize(tilted, start, (p,), stays, **limits).x[0])(P)


@pytest.mark.parametrize(
    "solved",
    [
        lambda p: optimize.minimize(lambda x: np.cos(x[0] - p[0]), [1.3]).x[0],
        lambda p: optimize.minimize(lambda x: np.cos(x[0] - p[0]) + x[1], [1.3, 0], bounds=[(0, 9)] * 2, tol=1e-6).x[0],
        lambda p: optimize.least_squares(lambda x: (x - p[0]) ** 2 - 1, 1.3, lambda x: 2 * (x[None] - p[0])).x[0],
    ],
)
def test_a_start_on_a_maximum_is_refused(solved, recorded):
    with pytest.raises(tinyad.UnsupportedError, match="saddle or a maximum"):
        tinyad.grad(solved)(P)


def test_a_concave_function_has_its_minimum_on_a_bound(recorded):
    gradient = tinyad.grad(lambda p: optimize.minimize(lambda x: -x @ x, [0.5], bounds=[(0, p[0])]).fun)(P)
    np.testing.assert_allclose(gradient, [-2 * P[0], 0])


@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC", "SLSQP", "Powell", "COBYLA", "trust-constr"])
def test_a_bounded_solve_at_its_default_tolerance_is_accepted(method, recorded):
    np.testing.assert_allclose(tinyad.jacobian(in_a_box)(P, method), [[0, 1], [0, 0]], atol=1e-3)


def test_a_loose_tolerance_is_accepted(recorded):
    def solved(p):
        return optimize.minimize(tilted, [0, 0], (p,), "COBYLA", tol=0.3).x[0]

    assert abs(solved(P) - 7.14 / 2.9) > 0.02
    assert tinyad.grad(solved)(P)[0] == pytest.approx(3.4 / 2.9)


def test_a_grid_search_in_one_dimension(recorded):
    def solved(p, count):
        return optimize.brute(lambda x: (x[0] - p[0]) ** 2 + p @ p, [(0, 2)], Ns=count, finish=None, full_output=True)[
            :2
        ]

    np.testing.assert_allclose(tinyad.jacobian(lambda p: np.array(solved(p, 21)))(P), [[1, 0], 2 * P], atol=1e-12)
    with pytest.raises(tinyad.UnsupportedError, match="did not converge"):
        tinyad.grad(lambda p: solved(p, 4)[1])(P)


def test_a_failed_solve_that_is_not_used_does_no_harm(recorded):
    def penalised(p):
        found = optimize.root(lambda x: x**2 + p, [1.0, 2.0])
        return found.x[0] if found.success else p @ p

    np.testing.assert_allclose(tinyad.grad(penalised)(P), 2 * P)


def test_a_callback_has_its_effects_once(recorded):
    seen = []

    def solved(p):
        return optimize.brentq(lambda x: seen.append(None) or cubic(x, *p), 0, 2)

    solved(P)
    count = len(seen)
    tinyad.grad(solved)(P)
    assert len(seen) == 2 * count


def test_elementwise_solvers_that_land_on_the_solution(recorded):
    def solved(p):
        least = elementwise.find_minimum(lambda x, k: (x - k) ** 2 + p[0] * k, (-1, 1, 4), args=(p,))
        return elementwise.find_root(lambda x: x - p[0], (0, 2.6)).x + np.sum(least.x + least.f_x)

    np.testing.assert_allclose(tinyad.grad(solved)(P), [2 + 2 * P[0] + P[1], 1 + P[0]], 1e-6)


def test_a_callback_may_capture_the_array_that_is_differentiated(recorded):
    gradient = tinyad.grad(lambda p: optimize.brentq(lambda x: x * P[0] - p[1], 0, 2))(P)
    np.testing.assert_allclose(gradient, [0, 1 / P[0]])
