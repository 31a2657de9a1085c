"""`solve_ivp` and its kin. SciPy finds the values, and each gets the derivative of the flow at its time."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import integrate

from tinyad.api.transforms import stop_gradient
from tinyad.ir.errors import UnsupportedError
from tinyad.ode.control import EPSILON
from tinyad.recorder.rules import constant, derivative_order, is_active, replaces, unfollowed, with_derivative_of
from tinyad.rules._callbacks import Function, NoDerivative, arguments, barred, noting
from tinyad.rules._extra_calls import ExtraCalls
from tinyad.rules._flow import Flow
from tinyad.rules._implicit import root_of
from tinyad.rules._scipy_private import set_state, state_of, tolerances

_FAILED = "It did not reach the end of its interval, so there is no solution to differentiate."
_TOUCHES = "The solution only touches one of its events, or that is not smooth, so its time has no derivative."
_ODEINT_TOLERANCE = 1.49012e-8
_TIGHT = 1e-7  # below this relative tolerance, a method of high order makes fewer calls
_MAX_CORRECTIONS = 6  # of the time of an event
_CALLS_PER_STEP = {"RK45": 5, "DOP853": 12}  # at distinct times. Other methods make at most 3


def _steps(times: set[float], method: str) -> tuple[Any, Any]:
    """Roughly where the solver stepped, and in order the times at which it called the right-hand side."""
    ordered = np.sort(stop_gradient(np.array(list(times))))
    return np.append(ordered[: -1 : _CALLS_PER_STEP.get(method, 3)], ordered[-1:]), ordered


def _method_for(method: str, jacobians: int) -> str:
    """The one that integrates the derivative."""
    return "Radau" if jacobians or method in ("Radau", "BDF") else "DOP853" if method in ("DOP853", "LSODA") else "RK45"


def _of_one_state(fun: Function, args: Any, is_vectorized: bool) -> Function:
    return lambda t, y: fun(t, y[:, None] if is_vectorized else y, *args)


@replaces(integrate.solve_ivp)
def _solve_ivp(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, calls = arguments(solver, args, kwargs), set[float]()
    options = given.pop("options")
    result = constant(solver, **given | {"fun": noting(given["fun"], 0, calls)}, **options)
    try:
        if not result.success:
            raise NoDerivative(_FAILED)
        with ExtraCalls(given).unseen():
            result.update(_with_derivatives(result, given, options, calls))
    except UnsupportedError as error:
        result.sol = result.sol and _DenseOutput(result.sol, None, [given, options], error)
        result.update({key: barred(result[key], solver, given, error) for key in ("y", "t_events", "y_events")})
    return result


def _with_derivatives(result: Any, given: dict[str, Any], options: dict[str, Any], calls: set[float]) -> Any:
    (start, end), order = (1.0 * time for time in given["t_span"]), derivative_order()
    method, args = getattr(given["method"], "__name__", given["method"]), () if given["args"] is None else given["args"]
    control = options.get("rtol", 1e-3), options.get("atol", 1e-6), options.get("max_step", np.inf)
    fun, (steps, called) = _of_one_state(given["fun"], tuple(args), given["vectorized"]), _steps(calls, method)
    flow = Flow(fun, start, given["y0"], _method_for(method, result.njev), *control, steps, called)
    fields: dict[str, Any] = {}

    found = [float(time) for times in result.t_events or () for time in times]
    events = [given["events"]] if callable(given["events"]) else given["events"]
    if result.status == 1:
        end = max(found, key=lambda time: abs(time - start))
        last = next(event for event, times in zip(events, result.t_events, strict=True) if end in times)
        flow.ends_between = functools.partial(_is_final, last, args, bool(end > start))
    if found or result.sol:
        inside = steps[(steps - start) * (end - steps) > 0]
        between = inside[:-1] + 0.487 * np.diff(inside)  # a jump would go unseen at one, so they are not round
        flow.remember(between[:: 2 if end > start else -2], order)
    if result.sol:
        fields["sol"] = _DenseOutput(result.sol, flow, [given, options], None)
    final: list[Any] = []  # the state at a terminal event
    if found:
        fields["t_events"], fields["y_events"] = [], []
        for event, times, states in zip(events, result.t_events, result.y_events, strict=True):
            met = [_event(event, args, flow, float(time), steps, np.min(control[0]), given) for time in times]
            fields["t_events"].append(np.array([time for time, _ in met]))
            fields["y_events"].append(with_derivative_of(states, np.array([y for _, y in met])) if met else states)
            if result.status == 1 and met and times[-1] == end:
                end, *final = met[-1]

    if len(result.t):
        times = _stretched(result.t, start, end) if given["t_eval"] is None else np.array(given["t_eval"], float)
        times, final = times[: len(result.t)], final if given["t_eval"] is None else []
        states = np.column_stack([flow(times[: len(times) - len(final)]), *final])
        fields |= {"t": with_derivative_of(result.t, times), "y": with_derivative_of(result.y, states)}
    if result.sol:
        fields["sol"].stretch(start, end)
    return fields


def _stretched(times: Any, start: Any, end: Any) -> Any:
    """The solver's own times move with the ends of the interval."""
    share = (times - times[0]) / (times[-1] - times[0]) if times[-1] != times[0] else np.linspace(0, 1, len(times))
    return with_derivative_of(times, (1 - share) * start + share * end)


