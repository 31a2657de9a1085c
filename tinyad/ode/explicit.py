"""Explicit Runge-Kutta methods, with SciPy's tableaus and its control of the step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from tinyad.frontend.calls import also_compiled
from tinyad.frontend.registry import implements
from tinyad.ode.control import (
    MAX_FACTOR,
    MIN_FACTOR,
    SAFETY,
    allowed_defect,
    first_step,
    interpolated,
    rms,
    shortest_step,
    step_end,
)

_CHECKED_AT = 0.4  # at this share of a step, its defect shows a jump wherever in the step that is


class Tableau(NamedTuple):
    """Row `stages` of `a` makes the result, whose slope is one more stage. Any after that serve only to interpolate."""

    a: Any
    c: Any
    stages: int
    error_order: int
    errors: Any  # a row of weights for each estimate
    interpolant: Any  # a row of weights for each power of the fraction of the step, from the first


def tableau(method: str) -> Tableau:
    """From the attributes of SciPy's own class."""
    solver = getattr(integrate, method)
    stages, extra = solver.n_stages, getattr(solver, "C_EXTRA", [])
    a = np.zeros((stages + 1 + len(extra),) * 2)
    a[:stages, : solver.A.shape[1]], a[stages, :stages] = solver.A, solver.B
    if len(extra):
        a[stages + 1 :], errors = solver.A_EXTRA, [solver.E5, solver.E3]
        interpolant = _in_powers(a[stages], solver.D, stages)
    else:
        errors, interpolant = [solver.E], solver.P.T.copy()
    c = np.concatenate([solver.C, [1], extra])
    return Tableau(a, c, stages, solver.error_estimator_order, np.array(errors), interpolant)


implements(tableau)(tableau)


def _in_powers(result: Any, higher: Any, stages: int) -> Any:
    """DOP853 gives its interpolant as `x (F0 + (1 - x) (F1 + x (F2 + ...)))`."""
    first, last = np.eye(len(result))[[0, stages]]
    powers = np.zeros((8, len(result)))
    for k, weights in reversed(list(enumerate([result, first - result, 2 * result - first - last, *higher]))):
        powers[0] += weights
        powers = powers - np.roll(powers, 1, axis=0) if k % 2 else np.roll(powers, 1, axis=0)
    return powers[1:]


@also_compiled
def _combined(weights: Any, slopes: Any, count: Any) -> Any:
    return weights[:count] @ slopes[:count]


@also_compiled
def _fill(slopes: Any, fun: Any, t: Any, y: Any, h: Any, method: Tableau, start: int, stop: int) -> None:
    for stage in range(start, stop):
        slopes[stage] = fun(t + method.c[stage] * h, y + h * _combined(method.a[stage], slopes, stage))


@also_compiled
def step(fun: Any, t: Any, y: Any, h: Any, method: Tableau) -> Any:
    slopes = np.zeros((method.stages, len(y)))
    _fill(slopes, fun, t, y, h, method, 0, method.stages)
    return y + h * _combined(method.a[method.stages], slopes, method.stages)


@also_compiled
def _error(slopes: Any, h: Any, scale: Any, method: Tableau) -> Any:
    fine = rms(_combined(method.errors[0], slopes, method.stages + 1) / scale)
    if len(method.errors) == 1 or fine == 0:
        return abs(h) * fine
    coarse = rms(_combined(method.errors[-1], slopes, method.stages + 1) / scale)
    return abs(h) * fine**2 / np.sqrt(fine**2 + 0.01 * coarse**2)


@also_compiled
def steps(
    fun: Any,
    t: Any,
    y: Any,
    end: Any,
    rtol: Any,
    atol: Any,
    longest: Any,
    first: Any,
    method: Tableau,
    is_wary: bool = False,
) -> Iterator[tuple[Any, Any, Any]]:
    """Yields the time and the state after each step, and a function for its interpolant. Stops early if it fails.

    The interpolant is for `interpolated`. Without a `first` step, or with 0, it guesses one.
    Over a jump, the usual estimate of the error can be 170 times too low. So if it `is_wary`, the interpolant must also
    satisfy the equation.
    """
    slopes, last = np.zeros((len(method.c), len(y))), method.stages
    slopes[0] = fun(t, y)
    if t == end:
        return
    length = (
        first_step(fun, t, y, slopes[0], end, rtol, atol, method.error_order) if first is None or not first else first
    )
    was_rejected = False
    while t != end:
        if not was_rejected:
            length = longest(t) if length > longest(t) else np.maximum(length, shortest_step(t, end))
        if not length >= shortest_step(t, end):
            return
        t_new = step_end(t, length, end)
        h = t_new - t
        _fill(slopes, fun, t, y, h, method, 1, last + 1)
        y_new = y + h * _combined(method.a[last], slopes, last)
        scale = atol + np.maximum(abs(y), abs(y_new)) * rtol
        error = _error(slopes, h, scale, method)

        def interpolant(t: Any = t, y: Any = y, h: Any = h) -> Any:
            _fill(slopes, fun, t, y, h, method, last + 1, len(method.c))
            return h * (method.interpolant @ slopes)

        if is_wary and error < 1 and abs(h) > 1e3 * shortest_step(t, end):
            change, slope = interpolated(interpolant(), _CHECKED_AT)
            defect = slope - h * fun(t + _CHECKED_AT * h, y + change)
            error = np.fmax(error, rms(defect / allowed_defect(abs(h * slopes[: last + 1]).max(axis=0), y, scale)))
        factor = SAFETY * error ** (-1 / (method.error_order + 1))
        if error < 1:
            yield t_new, y_new, interpolant
            t, y, slopes[0] = t_new, y_new, slopes[last]
            length, was_rejected = abs(h) * np.minimum(factor, 1.0 if was_rejected else MAX_FACTOR), False
        else:
            length, was_rejected = abs(h) * np.fmax(factor, MIN_FACTOR), True
