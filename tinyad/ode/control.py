"""The parts of step-size control that all methods share."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.frontend.calls import also_compiled

EPSILON = float(np.finfo(float).eps)
MIN_FACTOR, MAX_FACTOR, SAFETY = 0.2, 10.0, 0.9


@also_compiled
def rms(x: Any) -> Any:
    return np.sqrt(np.sum(x * x) / x.size)


@also_compiled
def shortest_step(t: Any, end: Any) -> Any:
    return 10 * abs(np.nextafter(t, np.copysign(np.inf, end - t)) - t)


@also_compiled
def step_end(t: Any, length: Any, end: Any) -> Any:
    return np.minimum(t + length, end) if end > t else np.maximum(t - length, end)


@also_compiled
def first_step(fun: Any, t: Any, y: Any, f: Any, end: Any, rtol: Any, atol: Any, error_order: int) -> Any:
    """The usual guess, from the sizes of the solution and of its first two derivatives."""
    scale, span = atol + abs(y) * rtol, abs(end - t)
    size, speed = rms(y / scale), rms(f / scale)
    trial = np.minimum(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, span)
    h = np.copysign(trial, end - t)
    change = np.maximum(speed, rms((fun(t + h, y + h * f) - f) / scale) / trial)
    guess = np.maximum(1e-6, trial * 1e-3) if change <= 1e-15 else (0.01 / change) ** (1 / (error_order + 1))
    return np.fmin(np.minimum(100 * trial, span), guess)


@also_compiled
def interpolated(powers: Any, share: Any) -> tuple[Any, Any]:
    """How far a step has moved the state at a share of its length, and the derivative of that in the share.

    The rows of `powers` multiply the powers of the share, from the first.
    """
    exponents = np.arange(1.0, len(powers) + 1)
    return share**exponents @ powers, exponents * share ** (exponents - 1) @ powers


@also_compiled
def allowed_defect(change: Any, y: Any, scale: Any) -> Any:
    """For a step that may hold a kink. A probe can be small there by chance, so it is below `scale`, down to noise."""
    return np.minimum(1e-4 * change + scale / 1000 + 1e-6 * abs(y), scale) + 1e-5 * change


@also_compiled
def with_room(table: Any, count: Any) -> Any:
    """With a row to spare after the first so many. A list that grows would make staging start again."""
    return table if count < len(table) else np.concatenate((table, table))
