"""The term that a moving jump adds to a derivative: its height times its speed, both found by bisection.

A kink that moves is such a jump of the first derivative, so it adds a term to the second.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyad.api.jacobians import jacobian
from tinyad.api.transforms import jvp, stop_gradient
from tinyad.ode.control import EPSILON
from tinyad.ode.jumps import FINE, LOUD, NOWHERE, NUDGE, irregular, least_jump, moving_jumps, nudged, probe_for, typical
from tinyad.recorder.rules import closure_convert, derivative_order, unfollowed
from tinyad.rules._callbacks import Function, NoDerivative
from tinyad.rules._stairs import few, is_smoothed, refuse_stairs

_SPLIT = "Split the problem there: with `points` for an integral, and with `t_span` or a terminal event for an ODE."
_WINDOW = 1e-5  # of the whole interval. The jump is moved about within it
_UNLIKE = 0.618
_CLOSE = 1e-11  # of that too. So far from a jump, the function is surely on one side
_TOGETHER = 100  # jumps that lie within so many times that are one


def distinct(rows: Any, spans: Any) -> Iterator[Any]:
    """Those rows of `moving_jumps` that do not go with the one before."""
    last = np.inf
    for row, span in zip(rows, np.broadcast_to(spans, len(rows)), strict=True):
        if abs(row[0] - last) > _TOGETHER * _close(row[0], span):
            last = row[0]
            yield row


def _close(t: float, span: float) -> float:
    return _CLOSE * abs(span) + 64 * EPSILON * abs(t)


def with_slopes(function: Function, direction: Function, order: int) -> Function:
    """It jumps where `function(*args)` does, or one of its derivatives below that order, along `direction(*args)`."""
    if order < 2:
        return function

    def total(*args: Any) -> Any:
        value, change = jvp(function, args, direction(*args))
        return value + np.where(np.isfinite(change), change, 0.0)

    return with_slopes(total, direction, order - 1)


def jump_term(function_for: Function, variables: Any, scales: Any, t: float, span: float, rtol: float) -> Any:
    """Zero, with the derivative that a jump or a kink at `t` gives the integral of `function_for(variables)`.

    That is a function of time, and `function_for` is constant. `scales` has a large change of each variable, and `span`
    the interval's signed length.
    """
    point = stop_gradient(variables)
    with np.errstate(all="ignore"):
        moving, slopes, is_noise = unfollowed(_slopes, function_for, point, scales, t, span, rtol)
        if derivative_order() < 2:
            return slopes @ (variables[moving] - point[moving]) if len(moving) else 0.0
        if len(moving) and not is_noise:
            raise NoDerivative(f"Its function jumps at a place that moves, which has a first derivative only. {_SPLIT}")
        if derivative_order() > 2:
            raise NoDerivative(f"Its function has a kink that may move, which has two derivatives only. {_SPLIT}")
        bends, speeds = unfollowed(_kink, function_for, point, scales, t, span)
    moving = np.flatnonzero(speeds.any(axis=0))
    return bends / 2 * (speeds[:, moving] @ (variables[moving] - point[moving])) ** 2 if len(moving) else 0.0


def _kink(function_for: Function, point: Any, scales: Any, t: float, span: float) -> tuple[Any, Any]:
    """For each element, how much its slope in time changes at `t`, and how fast each variable moves that place.

    The two sides stay equal there, so the speeds follow from their gradients. A nudge shows whether that is so.
    """
    gradients, units = jacobian(lambda v: function_for(v[1:])(v[0])), np.append(abs(span), scales)

    def across(variables: Any, time: float, reach: float) -> tuple[Any, Any]:
        """The jump of the gradients, less their smooth change, and their size."""
        a, b, c, d = (units * gradients(np.append(time + k * reach, variables)) for k in (-3, -1, 1, 3))
        size = abs(b) + abs(c)
        return (3 * (c - b) - (d - a)) / 2, size + 1e-3 * size.max(axis=1, keepdims=True)

    narrow, usual = np.copysign([_close(t, span / 1000), _TOGETHER * _close(t, span)], span)
    for reach in (usual, 1000 * usual):  # a large state is rounded coarsely
        heights, size = across(point, t, reach)
        if len(rows := np.flatnonzero(~np.all(abs(heights) <= FINE * size, axis=1))):
            break

    @functools.cache
    def is_kept(nudge: float, shift: float, reach: float) -> Any:
        moved = across(point + nudge * irregular(scales, 0), t + shift, reach)[0]
        return abs(moved - heights).max(axis=1) < 1e-2 * abs(heights).max(axis=1)

    bends, speeds = heights[:, 0] / abs(span), np.zeros((len(heights), len(point)))
    for k in rows:
        own = -heights[k, 1:] / scales / bends[k]
        speed = float(f"{own @ irregular(scales, 0):.4g}")  # rounded, so that the elements share the check of one kink
        nudge = min(100 * abs(reach) / (abs(speed) or 1e-300), 1e-4)
        if np.isfinite(speed) and is_kept(nudge, nudge * speed, reach)[k]:
            speeds[k] = own
        elif not np.all(abs(heights[k]) <= LOUD * size[k]) and not is_kept(NUDGE, 0.0, narrow)[k]:  # noise, or fixed
            raise NoDerivative(f"The slope of its function jumps at a place that moves, at no simple kink. {_SPLIT}")
    return np.where(speeds.any(axis=1), bends, 0.0), speeds


def integrand_jumps(
    integrand: Function, size: int, points: list[float], rtol: float, called: Any
) -> Iterator[tuple[float, Any]]:
    """The place and the `jump_term` of each that moves, between the first point and the last."""
    bind, parameters = closure_convert(integrand)
    constants = stop_gradient(parameters)

    def function_for(p: Any) -> Function:
        return functools.partial(_or_nan, bind(p), size)

    probe = probe_for((constants,), 1)[0], None
    sloped = with_slopes(lambda p, x: bind(p)(x), lambda p, x: probe, order := derivative_order())

    def searched_for(p: Any) -> Function:
        return function_for(p) if order < 2 else functools.partial(_or_nan, functools.partial(sloped, p), size)

    middles = few(np.add(points[1:], points[:-1]) / 2).tolist()
    unfollowed(refuse_stairs, lambda p: np.ravel(list(map(function_for(p), middles))), constants)
    for x, span in unfollowed(_places, searched_for, constants, points, rtol, called):
        yield x, jump_term(function_for, parameters, typical(constants), x, span, rtol)


def first_kink(function: Function, size: int, start: float, end: float, rtol: float, order: int) -> float:
    """Where `function` of one number, `with_slopes`, first jumps after `start`, or else inf."""
    sloped = functools.partial(_or_nan, with_slopes(function, lambda x: (abs(end - start),), order), size)
    with np.errstate(all="ignore"):
        for a, b in itertools.pairwise(start + (end - start) * np.array([0, 1e-3, 1e-2, 1e-1, 1])):
            if len(rows := moving_jumps(sloped, lambda x: np.zeros(size), a, b, np.zeros(size), rtol, NOWHERE)[0]):
                return float(rows[0, 0])
    return np.inf


def _or_nan(function: Function, size: int, x: float) -> Any:
    """The search may hit a singularity, or leave the domain, where the solver never went."""
    try:
        return function(float(x))
    except (ValueError, ArithmeticError):
        return np.full(size, np.nan)


def _places(
    function_for: Function, constants: Any, points: list[float], rtol: float, called: Any
) -> list[tuple[float, float]]:
    function, moved, found = function_for(constants), function_for(*nudged((constants,))), []
    with np.errstate(all="ignore"):
        usual = np.nan_to_num(np.median([abs(function(x)) for x in points], axis=0), posinf=0)
        for a, b in itertools.pairwise(points):
            span = np.copysign(max(abs(b - a), 1e-2 * abs(a)), b - a)
            rows, _ = moving_jumps(function, moved, a, b, usual, rtol, called)
            found += [(row[0], span) for row in distinct(rows, span)]
    return found


def _slopes(
    function_for: Function, point: Any, scales: Any, t: float, span: float, rtol: float
) -> tuple[Any, Any, bool]:
    """The positions of the variables that move it, a column for each, and whether it may be an inner solver's noise."""
    count = len(function_for(point)(t))

    def guarded(variables: Any) -> Function:
        return functools.partial(_or_nan, function_for(variables), count)

    function, close = guarded(point), _close(t, span)
    size = np.nanmax([abs(function(t + offset)) for offset in (-close, close, -_WINDOW * span, _WINDOW * span)], axis=0)
    jump = _Jump(guarded, point, scales, t, span, size, rtol)
    before, after = jump.times.min(initial=t) - close, jump.times.max(initial=t) + close
    height = function(after) - function(before)
    is_noise = bool(np.all(abs(height) <= np.clip(32 * rtol, FINE, LOUD) * size))
    try:
        moving = list(jump.movers(np.arange(len(point))))
        direction = scales * np.isin(np.arange(len(point)), moving[:1])
        if moving and is_smoothed(lambda variables: function_for(variables)(after), point, direction, height):
            return np.zeros(0, int), None, True
        return np.array(moving, int), np.array([jump.slope(k) for k in moving]).T, is_noise
    except NoDerivative:
        if not is_noise:
            raise
    return np.zeros(0, int), None, True


