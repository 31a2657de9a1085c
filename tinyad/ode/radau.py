"""Radau IIA of order 5, for stiff problems, with SciPy's Newton iteration and its control of the step.

A step solves `z = h A fun(t + c h, y + z)` for the increments `z` at three times, of which the last ends the step.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lu_factor

from tinyad.frontend.calls import also_compiled
from tinyad.ode.control import EPSILON, MAX_FACTOR, MIN_FACTOR, SAFETY, first_step, rms, shortest_step, step_end

C = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
POWERS = np.arange(1.0, 4.0)
A = (C[:, None] ** POWERS / POWERS) @ np.linalg.inv(C[:, None] ** (POWERS - 1))
INTERPOLANT = np.linalg.inv(C[:, None] ** POWERS)
ERROR = np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1]) / 3
_MAX_ITERATIONS = 6
_UNKNOWN = np.float64(np.nan)


def _eigenbasis() -> Any:
    """In it, the inverse of A is a number and a block of two by two, so that Newton's system falls apart."""
    values, vectors = np.linalg.eig(A)
    real, pair = (vectors[:, k] / vectors[-1, k] for k in (np.argmin(abs(values.imag)), np.argmax(values.imag)))
    return np.stack([real.real, pair.real, pair.imag], axis=1)


_BASIS = _eigenbasis()
_INTO_BASIS = np.linalg.inv(_BASIS)
_BLOCKS = _INTO_BASIS @ np.linalg.inv(A) @ _BASIS
REAL_EIGENVALUE = float(_BLOCKS[0, 0])


@also_compiled
def slopes_at(fun: Any, t: Any, y: Any, h: Any, z: Any) -> Any:
    slopes = np.zeros((3, len(y)))
    for stage in range(3):
        slopes[stage] = fun(t + h * C[stage], y + z[stage])
    return slopes


@also_compiled
def _by_differences(fun: Any, t: Any, y: Any, f: Any, atol: Any, factors: Any) -> Any:
    """The Jacobian. `factors` has the relative increment for each column, and is tuned for the next call."""
    matrix, sizes = np.zeros((len(y), len(y))), np.where(f >= 0, 1.0, -1.0) * np.maximum(atol, abs(y))
    for k in range(len(y)):
        best, factor = -1.0, factors[k]
        for _ in range(2):
            moved = y.copy()
            moved[k] += factor * sizes[k]
            f_moved = fun(t, moved)
            row = np.argmax(abs(f_moved - f))
            signal = abs(f_moved[row] - f[row]) / np.maximum(abs(f[row]), abs(f_moved[row]))
            if best == -1 or signal > best:
                matrix[:, k], factors[k], best = (f_moved - f) / (moved[k] - y[k]), factor, signal
            if not best < EPSILON**0.875:
                break
            factor *= 10
        factors[k] *= 10.0 if best < EPSILON**0.75 else 0.1 if best > EPSILON**0.25 else 1.0
        factors[k] = np.maximum(factors[k], 1e3 * EPSILON)
    return matrix


@also_compiled
def _factored(matrix: Any, h: Any) -> tuple[Any, Any]:
    n = len(matrix)
    single, double = -matrix, np.zeros((2 * n, 2 * n))
    double[:n, :n] = double[n:, n:] = single
    for k in range(n):
        single[k, k] += REAL_EIGENVALUE / h
        for i in range(2):
            for j in range(2):
                double[i * n + k, j * n + k] += _BLOCKS[i + 1, j + 1] / h
    return lu_factor(single, check_finite=False), lu_factor(double, check_finite=False)


@also_compiled
def _solve(lu: Any, x: Any) -> None:
    """In place. `lu_solve` takes several times as long to compile."""
    (factors, pivots), n = lu, len(x)
    for i in range(n):
        x[i], x[pivots[i]] = x[pivots[i]], x[i]
        for j in range(i):
            x[i] -= factors[i, j] * x[j]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            x[i] -= factors[i, j] * x[j]
        x[i] /= factors[i, i]


