"""`scipy.optimize`. SciPy finds each solution, and a rule here says what equation that solves."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize, sparse

from tinyad.api.jacobians import jacobian
from tinyad.api.transforms import jvp
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder.rules import constant, replaces, with_derivative_of
from tinyad.rules._callbacks import Function, NoDerivative, arguments, as_tuple, barred, copies, only
from tinyad.rules._extra_calls import ExtraCalls
from tinyad.rules._implicit import NOT_CONVERGED, minimum_of, root_of, vertex_of
from tinyad.rules._scipy_private import private

Given = dict[str, Any]
Limit = tuple[Function, Any, Any]
Rule = Callable[[Function, Given, Any], Any]

_TAKE_ONE_ARGUMENT = {"brentq", "brenth", "ridder", "bisect", "toms748", "root_scalar", "root", "fsolve", "leastsq"}
_TAKE_ONE_ARGUMENT |= {"minimize", "minimize_scalar", "_chandrupatla", "_chandrupatla_minimize"}
"""For these, `args` that is no tuple is one argument. The others unpack it."""


def _solves(*solvers: Function) -> Callable[[Rule], Rule]:
    """`rule(solver, arguments by name, result)` gives the result its derivative, or raises NoDerivative."""

    def register(rule: Rule) -> Rule:
        @replaces(*solvers)
        def solve(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
            result, given = constant(solver, *args, **kwargs), arguments(solver, args, kwargs)
            if given.get("args") is not None and solver.__name__ not in _TAKE_ONE_ARGUMENT:
                given["args"] = tuple(given["args"])
            try:
                with ExtraCalls(given).unseen():
                    return rule(solver, given, result)
            except UnsupportedError as error:
                if isinstance(result, tuple) and isinstance(report := result[-1], optimize.RootResults):
                    report.root = barred(report.root, solver, given, error)
                    return report.root, report
                return barred(result, solver, given, error)

        return rule

    return register


def _callback(given: Given) -> Function:
    """The solver's first argument, as a function of the unknowns alone."""
    function, args = next(iter(given.values())), as_tuple(given.get("args", ()))
    named = given.get("kwargs") or {}
    return lambda x: function(x, *args, **named)


def _first(function: Function) -> Function:
    """For a callback that returns its derivatives after its value."""
    return lambda x: function(x)[0]


def _is_true(option: Any) -> bool:
    return not callable(option) and not isinstance(option, str | optimize.HessianUpdateStrategy) and bool(option)


def _leading(solutions: list[Any], result: Any, solver: Function, given: Given) -> Any:
    """For a result that is the solution, or a tuple that starts with it."""
    if not isinstance(result, tuple):
        return solutions[0]
    rest = barred(result[len(solutions) :], solver, given, "That part of its result tells how it found the solution.")
    return (*solutions, *rest)


# Roots


@_solves(optimize.brentq, optimize.brenth, optimize.ridder, optimize.bisect, optimize.toms748, optimize.newton)
def _scalar_root(solver: Function, given: Given, result: Any) -> Any:
    if not isinstance(result, tuple):  # on arrays, newton only warns if some have not converged
        has_converged = True if given["disp"] and np.size(result) == 1 else None
        return root_of(_callback(given), result, has_converged, is_elementwise=True)
    if not isinstance(report := result[1], optimize.RootResults):
        root = root_of(_callback(given), result[0], report.all(), is_elementwise=True)
        return tuple.__new__(type(result), (root, *result[1:]))
    report.root = root_of(_callback(given), result[0], report.converged, is_elementwise=True)
    return report.root, report


@_solves(optimize.root_scalar)
def _root_scalar(solver: Function, given: Given, result: Any) -> Any:
    has_slopes = _is_true(given["fprime"]) or _is_true(given["fprime2"])
    residual = _first(_callback(given)) if has_slopes else _callback(given)
    try:
        result.root = root_of(residual, result.root, result.converged, is_elementwise=True)
    except UnsupportedError as error:
        result.root = barred(result.root, solver, given, error)
    return result


@_solves(optimize.root)
def _root(solver: Function, given: Given, result: Any) -> Any:
    residual = _first(_callback(given)) if _is_true(given["jac"]) else _callback(given)
    if np.size(result.fun) > np.size(result.x):  # which only Levenberg-Marquardt takes
        return only({"x": _fitted(residual, result.x, [], result.success, given)}, result, solver, given)
    return only({"x": root_of(residual, result.x, result.success), "fun": result.fun}, result, solver, given)