class _Jump:
    """One or more at the same time. Their *moment* is the sum of their heights, each times its distance from there."""

    def __init__(
        self, function_for: Function, point: Any, scales: Any, t: float, span: float, size: Any, rtol: float
    ) -> None:
        self._function_for, self._point, self._t, self._size = function_for, point, t, size
        coarseness = np.clip(1e-3 * abs(t / span), 1, 1000)  # of a time that is late, and so rounded more
        self._window, self._nudges = coarseness * _WINDOW * span, coarseness * NUDGE * scales
        self._rtol, self._least, reach = rtol, least_jump(rtol) * size, _TOGETHER * _close(t, span)
        self.times, self._heights = self._found(point)
        nearest = min(self.times[:, 0], key=lambda time: abs(time - t), default=t)
        self._t = nearest if abs(nearest - t) < 100 * reach else t  # the rounding of a state may have shifted it
        while abs(self.times - self._t).max(initial=0) > reach and abs(self._window) > reach:
            self._window = np.copysign(max(abs(self._window) / 10, reach), span)
            self.times, self._heights = self._found(point)

    def _found(self, variables: Any) -> tuple[Any, Any]:
        function, nothing = self._function_for(variables), np.zeros(len(self._size))
        window = self._t - self._window, self._t + self._window
        times = moving_jumps(function, lambda t: nothing, *window, self._size, self._rtol, NOWHERE)[0][:, :2]
        return times, np.reshape([function(b) - function(a) for a, b in times], (len(times), len(nothing)))

    def movers(self, group: Any) -> Iterator[int]:
        """Most variables move nothing, so they are tried in groups."""
        variables = self._point.copy()
        variables[group] += irregular(self._nudges[group], 0)
        function = self._function_for(variables)
        heights = np.array([function(b) - function(a) for a, b in self.times])
        if len(heights) and np.any(abs(heights - self._heights) > 1e-3 * abs(self._heights) + self._least):
            for part in np.array_split(group, 2) if len(group) > 1 else ():
                yield from self.movers(part)
            yield from group if len(group) == 1 else ()

    def slope(self, k: int) -> Any:
        """By a difference to either side, with a step that keeps the jump in the window and its motion linear.

        The two are of unlike length, so that they disagree where the motion is lost in rounding.
        """
        middle, height = (self.times.mean(axis=1) - self._t) @ self._heights, self._heights.sum(axis=0)
        rounding, has_moved = 64 * EPSILON * (abs(self._t) + abs(self._window)) * self._size, False
        for step in self._nudges[k] * 30.0 ** np.array([0, 1, -1, -2, -3, -4]):
            slopes = []
            for shift in (step, -_UNLIKE * step):
                times, heights = self._found(self._point + shift * np.eye(1, len(self._point), k)[0])
                if len(times) and np.all(abs(heights.sum(axis=0) - height) <= 1e-3 * abs(height) + 10 * self._least):
                    slopes.append((middle - (times.mean(axis=1) - self._t) @ heights) / shift)
            if len(slopes) == 2:
                slope, blur = (_UNLIKE * slopes[0] + slopes[1]) / (1 + _UNLIKE), rounding / step
                is_lost = has_moved and np.all(abs(slope) <= blur)
                if not is_lost and np.all(abs(slopes[0] - slopes[1]) <= 2e-3 * abs(slope) + blur):
                    return slope
                has_moved = True
        raise NoDerivative(f"Its function jumps at a place that does not move smoothly. {_SPLIT}")
