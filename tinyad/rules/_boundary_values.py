"""`solve_bvp`: the implicit function theorem on its collocation equations, on a mesh that suits the derivative too."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from tinyad.api.transforms import jvp, stop_gradient
from tinyad.ir.errors import UnsupportedError
from tinyad.ode.jumps import NOWHERE, crossings, irregular, nudged, probe_for
from tinyad.recorder.rules import closure_convert, constant, derivative_order, replaces, unfollowed, with_derivative_of
from tinyad.rules._callbacks import Function, NoDerivative, arguments, barred, only
from tinyad.rules._extra_calls import ExtraCalls
from tinyad.rules._implicit import NOT_CONVERGED, root_of
from tinyad.rules._jumps import with_slopes


@replaces(integrate.solve_bvp)
def _solve_bvp(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    result, given = constant(solver, *args, **kwargs), arguments(solver, args, kwargs)
    try:
        if not result.success:
            raise NoDerivative(NOT_CONVERGED)
        if np.iscomplexobj(result.y):
            raise NoDerivative("It has no rule for complex values. Use their real and imaginary parts.")
        with ExtraCalls(given).unseen():
            fields = _with_derivatives(result, given)
    except UnsupportedError as error:
        fields = {"sol": _Spline(result.sol, None, given, error)}
        return type(result)(barred(dict(result), solver, given, error) | fields)
    return only(fields, result, solver, given)


def _callbacks(given: dict[str, Any]) -> tuple[Function, Function]:
    """`fun(x, y, p)` and `bc(ya, yb, p)`, whether or not there are unknown parameters, with the singular term."""
    own_fun, own_bc, has_unknowns, start = given["fun"], given["bc"], given["p"] is not None, given["x"][0]
    singular = None if given["S"] is None else np.asarray(given["S"], float)

    def fun(x: Any, y: Any, p: Any) -> Any:
        f = np.array(own_fun(x, y, p) if has_unknowns else own_fun(x, y), float)
        if singular is None:
            return f
        is_start = x == start
        limit = np.linalg.pinv(np.eye(len(y)) - singular) @ f
        return np.where(is_start, limit, f + singular @ y / np.where(is_start, 1.0, x - start))

    return fun, lambda ya, yb, p: np.array(own_bc(ya, yb, p) if has_unknowns else own_bc(ya, yb), float)


def _with_derivatives(result: Any, given: dict[str, Any]) -> dict[str, Any]:
    bind, parameters = closure_convert(_callbacks(given))
    (fun, bc), initial = bind(parameters), np.asarray(given["x"], float)
    unknowns = np.zeros(0) if result.p is None else result.p
    control = {name: stop_gradient(given[name]) for name in ("tol", "bc_tol", "max_nodes")}
    problem = bind, stop_gradient(parameters), result.x, result.y, unknowns, min(derivative_order(), 2)
    if unfollowed(_has_moving_jump, *problem[:-1], control["tol"], derivative_order()):
        raise NoDerivative(
            "Its equations jump at a place that moves, or have a kink there and a second derivative is taken. "
            "Pose the parts on either side as one system."
        )
    mesh, y, p = unfollowed(_refined, *problem, control)

    def moving(nodes: Any) -> Any:
        return with_derivative_of(nodes, np.interp(nodes, stop_gradient(initial), initial))

    x, shape, count = moving(mesh), y.shape, y.size

    def residual(z: Any) -> Any:
        y, p, h = z[:count].reshape(shape), z[count:], np.diff(x)
        f = fun(x, y, p)
        middle = fun(x[:-1] + h / 2, (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * np.diff(f), p)
        gaps = np.diff(y) - h / 6 * (f[:, :-1] + 4 * middle + f[:, 1:])
        return np.concatenate([gaps.ravel(), bc(y[:, 0], y[:, -1], p)])

    z = root_of(residual, np.concatenate([y.ravel(), p]))
    y, p, nodes = z[:count].reshape(shape), z[count:], moving(result.x)
    sol = _Spline(result.sol, (x, y, fun(x, y, p)), None, None)
    fields = {"x": nodes, "y": with_derivative_of(result.y, sol(nodes)), "sol": sol}
    fields["yp"] = with_derivative_of(result.yp, fun(nodes, fields["y"], p))
    return fields | {"p": None if result.p is None else with_derivative_of(result.p, p)}


def _has_moving_jump(bind: Function, constants: Any, x: Any, y: Any, p: Any, tolerance: float, order: int) -> bool:
    size, span = abs(y).max(axis=1) + (0 if y.any() else 1), x[-1] - x[0]
    probe = *probe_for((constants, p), 1), None, irregular(size, 5)[:, None]
    sloped = with_slopes(lambda q, p, x, y: bind(q)[0](x, y, p), lambda *_: probe, order)

    def at_one_place(q: Any, p: Any) -> Function:
        fun = bind(q)[0] if order < 2 else lambda x, y, p: sloped(q, p, x, y)
        return lambda x, y: np.ravel(fun(np.array([x]), y[:, None], p))

    functions = at_one_place(constants, p), at_one_place(*nudged((constants, p)))
    with np.errstate(all="ignore"):
        chords = ((x[k], y[:, k], x[k + 1], np.diff(y[:, k : k + 2]).T) for k in range(len(x) - 1))
        rows = np.concatenate([crossings(*functions, chord, size, span, tolerance, NOWHERE)[0] for chord in chords])
    places = rows[:, 0]
    return bool(np.any(np.minimum(places - x[0], x[-1] - places) > 1e-9 * span))


def _refined(bind: Function, constants: Any, x: Any, y: Any, p: Any, order: int, control: dict[str, Any]) -> Any:
    """The solution again, found together with its derivative along a probe. See `tinyad.ode.trajectory`."""
    callbacks = [lambda q, *args, k=k: bind(q)[k](*args) for k in range(2)]
    state, unknowns = y, p
    for seed in range(order):
        (probe,) = probe_for((constants,), seed)
        callbacks = [_with_probe(callbacks[0], probe, 1), _with_probe(callbacks[1], probe, 0)]
        state, unknowns = (np.concatenate([part, np.zeros_like(part)]) for part in (state, unknowns))
    fun, bc = (lambda a, b, p=p, f=f: f(constants, a, b, p) for f in callbacks)
    control = control | {"max_nodes": 10 * control["max_nodes"]}
    found = integrate.solve_bvp(fun, bc, x, state, unknowns if len(p) else None, **control)
    if not found.success:
        raise NoDerivative(f"The problem for its derivative was not solved. {found.message}")
    return found.x, found.y[: len(y)], found.p[: len(p)] if len(p) else p


def _with_probe(function: Function, probe: Any, fixed: int) -> Function:
    """After its first so many, each argument has its derivative after it, and so has the result."""

    def both(parameters: Any, *args: Any) -> Any:
        values, changes = zip(*(np.split(arg, 2) for arg in args[fixed:]), strict=True)
        value, change = jvp(function, (parameters, *args[:fixed], *values), (probe, *[None] * fixed, *changes))
        return np.concatenate([value, np.where(np.isfinite(change), change, 0.0)])

    return both


class _Spline:
    """SciPy's, with the derivative of the cubics through `knots`, or else an error for why it has none."""

    def __init__(self, values: Any, knots: Any, given: Any, error: Any) -> None:
        self._values, self._knots, self._given, self._error = values, knots, given, error

    def __call__(self, x: Any, nu: int = 0) -> Any:
        if not derivative_order():
            return self._values(x, nu)
        x = np.asarray(x, float)
        value = unfollowed(self._values, stop_gradient(x), nu)
        if self._knots is None:
            return barred(value, integrate.solve_bvp, [self._given, x], self._error)
        mesh, y, f = self._knots
        k = np.clip(np.searchsorted(mesh, x, "right") - 1, 0, len(mesh) - 2)
        h = mesh[k + 1] - mesh[k]
        chord = (y[:, k + 1] - y[:, k]) / h
        bend = (f[:, k] + f[:, k + 1] - 2 * chord) / h
        powers = [y[:, k], f[:, k], (chord - f[:, k]) / h - bend, bend / h]
        for _ in range(nu):
            powers = [n * term for n, term in enumerate(powers)][1:]
        total = 0 * chord
        for term in reversed(powers):
            total = total * (x - mesh[k]) + term
        return with_derivative_of(value, total)