@also_compiled
def _newton(fun: Any, t: Any, y: Any, h: Any, z: Any, scale: Any, tolerance: Any, lus: Any) -> tuple[int, Any]:
    """Improves `z` in place. Returns how many iterations it took, or 0 if they do not converge, and their rate."""
    w, rate, last = _INTO_BASIS @ z, np.float64(0), np.float64(0)
    for k in range(_MAX_ITERATIONS):
        change = _INTO_BASIS @ slopes_at(fun, t, y, h, z) - _BLOCKS @ w / h
        _solve(lus[0], change[0])
        _solve(lus[1], change[1:].ravel())
        size = rms(change / scale)
        rate = size / last if k else rate
        if not (rate < 1 and rate ** (_MAX_ITERATIONS - k) / (1 - rate) * size <= tolerance):
            break
        w += change
        z[:], last = _BASIS @ w, size
        if size == 0 or (k and rate / (1 - rate) * size < tolerance):
            return k + 1, rate
    return 0, rate


@also_compiled
def steps(
    fun: Any, t: Any, y: Any, end: Any, rtol: Any, atol: Any, longest: Any, first: Any, jac: Any, counts: Any
) -> Iterator[tuple[Any, Any, Any]]:
    """As `explicit.steps`. `counts` gains the calls of `fun` for Jacobians, the Jacobians and the factorizations."""
    n, f = len(y), fun(t, y)
    if t == end:
        return
    length = first_step(fun, t, y, f, end, rtol, atol, 3) if first is None else first
    tolerance = np.maximum(10 * EPSILON / np.min(rtol), np.minimum(0.03, np.sqrt(np.min(rtol))))
    matrix, increments, polynomial = np.zeros((n, n)), np.full(n, EPSILON**0.5), np.zeros((3, n))
    lus = (np.zeros((n, n)), np.zeros(n, np.int32)), (np.zeros((2 * n, 2 * n)), np.zeros(2 * n, np.int32))
    is_new_step, needs_jacobian, is_jacobian_fresh, needs_factors, was_rejected = True, True, False, True, False
    planned, h_last, planned_last, error_last = length, np.float64(np.inf), _UNKNOWN, _UNKNOWN

    def counted(t: Any, y: Any) -> Any:
        counts[0] += 1
        return fun(t, y)

    while t != end or needs_jacobian:
        if needs_jacobian:
            matrix[:] = _by_differences(counted, t, y, f, atol, increments) if jac is None else jac(t, y)
            counts[1] += 1
            needs_jacobian, is_jacobian_fresh, needs_factors = False, True, True
            continue
        if is_new_step:
            length = longest(t) if planned > longest(t) else np.maximum(planned, shortest_step(t, end))
            planned_last, is_new_step, was_rejected = planned_last if length == planned else _UNKNOWN, False, False
        if not length >= shortest_step(t, end):
            return
        t_new = step_end(t, length, end)
        h = t_new - t
        if needs_factors:
            for kept, made in zip(lus, _factored(matrix, h), strict=True):
                kept[0][:], kept[1][:] = made
            counts[2] += 2
            needs_factors = False
        z = ((1 + h / h_last * C[:, None]) ** POWERS - 1) @ polynomial
        iterations, rate = _newton(fun, t, y, h, z, atol + abs(y) * rtol, tolerance, lus)
        if not iterations:
            length, needs_jacobian = abs(h) / 2 if is_jacobian_fresh else length, not is_jacobian_fresh
            needs_factors = True
            continue

        y_new, defect = y + z[2], ERROR @ z / h
        scale, estimate, error = atol + np.maximum(abs(y), abs(y_new)) * rtol, f + defect, _UNKNOWN
        for attempt in range(1 + was_rejected):
            if attempt:
                estimate[:] = fun(t, y + estimate) + defect
            _solve(lus[0], estimate)
            error = rms(estimate / scale)
            if not error > 1:
                break
        trend = np.fmin(1.0, abs(h) / planned_last * (error_last / error) ** 0.25)
        factor = SAFETY * (2 * _MAX_ITERATIONS + 1) / (2 * _MAX_ITERATIONS + iterations) * trend * error**-0.25
        if not error <= 1:
            length, needs_factors, was_rejected = abs(h) * np.fmax(factor, MIN_FACTOR), True, True
            continue

        polynomial[:] = INTERPOLANT @ z
        yield t_new, y_new, lambda: polynomial
        needs_jacobian = iterations > 2 and rate > 1e-3
        needs_factors, is_new_step, is_jacobian_fresh = needs_jacobian or factor >= 1.2, True, False
        planned_last, planned = planned, abs(h) * (np.minimum(factor, MAX_FACTOR) if needs_factors else 1.0)
        t, y, f, h_last, error_last = t_new, y_new, fun(t_new, y_new), h, error