def _is_final(event: Function, args: Any, is_forward: bool, before: Any, after: Any) -> bool:
    """Whether it ends the solution between two pairs of a time and a state."""
    old, new = (stop_gradient(event(*pair, *args)) for pair in (before, after))
    is_met = (after[0] > before[0]) == is_forward and old * new < 0 <= getattr(event, "direction", 0) * new
    return bool(is_met and getattr(event, "terminal", 0) == 1)


def _event(event: Function, args: Any, flow: Flow, time: float, steps: Any, rtol: Any, given: Any) -> tuple[Any, Any]:
    """Its time and its state. After a jump the value's time may be far off, so Newton's method finds the flow's own."""
    own, step, span = time, np.sort(abs(steps - time))[:4].max(), steps[-1] - steps[0]
    try:
        for k in range(_MAX_CORRECTIONS):
            solution, h = flow.around(own), 1e-6 * step + 1e-13 * abs(own)
            low, high = (np.float64(stop_gradient(event(t, solution(t), *args))) for t in (own, own + h))
            shift = low * h / (low - high) if low != high else 0.0
            # The value's steps may be far shorter than the flow's own error, which is all that two corrections leave.
            if not abs(shift) > max(rtol, 1e-6) * (step if k < 2 else span) + 1e-8 * span:
                root = root_of(lambda t, solution=solution: event(t, solution(t), *args), own)
                return with_derivative_of(time, root), solution(root)
            own = float(np.clip(own + shift, steps[0] - step, steps[-1] + step))
        raise NoDerivative(_TOUCHES)
    except UnsupportedError as error:
        root = barred(time, integrate.solve_ivp, given, _TOUCHES if isinstance(error, NoDerivative) else error)
        return root, flow.around(time)(root)


class _DenseOutput:
    """SciPy's interpolant, with the derivative of a flow, or else an error for why it has none."""

    def __init__(self, values: Any, flow: Flow | None, given: Any, error: UnsupportedError | None) -> None:
        self._values, self._flow, self._given, self._error = values, flow, None if flow else given, error
        self._extra_calls = ExtraCalls(given if flow else None)
        for name in ("ts", "t_min", "t_max", "n_segments"):
            setattr(self, name, getattr(values, name))

    def stretch(self, start: Any, end: Any) -> None:
        self.ts: Any = _stretched(self.ts, start, end)
        self.t_min, self.t_max = sorted([self.ts[0], self.ts[-1]])

    def __call__(self, t: Any) -> Any:
        if not derivative_order():
            return self._values(t)
        times = np.asarray(t, float)
        value = unfollowed(self._values, stop_gradient(times))
        if self._flow is None:
            return barred(value, integrate.solve_ivp, [self._given, times], self._error or _FAILED)
        with self._extra_calls.unseen():
            return with_derivative_of(value, self._flow(np.ravel(times)).reshape(value.shape))


