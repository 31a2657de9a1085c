"""The solution of an ODE at any time, with its derivative. It is compiled if the right-hand side compiles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinyad import options
from tinyad.api.transforms import jit, jvp, stop_gradient
from tinyad.ir.errors import UnsupportedError
from tinyad.ode import staged
from tinyad.ode.collocation import solved_stages
from tinyad.ode.control import EPSILON
from tinyad.ode.jumps import LOUD, NotIntegrable, typical
from tinyad.ode.trajectory import Plan, find_mesh, march
from tinyad.recorder.rules import (
    closure_convert,
    derivative_order,
    follow_into,
    replaces,
    unfollowed,
    with_derivative_of,
)
from tinyad.rules._callbacks import Function, NoDerivative, packed, unpacked
from tinyad.rules._jumps import distinct, jump_term
from tinyad.rules._stairs import few, refuse_stairs

_SPARE_RECORDED_STEPS = 100  # they are slow, so Radau is tried sooner
_STICKS = (
    "Its solution sticks to a jump of the right-hand side, as with dry friction. "
    "Stop there with a terminal event, and go on with the equations that hold while it sticks."
)
_LONG = 17  # compiled code is specialised to shorter arrays
replaces(solved_stages)(follow_into)  # its arguments are constant, so it then runs unfollowed


def _padded(values: Any) -> Any:
    return values[np.minimum(np.arange(max(len(values), _LONG)), len(values) - 1)]


class Flow:
    """`visited` has the times of the steps that found the value, and `called` those of all their calls."""

    def __init__(
        self,
        fun: Function,
        start: Any,
        y0: Any,
        method: str,
        rtol: Any,
        atol: Any,
        max_step: Any,
        visited: Any,
        called: Any,
    ) -> None:
        is_complex, y0 = np.iscomplexobj(y0), np.array(y0, complex if np.iscomplexobj(y0) else float)

        def rate(t: Any, y: Any) -> Any:
            state = unpacked(y.copy(), is_complex)
            f = np.zeros_like(state)
            f[:] = np.asarray(fun(t, state)).ravel()
            return packed(f, is_complex)

        self._bind, self._parameters = closure_convert(rate)
        self._rate, self._constant = self._bind(self._parameters), self._bind.constant
        self._is_complex, self._method, self._compiles = is_complex, method, not options.active.record
        self._times, self._states = np.array([start], float), packed(y0, is_complex)[:, None]
        tolerances = np.maximum(stop_gradient(rtol), 100 * EPSILON), stop_gradient(atol)
        rtol, atol = (np.tile(np.zeros(len(y0)) + tolerance, 1 + is_complex) for tolerance in tolerances)
        self.ends_between: Function = lambda before, after: False  # two pairs of a time and a state
        self._end: Any = None  # the pair just before that, once it is found
        self._control = rtol, atol, float(stop_gradient(max_step)), _padded(np.sort(visited)), _padded(called)

    def remember(self, times: Any, order: int) -> None:
        """Later calls start from the nearest of these."""
        if not len(times):
            return
        states = self._from(0, times, order)
        kept = ~self._is_past_end(times)
        self._times = np.concatenate([self._times, times[kept]])
        self._states = np.hstack([self._states, states[:, kept]])

    def __call__(self, times: Any) -> Any:
        """A column for each time."""
        return unpacked(self._at(times), self._is_complex)

    def around(self, time: float) -> Function:
        """The Taylor polynomial of the solution as it comes up to a constant time, where it may meet a jump."""
        before = time + 1e-9 * (stop_gradient(self._times[0]) - time)
        y, derivative, terms = self._at(np.array([before]))[:, 0], self._rate, []
        if self._is_past_end(before):
            (before, y), time = self._end, self._end[0]
        for order in range(1, derivative_order() + 1):
            terms.append(derivative(before, y) / math.factorial(order))
            derivative = _along(self._rate, derivative)
        is_complex, coefficients = self._is_complex, np.array([y, *terms])

        def polynomial(t: Any) -> Any:
            total = np.zeros(coefficients.shape[1])
            for coefficient in coefficients[::-1]:
                total = total * (t - time) + coefficient
            return unpacked(total, is_complex)

        return polynomial

    def hold_start(self) -> None:
        """Puts the motion of the start into its state, to first order. The first step may then cross a fixed jump."""
        t, y = stop_gradient((self._times[0], self._states[:, 0]))
        self._states = self._states - (self._times[0] - t) * unfollowed(self._constant, t, y)[:, None]
        self._times = np.array([t])

    def jumps_between(self, t: float, y: Any, other: Any) -> bool:
        """Whether the right-hand side does, between two constant states that are close together."""
        states = (packed(state, self._is_complex) for state in (y, (y + other) / 2, other))
        a, middle, b = [unfollowed(self._constant, t, state) for state in states]
        return bool(np.any(abs(a - 2 * middle + b) > abs(b - a) / 2 + LOUD * abs(middle)))

    def _is_past_end(self, times: Any) -> Any:
        start, end = stop_gradient(self._times[0]), self._end[0] if self._end else np.nan
        return (stop_gradient(times) - end) * (end - start) > 0

    def _at(self, times: Any) -> Any:
        states, start = np.zeros((len(self._states), len(times))), self._times[0]
        for direction in (1.0, -1.0):
            chosen = np.flatnonzero((times >= start) == (direction > 0))
            if len(chosen):
                chosen = chosen[np.argsort(direction * times[chosen])]
                ahead = direction * (self._times - start)
                nearest = np.argmax(np.where(ahead < direction * (times[chosen[0]] - start), ahead, 0.0))
                states[:, chosen] = self._from(nearest, times[chosen], derivative_order())
        return states

    def _from(self, known: Any, times: Any, order: int) -> Any:
        problem = self._times[known], self._states[:, known].copy(), times
        if self._method != "Radau":
            try:
                return self._solve(*problem, Plan(self._method, order, *self._control))
            except NotIntegrable:  # a problem at rest may be stiff without the value's solver noticing
                self._method = "Radau"
        return self._solve(*problem, Plan("Radau", order, *self._control))

    def _solve(self, start: Any, y: Any, times: Any, plan: Plan) -> Any:
        """It marches from each jump that moves to the next."""
        first, last = stop_gradient((np.float64(start), times[-1]))
        y = y + unfollowed(_head_start, self._constant, first, stop_gradient(y), last)
        mesh, jumps, doubts = self._mesh(first, stop_gradient(y), last, plan)
        direction, wanted = np.sign(last - first), stop_gradient(times)
        pieces: list[Any] = []
        initial, is_stuck = np.append(first, stop_gradient(y)), len(mesh) and mesh[-1] != last
        for row in distinct(jumps, jumps[:, 4]):
            (before, after, stop, resume, scale), (state, slope) = row[:5], np.split(row[5:], 2)
            is_before, stop = direction * (times - after) <= 0, stop if direction * (stop - start) > 0 else start
            *states, y = self._march(start, y, np.append(times[is_before], stop), mesh, plan)
            start, times, pieces = resume, times[~is_before], pieces + states
            near, far = ((t, state + (t - before) * slope) for t in (2 * row[2] - resume, resume))
            if self.ends_between(*((t, unpacked(x, self._is_complex)) for t, x in (near, far))):
                self._end = t, y = near[0], with_derivative_of(near[1], y)
                pieces += list(y + np.outer(times - t, self._rate(t, y)))  # the value may take a little longer
                break
            y = y + self._jump_term(y, before, state, slope, direction * scale, plan.rtol.min())
            y, mesh = with_derivative_of(far[1], y), mesh[direction * (mesh - resume) > 0]
        else:
            if is_stuck:
                raise NoDerivative(_STICKS)
            pieces += [self._march(start, y, times, mesh, plan)]
        states = np.vstack(pieces)
        if len(doubts) or not self._compiles:  # only compiled code tells whether it rounds
            rows = np.vstack([initial, doubts, np.column_stack([wanted, stop_gradient(states)])])
            unfollowed(_refuse_stairs, self._bind, stop_gradient(self._parameters), rows)
        return states.T

    def _jump_term(self, y: Any, t: float, state: Any, incoming: Any, span: float, rtol: float) -> Any:
        """The solution comes up to the jump in a straight line, and `y` has the derivative of its `state` there."""
        bind, n, point = self._bind, len(y), np.concatenate([state, stop_gradient(self._parameters)])

        def function_for(variables: Any) -> Function:
            rate = bind(variables[n:])
            return lambda at: rate(at, variables[:n] + (at - t) * incoming)

        variables, scales = np.concatenate([y, self._parameters]), typical(point)
        scales[:n] += abs(incoming * span)
        return jump_term(function_for, with_derivative_of(point, variables), scales, t, span, rtol)

    def _compiled(self, function: Function, *args: Any) -> Any:
        """Or None, if the right-hand side does not compile."""
        try:
            return jit(function)(*args) if self._compiles else None
        except NotIntegrable:
            raise
        except UnsupportedError:
            self._compiles = False
            return None

    def _march(self, start: Any, y: Any, times: Any, mesh: Any, plan: Plan) -> Any:
        problem = np.float64(start), y, _padded(times), _padded(np.append(mesh, stop_gradient(times[-1]))), plan
        states = self._compiled(lambda *problem: staged.marched(*problem), self._rate, *problem)
        if states is None:
            return march(self._rate, self._constant, start, y, times, mesh, plan)
        return states[: len(times)]

    def _mesh(self, start: Any, y: Any, end: Any, plan: Plan) -> Any:
        if found := self._compiled(lambda *problem: staged.mesh_for(*problem), self._constant, start, y, end, plan):
            return found
        bind, constants = self._bind, (stop_gradient(self._parameters),)

        def rate(t: Any, y: Any, given: Any) -> Any:
            return (bind.constant if given is constants and not derivative_order() else bind(given[0]))(t, y)

        plan = plan if plan.method == "Radau" else plan._replace(spare_steps=_SPARE_RECORDED_STEPS)
        with np.errstate(all="ignore"):
            return unfollowed(find_mesh, rate, constants, (True, False, True), start, y, end, plan)


def _refuse_stairs(bind: Function, parameters: Any, rows: Any) -> None:
    """Each row has a time and a state."""
    rows = few(rows)
    times, size = rows[:, 0].tolist(), len(parameters)

    def rates(variables: Any) -> Any:
        rate, states = bind(variables[:size]), variables[size:].reshape(len(times), -1)
        return np.concatenate([rate(t, y) for t, y in zip(times, states, strict=True)])

    refuse_stairs(rates, np.append(parameters, rows[:, 1:]))


def _along(rate: Function, function: Function) -> Function:
    """The derivative of `function(t, y)` along the solution."""
    return lambda t, y: jvp(function, (t, y), (1.0, rate(t, y)))[1]


def _head_start(rate: Function, t: float, y: Any, end: float) -> Any:
    """A rounding error's worth of the solution, so that one which starts on a jump is seen on its far side only."""
    f = np.nan_to_num(rate(t, y), posinf=0, neginf=0)
    h = np.sign(end - t) * min(1e-13 * abs(end - t), 1e-13 * float(abs(y).max()) / (float(abs(f).max()) or 1))
    setting_off = np.sign(np.nan_to_num(h * rate(t + h, y + h * f)))
    return np.where(f == 0, 4 * EPSILON * abs(y) * setting_off, h * f)