@_solves(optimize.fsolve)
def _fsolve(solver: Function, given: Given, result: Any) -> Any:
    x, has_converged = (result[0], result[2] == 1) if given["full_output"] else (result, None)
    return _leading([root_of(_callback(given), x, has_converged)], result, solver, given)


@_solves(optimize.newton_krylov, optimize.anderson, optimize.broyden1, optimize.broyden2)
@_solves(optimize.diagbroyden, optimize.linearmixing, optimize.excitingmixing)
def _quasi_newton(solver: Function, given: Given, result: Any) -> Any:
    return root_of(_callback(given), result, given["iter"] is None)


@_solves(optimize.fixed_point)
def _fixed_point(solver: Function, given: Given, result: Any) -> Any:
    function = _callback(given)
    return root_of(lambda x: np.asarray(function(x)) - x, result)


@_solves(*private("bracketing", "_chandrupatla", "_chandrupatla_minimize"))
def _elementwise(solver: Function, given: Given, result: Any) -> Any:
    """What `optimize.elementwise` runs, as do the quantiles of SciPy's newer distributions."""
    function = _callback(given | {"args": tuple(given["args"])} if np.iterable(given["args"]) else given)
    residual: Function = (lambda x: jvp(function, (x,), (np.ones_like(x),))[1]) if "x3" in given else function
    x = root_of(lambda x: residual(np.asarray(x)), result.x, bool(np.all(result.success)), is_elementwise=True)
    value = with_derivative_of(result.fun, copies(function)[0](np.asarray(x))) if "x3" in given else result.fun
    return only({"x": x, "fun": value}, result, solver, given)


# Minima


def _identity(x: Any) -> Any:
    return x


def _between(low: Any, high: Any) -> list[Limit]:
    return [(_identity, low, high)]


