"""`solve_ivp` in compiled code. What is refused here is left to the recorder, which has SciPy find the value."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.analysis.continuity import may_jump_below, may_kink
from tinyad.api.custom.calls import derivative_order
from tinyad.api.custom.closures import closure_convert
from tinyad.api.transforms import stop_gradient
from tinyad.frontend.calls import call, compiled
from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder, refuse
from tinyad.frontend.values.complexes import holds_complex
from tinyad.frontend.values.containers import Instance
from tinyad.ir.core import Block
from tinyad.ir.errors import UnsupportedError
from tinyad.ode import explicit, radau
from tinyad.ode.control import EPSILON, with_room
from tinyad.ode.trajectory import Plan, find_mesh, march

_METHODS = ("RK23", "RK45", "DOP853", "Radau")
_OPTIONS = {"rtol": 1e-3, "atol": 1e-6, "max_step": np.inf, "first_step": None}
_ADVICE = "Leave it outside `jit`. A derivative is still taken through it."


class OdeResult:
    """The fields of SciPy's result, as attributes or by name."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any,
    t_eval: Any,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    **options: Any,
) -> Instance:
    method = static(method, "method")
    if not isinstance(method, str) or method not in _METHODS:
        refuse(f"solve_ivp compiles only with the methods {', '.join(_METHODS)}", _ADVICE)
    jac = options.pop("jac", None) if method == "Radau" else None
    is_given = {"dense_output": static(dense_output, "dense_output"), "events": events is not None}
    is_given |= {"a complex state": holds_complex(y0), "a constant jac": jac is not None and not _is_callable(jac)}
    for name in [*filter(is_given.get, is_given), *(name for name in options if name not in _OPTIONS)]:
        refuse(f"solve_ivp does not compile with {name}", _ADVICE)
    problem = _callbacks(fun, jac, () if args is None else args, static(vectorized, "vectorized"))
    t, y, counts = _solve(*problem, t_span, y0, t_eval, method, derivative_order(), **(_OPTIONS | options))
    fields = {"t": t, "y": y, "sol": None, "t_events": None, "y_events": None, "status": 0, "success": True}
    fields["message"] = "The solver successfully reached the end of the integration interval."
    return Instance(OdeResult, fields | dict(zip(("nfev", "njev", "nlu"), counts, strict=True)))


@compiled
def _is_callable(value: Any) -> bool:
    return callable(value)


@compiled
def _callbacks(fun: Any, jac: Any, args: Any, is_vectorized: bool) -> tuple[Any, Any]:
    def rate(t: Any, y: Any) -> Any:
        f = np.zeros(len(y))
        f[:] = np.asarray(fun(t, y[:, None], *args)).ravel() if is_vectorized else np.asarray(fun(t, y, *args))
        return f

    return rate, None if jac is None else lambda t, y: stop_gradient(np.asarray(jac(t, y, *args), float))


@compiled
def _solve(
    fun: Any,
    jac: Any,
    t_span: Any,
    y0: Any,
    t_eval: Any,
    method: Any,
    order: int,
    rtol: Any,
    atol: Any,
    max_step: Any,
    first_step: Any,
) -> tuple[Any, Any, Any]:
    start, end = t_span
    start, end, y0 = np.float64(start), np.float64(end), np.array(y0, float)
    times = None if t_eval is None else np.array(t_eval, float)
    rtol, atol, max_step = stop_gradient((np.maximum(rtol, 100 * EPSILON), np.asarray(atol), np.float64(max_step)))
    first = None if first_step is None else stop_gradient(np.float64(first_step))
    _validate(start, end, y0, times, atol, max_step, first)
    problem: tuple[Any, Any, Any, Any] = stop_gradient((start, end, y0, times))
    visited, states, counts = _value(fun, jac, *problem, method, rtol, atol, max_step, first)
    if times is None:  # the solver's own times stretch with the interval
        share = (visited - visited[0]) / (visited[-1] - visited[0])
        times = visited + (1 - share) * (start - problem[0]) + share * (end - problem[1])
    if order:
        steps, called = visited if end > start else visited[::-1].copy(), _stage_times(visited, method)
        moving = _trajectory(fun, start, y0, times, method, order, rtol, atol, max_step, steps, called)
        states = states + (moving - stop_gradient(moving))
    return times, states.T, counts


@compiled
def _stage_times(visited: Any, method: Any) -> Any:
    """Ascending."""
    shares = _shares(method)
    times = np.empty((len(visited) - 1) * len(shares))
    for k in range(len(times)):
        step = k // len(shares)
        time = visited[step] + shares[k % len(shares)] * (visited[step + 1] - visited[step])
        times[k if visited[-1] > visited[0] else len(times) - 1 - k] = time
    return times


def _shares(method: str) -> Any:
    return np.unique(radau.C if method == "Radau" else explicit.tableau(method).c)


implements(_shares)(_shares)


