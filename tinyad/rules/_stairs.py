"""Tells two kinds of staircase apart, by comparing a function with its derivative.

The stairs of `np.round(x, 9)` add up to a slope, which an integral has and the derivative of its integrand lacks. Those
of a cast to float32 are noise: the derivative has their slope already.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.api.transforms import jvp
from tinyad.ode.control import EPSILON
from tinyad.ode.jumps import LOUD, irregular
from tinyad.rules._callbacks import Function, NoDerivative

_REACHES = (1e-5, 1e-3, 3e-2)  # relative changes of the variables. One must span many stairs, and little of a curve
_FEW = 4


def few(rows: Any) -> Any:
    """Spread evenly from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _FEW)).astype(int)]


def _along(function: Function, point: Any, direction: Any) -> tuple[Function, Any, Any]:
    """What `function` gains on its tangent at a distance, and its values and its slope at the `point`."""
    values, slope = jvp(function, (point,), (direction,))

    def gain(distance: float) -> Any:
        try:
            return function(point + distance * direction) - values - distance * slope
        except Exception:  # the solver never gave it these variables
            return values * np.nan

    return gain, values, slope


def is_smoothed(function: Function, point: Any, direction: Any, height: Any) -> bool:
    """Whether a jump next to the `point` is one tooth of a saw that lies on the function's tangent."""
    j, (gain, _, slope) = np.argmax(abs(height)), _along(function, point, direction)
    step = min(-1e-10, 1e-10, key=lambda step: abs(gain(step)[j]))  # away from the jump
    if not abs(gain(step)[j]) > 1e-3 * max(abs(step * slope[j]), abs(step * height[j]) * 1e4):
        return False
    tooth = step * abs(height[j] / gain(step)[j])
    return bool(abs(gain(tooth / 2)[j]) > abs(height[j]) / 8 and abs(gain(16.5 * tooth)[j]) < 4 * abs(height[j]))


def refuse_stairs(function: Function, point: Any) -> None:
    """`function` takes a vector like `point`, and gives a vector."""
    with np.errstate(all="ignore"):
        gain, values, slope = _along(function, point, irregular(np.where(point == 0, 1.0, abs(point)), 0))
        if any(_climbs(gain, abs(values) + abs(slope), reach) for reach in _REACHES):
            raise NoDerivative("Its function changes by more jumps than can be followed, as if it were rounded.")


def _climbs(gain: Function, size: Any, reach: float) -> bool:
    """Whether an element gains steadily over the `reach`, and does so by low jumps."""
    step, gains = reach / 8, [0 * size]
    for k in range(1, 9):
        gains.append(gain(k * step))
        rates = gains[-1] / (k * step)
        is_steady = np.ptp(np.diff(gains, axis=0), axis=0) + 16 * EPSILON * size < abs(rates) * step / 2
        if not is_steady.any():
            return False
    j = np.argmax(np.where(is_steady, abs(rates) / (size + abs(rates)), 0))
    start, rate = reach / 2, rates[j]
    while abs(rate) * (step := step / 8) > 16 * EPSILON * size[j] and step > EPSILON:
        shares = np.diff([gain(start + k * step)[j] for k in range(9)]) / (rate * step)
        *others, most = np.sort(shares)
        if most > 4 and np.all(np.abs(others) < 1 / 4):  # a higher jump is one that the search finds
            return bool(most * abs(rate) * step < 4 * LOUD * (size[j] + abs(rate)))
        start += step * np.argmax(shares)
    return False
