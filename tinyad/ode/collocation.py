"""Radau's method again, with exact Jacobians, for the derivative of a stiff problem.

From a solution of a step's equations, each step of Newton's method makes one more order of its derivatives right.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyad.api.jacobians import jacobian
from tinyad.api.transforms import stop_gradient
from tinyad.frontend.calls import also_compiled
from tinyad.ode.control import MAX_FACTOR, MIN_FACTOR, SAFETY, allowed_defect, rms, shortest_step, step_end
from tinyad.ode.jumps import NotIntegrable
from tinyad.ode.radau import ERROR, INTERPOLANT, REAL_EIGENVALUE, A, C, slopes_at

_MAX_ITERATIONS = 12


@also_compiled
def solved_stages(fun: Any, t: Any, y: Any, h: Any, rtol: Any, atol: Any) -> tuple[Any, Any, Any]:
    """The increments of a step, the inverse of the Jacobian of their equations, and whether those converged."""
    n, iterations, error = len(y), 0, np.float64(np.inf)
    z, inverse = np.zeros((3, n)), np.zeros((3 * n, 3 * n))
    while error > 0.1 and iterations < _MAX_ITERATIONS:
        matrix, residual = np.eye(3 * n), z.copy()
        for j in range(3):
            slope, block = fun(t + h * C[j], y + z[j]), jacobian(fun, 1)(t + h * C[j], y + z[j])
            for i in range(3):
                residual[i] -= h * A[i, j] * slope
                matrix[i * n : i * n + n, j * n : j * n + n] -= h * A[i, j] * block
        inverse[:] = np.linalg.inv(matrix)
        change = (inverse @ residual.ravel()).reshape(3, n)
        z -= change
        error, iterations = rms(change / (atol + rtol * abs(y + z))), iterations + 1
    return z, inverse, error <= 0.1


@also_compiled
def step(fun: Any, constant: Any, t: Any, y: Any, h: Any, rtol: Any, atol: Any, order: int) -> Any:
    """`constant` is `fun` with its parameters held constant."""
    z, inverse, has_converged = solved_stages(
        constant, stop_gradient(t), stop_gradient(y), stop_gradient(h), rtol, atol
    )
    if not has_converged:
        raise NotIntegrable("the derivative of the solution cannot be integrated to the tolerance")
    for _ in range(order):
        residual = z - h * (A @ slopes_at(fun, t, y, h, z))
        z = z - (inverse @ residual.ravel()).reshape(3, len(y))
    return y + z[2]


@also_compiled
def steps(
    fun: Any,
    probed: Any,
    t: Any,
    state: Any,
    end: Any,
    rtol: Any,
    atol: Any,
    longest: Any,
    first: Any,
    n: int,
    order: int,
    is_wary: bool,
) -> Iterator[tuple[Any, Any, Any]]:
    """As `explicit.steps`, for a state with a solution of `fun` in its first `n` places, and then its derivatives."""
    length = first if first else np.float64(abs(end - t) / 1000)
    z, work = np.zeros((3, len(state))), np.zeros((3, len(state)))
    while t != end and length >= shortest_step(t, end):
        t_new = step_end(t, np.minimum(length, longest(t)), end)
        h, z[:] = t_new - t, 0.0
        z[:, :n], inverse, has_converged = solved_stages(fun, t, state[:n], h, rtol[:n], atol[:n])
        for k in range(order + 1):
            if k < order:
                work[:] = z - h * (A @ slopes_at(probed, t, state, h, z))
            else:  # the embedded estimate, whose stiff parts the same inverse damps
                work[:] = (h * probed(t, state) + ERROR @ z) / REAL_EIGENVALUE
            for j in range(0, len(state), n):
                work[:, j : j + n] = (inverse @ work[:, j : j + n].ravel()).reshape(3, n)
            if k < order:
                z -= work
        reached = state + z[2]
        scale = atol + np.maximum(abs(state), abs(reached)) * rtol
        if is_wary and abs(h) > 1e3 * shortest_step(t, end):  # the estimate is a defect already
            scale[:] = allowed_defect(abs(z).max(axis=0), state, scale)
        error = rms(work / scale) if has_converged else np.inf
        length = abs(h) * np.minimum(np.fmax(SAFETY * error**-0.25, MIN_FACTOR), MAX_FACTOR)
        if error <= 1:
            yield t_new, reached, lambda z=z: INTERPOLANT @ z
            t, state = t_new, reached