@compiled
def _trajectory(fun: Any, start: Any, y: Any, times: Any, *settings: Any) -> Any:
    mesh, jumps, doubts = _mesh_for(fun, *stop_gradient((start, y, times[-1])), *settings)
    if len(jumps) or len(doubts):
        raise UnsupportedError(
            "solve_ivp does not compile if its right-hand side jumps at a place that may move, "
            "or has a kink there and a second derivative is taken",
            _ADVICE,
        )
    return marched(fun, start, y, times, mesh, Plan(*settings))


def mesh_for(fun: Any, start: Any, y: Any, end: Any, plan: Plan) -> Any:
    """`find_mesh`, for a right-hand side `fun(t, y)`."""
    method, order, *control = plan
    return _mesh_for(fun, start, y, end, method, static(order, "order"), *control)


implements(mesh_for)(mesh_for)


@compiled
def _mesh_for(fun: Any, start: Any, y: Any, end: Any, *settings: Any) -> Any:
    (rate, parameters, (_, may_round)), plan = closure_convert(fun, start, y), Plan(*settings)
    jumps, kinks = _roughness(plan.order, rate, start, y, parameters)
    return find_mesh(rate, stop_gradient(parameters), (jumps, may_round, kinks), start, y, end, plan)


def _roughness(order: int, function: Any, *args: Any) -> tuple[bool, bool]:
    with builder().inside(body := Block()):
        body.results = [call(function, *args).buffer]
    return may_jump_below(body, static(order, "order")), may_kink(body)


implements(_roughness)(_roughness)


@compiled
def marched(fun: Any, start: Any, y: Any, times: Any, mesh: Any, plan: Plan) -> Any:
    """`march`, for a right-hand side `fun(t, y)`."""
    rate, parameters, _ = closure_convert(fun, start, y)
    constants = stop_gradient(parameters)
    return march(lambda t, y: rate(t, y, parameters), lambda t, y: rate(t, y, constants), start, y, times, mesh, plan)


@compiled
def _validate(start: Any, end: Any, y0: Any, times: Any, atol: Any, max_step: Any, first: Any) -> None:
    if y0.ndim != 1 or not np.isfinite(y0).all():
        raise ValueError("solve_ivp needs a y0 that is one-dimensional and finite")
    if atol.ndim > 1 or (atol.ndim and len(atol) != len(y0)) or np.any(atol < 0):
        raise ValueError("solve_ivp needs an atol that is not negative, and is one number or one for each equation")
    if max_step <= 0 or (first is not None and not 0 < first <= abs(end - start)):
        raise ValueError("solve_ivp needs a positive max_step, and a positive first_step that stays within t_span")
    if start == end or not len(y0) or (times is not None and not times.size):
        raise UnsupportedError("a compiled solve_ivp needs an interval, a state and a t_eval that are not empty")
    if times is not None:
        ahead = np.sign(end - start)
        if times.ndim != 1 or ahead * (times[0] - start) < 0 or ahead * (times[-1] - end) > 0:
            raise ValueError("solve_ivp needs a t_eval that is one-dimensional and lies within t_span")
        if np.any(ahead * np.diff(times) <= 0):
            raise ValueError("solve_ivp needs a t_eval that is sorted in the direction of t_span")


@compiled
def _value(
    fun: Any,
    jac: Any,
    start: Any,
    end: Any,
    y0: Any,
    times: Any,
    method: Any,
    rtol: Any,
    atol: Any,
    max_step: Any,
    first: Any,
) -> tuple[Any, Any, Any]:
    """The times of the steps, the states at `times` or else after the steps, and SciPy's counts of the work."""
    calls, counts = np.zeros(1, int), np.zeros(3, int)

    def rate(t: Any, y: Any) -> Any:
        calls[0] += 1
        return stop_gradient(fun(t, y))

    if method == "Radau":
        steps = radau.steps(rate, start, y0, end, rtol, atol, lambda t: max_step, first, jac, counts)
    else:
        steps = explicit.steps(rate, start, y0, end, rtol, atol, lambda t: max_step, first, explicit.tableau(method))
    visited, count, found = np.full(64, start), 1, 0
    states, y_old = np.zeros((64 if times is None else len(times), len(y0))), y0.copy()
    if times is None:
        states[0] = y0
    for t, y, interpolant in steps:
        t_old, visited = visited[count - 1], with_room(visited, count)
        if times is None:
            states = with_room(states, count)
            states[count] = y
        elif found < len(times) and (times[found] - t) * np.sign(end - start) <= 0:
            powers = interpolant()
            while found < len(times) and (times[found] - t) * np.sign(end - start) <= 0:
                for k in range(len(powers)):
                    states[found] = (states[found] + powers[-1 - k]) * ((times[found] - t_old) / (t - t_old))
                states[found] += y_old
                found += 1
        visited[count], y_old[:], count = t, y, count + 1
    if visited[count - 1] != end:
        raise UnsupportedError("solve_ivp did not reach the end of its interval, which compiled code cannot report")
    work = int(calls[0] - counts[0]), int(counts[1]), int(counts[2])
    return visited[:count], states[:count] if times is None else states, work