def _bounds(bounds: Any) -> list[Limit]:
    """From a Bounds, or from a pair for each unknown."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return [] if bounds is None else _between(bounds.lb, bounds.ub)
    lows = [-np.inf if low is None else low for low, _ in bounds]
    return _between(lows, [np.inf if high is None else high for _, high in bounds]) if lows else []


def _constraint(constraint: Any) -> Limit:
    if isinstance(constraint, dict):
        function, args = constraint["fun"], tuple(constraint.get("args", ()))
        return lambda x: function(x, *args), 0.0, 0.0 if constraint["type"].lower() == "eq" else np.inf
    if isinstance(constraint, optimize.LinearConstraint):
        matrix = constraint.A.toarray() if sparse.issparse(constraint.A) else constraint.A
        return lambda x: matrix @ x, constraint.lb, constraint.ub
    return getattr(constraint, "fun", _identity), constraint.lb, constraint.ub


def _limits(given: Given) -> list[Limit]:
    constraints = given.get("constraints") or []
    constraints = constraints if isinstance(constraints, list | tuple) else [constraints]
    return [*_bounds(given.get("bounds")), *map(_constraint, constraints)]


def _tolerance(given: Given) -> float:
    """The loosest, whatever it measures."""
    settings = given | (given.get("options") or {})
    return max((float(v) for name, v in settings.items() if name.endswith("tol") and isinstance(v, Real)), default=0.0)


def _minimum(
    objective: Function, x: Any, value: Any, limits: list[Limit], has_converged: Any, tolerance: float
) -> list[Any]:
    """The point and the value, as SciPy has them."""
    of_vector = objective if np.ndim(x) else lambda x: objective(x[0])
    found = minimum_of(of_vector, np.array(x, float, ndmin=1), limits, has_converged, tolerance)
    point = with_derivative_of(x, found.reshape(np.shape(x))[()])
    if value is None:
        return [point]
    return [point, with_derivative_of(value, np.reshape(copies(of_vector)[0](found), np.shape(value))[()])]


def _reported(objective: Function, limits: list[Limit], solver: Function, given: Given, result: Any) -> Any:
    x, fun = _minimum(objective, result.x, result.fun, limits, result.success, _tolerance(given))
    return only({"x": x, "fun": fun}, result, solver, given)


_CONSTRAINED = ("slsqp", "cobyla", "cobyqa", "trust-constr")
_BOUNDED = (*_CONSTRAINED, "nelder-mead", "powell", "l-bfgs-b", "tnc")


@_solves(optimize.minimize)
def _minimize(solver: Function, given: Given, result: Any) -> Any:
    posed, method = dict(given), given["method"]
    for name, methods in (("constraints", _CONSTRAINED), ("bounds", _BOUNDED)):
        if isinstance(method, str) and method.lower() not in methods:  # SciPy has warned that it ignores them
            del posed[name]
    objective = _first(_callback(given)) if _is_true(given["jac"]) else _callback(given)
    return _reported(objective, _limits(posed), solver, given, result)


@_solves(optimize.minimize_scalar)
def _minimize_scalar(solver: Function, given: Given, result: Any) -> Any:
    limits = [] if given["bounds"] is None else _between(*given["bounds"])
    return _reported(_callback(given), limits, solver, given, result)


@_solves(optimize.differential_evolution, optimize.dual_annealing, optimize.shgo, optimize.direct)
def _global_minimum(solver: Function, given: Given, result: Any) -> Any:
    if given.get("integrality") is not None or given.get("vectorized"):
        raise NoDerivative("It has no rule with `integrality` or `vectorized`.")
    return _reported(_callback(given), _limits(given), solver, given, result)


@_solves(optimize.basinhopping)
def _basinhopping(solver: Function, given: Given, result: Any) -> Any:
    local = {"fun": given["func"], "method": None, "jac": None, "bounds": None, "constraints": None}
    return _minimize(solver, local | (given["minimizer_kwargs"] or {}), result)


@_solves(optimize.fmin, optimize.fmin_powell, optimize.fmin_cg, optimize.fmin_bfgs, optimize.fmin_ncg)
@_solves(optimize.fminbound, optimize.brent, optimize.golden, optimize.fmin_l_bfgs_b, optimize.brute)
def _legacy_minimum(solver: Function, given: Given, result: Any) -> Any:
    objective, limits = _callback(given), _between(given["x1"], given["x2"]) if "x1" in given else _limits(given)
    if "approx_grad" in given and not given["approx_grad"] and given["fprime"] is None:
        objective = _first(objective)
    x = result[0] if isinstance(result, tuple) else result
    value = result[1] if given.get("full_output", True) else None
    is_squeezed = not np.ndim(x) and solver not in (optimize.fminbound, optimize.brent, optimize.golden)
    posed = (lambda x: objective(np.atleast_1d(x))) if is_squeezed else objective
    return _leading(_minimum(posed, x, value, limits, None, _tolerance(given)), result, solver, given)


@_solves(optimize.fmin_slsqp, optimize.fmin_cobyla, optimize.fmin_tnc)
def _without_rule(solver: Function, given: Given, result: Any) -> Any:
    raise NoDerivative("It has no rule. Use scipy.optimize.minimize.")


@_solves(optimize.linprog, optimize.milp)
def _linear_program(solver: Function, given: Given, result: Any) -> Any:
    if result.status:
        raise NoDerivative(NOT_CONVERGED)
    count, bounds = len(result.x), given["bounds"]
    if solver is optimize.milp:
        posed = given["constraints"] or []
        if hasattr(posed, "A") or (isinstance(posed, tuple) and not any(hasattr(part, "A") for part in posed)):
            posed = [posed]
        each = (part if hasattr(part, "A") else optimize.LinearConstraint(*part) for part in posed)
        rows = [(constraint.A, constraint.lb, constraint.ub) for constraint in each]
    else:
        rows = [(given["A_ub"], -np.inf, given["b_ub"]), (given["A_eq"], given["b_eq"], given["b_eq"])]
        bounds = None if bounds is None else _bounds([bounds] if np.ndim(bounds) == 1 else bounds)[0][1:]
    low, high = (0, np.inf) if bounds is None else (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    is_whole = np.broadcast_to(0 if given["integrality"] is None else given["integrality"], count) % 2 == 1
    rows.append((sparse.identity(count), np.where(is_whole, result.x, low), np.where(is_whole, result.x, high)))
    x = vertex_of([row for row in rows if row[0] is not None], result.x)
    return only({"x": x, "fun": with_derivative_of(result.fun, np.ravel(given["c"]) @ x)}, result, solver, given)


# Least squares

_LOSSES: dict[str, Function] = {
    "linear": _identity,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _cost(residuals: Function, loss: Any = "linear", f_scale: Any = 1.0) -> Function:
    rho = _first(loss) if callable(loss) else _LOSSES[loss]
    return lambda x: f_scale**2 / 2 * np.sum(rho((np.ravel(np.asarray(residuals(x))) / f_scale) ** 2))


def _fitted(residuals: Function, x: Any, limits: list[Limit], has_converged: Any, given: Given, **loss: Any) -> Any:
    return _minimum(_cost(residuals, **loss), x, None, limits, has_converged, _tolerance(given))[0]


def _box(bounds: Any) -> list[Limit]:
    """From a Bounds, or from all the lower bounds and all the upper ones."""
    return _bounds(bounds) if isinstance(bounds, optimize.Bounds) else _between(*bounds)


def _jacobian(residuals: Function, x: Any) -> Any:
    return jacobian(copies(lambda x: np.ravel(np.asarray(residuals(x))))[0])(x)


def _fit_reported(residuals: Function, solver: Function, given: Given, result: Any, **loss: Any) -> dict[str, Any]:
    x = _fitted(residuals, result.x, _box(given["bounds"]), result.success, given, **loss)
    left = np.ravel(copies(residuals)[0](x.copy()))
    cost = _cost(_identity, **loss)(left)
    return {"x": x, "fun": with_derivative_of(result.fun, left), "cost": with_derivative_of(result.cost, cost)}


@_solves(optimize.least_squares)
def _least_squares(solver: Function, given: Given, result: Any) -> Any:
    residuals = _callback(given)
    fields = _fit_reported(residuals, solver, given, result, loss=given["loss"], f_scale=given["f_scale"])
    if given["loss"] == "linear" and isinstance(result.jac, np.ndarray):
        fields["jac"] = with_derivative_of(result.jac, _jacobian(residuals, fields["x"]))
    return only(fields, result, solver, given)


@_solves(optimize.lsq_linear)
def _lsq_linear(solver: Function, given: Given, result: Any) -> Any:
    matrix, target = given["A"] if sparse.issparse(given["A"]) else np.asarray(given["A"]), np.asarray(given["b"])
    return only(_fit_reported(lambda x: matrix @ x - target, solver, given, result), result, solver, given)


@_solves(optimize.nnls)
def _nnls(solver: Function, given: Given, result: Any) -> Any:
    matrix, target = np.asarray(given["A"]), np.ravel(given["b"])
    is_used, x = result[0] > 0, np.zeros(len(result[0]))
    columns = matrix[:, is_used]
    if is_used.any():
        x[is_used] = root_of(lambda x: (columns @ x - target) @ columns, result[0][is_used])
    return with_derivative_of(result[0], x), with_derivative_of(result[1], np.linalg.norm(matrix @ x - target))


@_solves(optimize.leastsq)
def _leastsq(solver: Function, given: Given, result: Any) -> Any:
    return _leading(
        [_fitted(_callback(given), result[0], [], result[-1] in (1, 2, 3, 4), given)], result, solver, given
    )


@_solves(optimize.curve_fit)
def _curve_fit(solver: Function, given: Given, result: Any) -> Any:
    model, xdata, ydata, options = given["f"], given["xdata"], np.asarray(given["ydata"], float), given["kwargs"]
    xdata = np.asarray(xdata, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    sigma = np.asarray(1.0 if given["sigma"] is None else given["sigma"], float)
    if given["nan_policy"] == "omit":
        is_kept = ~np.isnan(ydata) & ~np.isnan(xdata).reshape(-1, len(ydata)).any(axis=0)
        xdata, ydata = xdata[..., is_kept], ydata[is_kept]
        sigma = sigma[np.ix_(*[is_kept] * sigma.ndim)] if sigma.size > 1 else sigma
    weights = np.linalg.inv(np.linalg.cholesky(sigma)) if sigma.ndim == 2 and sigma.size > 1 else 1 / np.ravel(sigma)
    count, loss = len(result[0]), {name: options[name] for name in ("loss", "f_scale") if name in options}

    def residuals(p: Any) -> Any:
        misfit = np.asarray(model(xdata, *[p[k] for k in positions])) - ydata
        return weights @ misfit if weights.ndim == 2 else weights * misfit

    positions = tuple(range(count))
    p = _fitted(residuals, result[0], _box(given["bounds"]), True, options, **loss)
    if loss.get("loss", "linear") != "linear" or not np.isfinite(result[1]).all():
        return _leading([p], result, solver, given)
    slopes = _jacobian(residuals, p)
    spread = 1.0 if given["absolute_sigma"] else np.sum(copies(residuals)[0](p) ** 2) / (len(slopes) - count)
    covariance = with_derivative_of(result[1], spread * np.linalg.inv(slopes.T @ slopes))
    return _leading([p, covariance], result, solver, given)