@replaces(integrate.odeint)
def _odeint(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, calls = arguments(solver, args, kwargs), set[float]()
    func, extra, is_time_first = given["func"], given["args"], given["tfirst"]
    noted = noting(func, 0 if is_time_first else 1, calls)
    states, report = constant(solver, **given | {"func": noted, "full_output": True})
    try:
        if "success" not in report["message"] and "Nothing" not in report["message"]:
            raise NoDerivative(_FAILED)
        times = np.array(given["t"], float)
        rtol, atol = (_ODEINT_TOLERANCE if given[name] is None else given[name] for name in ("rtol", "atol"))
        flow = Flow(
            (lambda t, y: func(t, y, *extra)) if is_time_first else lambda t, y: func(y, t, *extra),
            times[0],
            np.array(given["y0"], float, ndmin=1),
            _method_for("LSODA", report["nje"][-1] if calls else 0),
            rtol,
            atol,
            given["hmax"] or np.inf,
            *_steps(calls or {times[0]}, "LSODA"),
        )
        with ExtraCalls(given).unseen():
            states = with_derivative_of(states, flow(times).T)
    except UnsupportedError as error:
        states = barred(states, solver, given, error)
    if not given["full_output"]:
        return states
    return states, barred(report, solver, given, "That part of its result tells how it found the solution.")


class _Overlap(NamedTuple):
    """A jump on the end of a flow counts as outside it, so the next call's flow starts a little before that end."""

    end: float
    reached: Any
    time: float
    change: Any  # from the state that it reached to the one at that time

    def start(self, t: Any, y: Any) -> tuple[Any, Any]:
        if t != self.end or y.shape != self.reached.shape:
            return t, y
        # An element that the caller has set may lie on the edge of its domain.
        earlier = np.where(y == self.reached, y + self.change, y)
        return t + (self.time - self.end), with_derivative_of(earlier, y + self.change)


_OVERLAPS: WeakKeyDictionary[Any, _Overlap] = WeakKeyDictionary()


@replaces(integrate.ode.integrate)
def _integrate(original: Function, solver: Any, t: Any, step: bool = False, relax: bool = False) -> Any:
    fun, args, start, y0, calls = (
        solver.f,
        solver.f_params,
        solver.t,
        state_of(solver).copy(),
        {float(solver.t), float(t)},
    )
    noted = noting(fun, 0, calls)
    solver.f, solver.f_params = lambda t, y: noted(t, y, *args), ()  # Fortran counts its callback's parameters
    try:
        y = constant(original, solver, t, step, relax)
    finally:
        solver.f, solver.f_params = fun, args
    try:
        if not solver.successful():
            raise NoDerivative(_FAILED)
        solver.t, steps = with_derivative_of(solver.t, t if solver.t == t else 0.0), _steps(calls, "RK45")
        rtol, atol = tolerances(solver)
        method = "DOP853" if np.max(rtol) < _TIGHT else "RK45"
        # A time that moves may be the jump's own, and then there is a second derivative.
        overlap = None if derivative_order() > 1 and is_active(start) else _OVERLAPS.get(solver)
        first, y_first = overlap.start(start, y0) if overlap else (start, y0)
        flow = Flow(_of_one_state(fun, args, False), first, y_first, method, rtol, atol, np.inf, *steps)
        end, length, reached = stop_gradient((solver.t, solver.t - first, y))
        time = end - np.copysign(min(1e-11 * abs(length) + 1e3 * EPSILON * abs(end), abs(length)), length)
        with ExtraCalls([fun, args]).unseen():
            if overlap and start == overlap.end and is_active(start):
                flow.hold_start()
            earlier, last = flow(np.array([solver.t + (time - end), solver.t], float)).T
            change, y = earlier - last, with_derivative_of(y, last)
            if flow.jumps_between(time, stop_gradient(earlier), reached + stop_gradient(change)):
                change = earlier - y  # or else the value's error would have the jump crossed twice, or never
        _OVERLAPS[solver] = _Overlap(end, reached.copy(), time, change)
    except UnsupportedError as error:
        y = barred(y, type(solver), [fun, args, start, y0, t], error)
    set_state(solver, y)
    return y


@replaces(integrate.OdeSolver.step)
def _step(step: Function, solver: Any) -> Any:
    """Its steps suit the value only, so following them would give a derivative of unknown accuracy."""
    message = constant(step, solver)
    solver.y = barred(solver.y, type(solver), [solver], "A solver that is stepped by hand has no rule. Use solve_ivp.")
    return message
