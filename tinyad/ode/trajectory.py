"""A solution of an ODE whose derivatives are as accurate as it is.

Steps that suit a solution can be far too long for its derivative: at rest, any step will do. So a first pass, which is
constant, solves the ODE together with its derivative along a *probe*, a direction that moves every initial value and
every parameter. The second pass takes those steps again, and is differentiated like any other code, in either mode.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyad.api.transforms import jvp, stop_gradient
from tinyad.frontend.calls import also_compiled
from tinyad.ode import collocation, explicit
from tinyad.ode.control import EPSILON, shortest_step, with_room
from tinyad.ode.jumps import NotIntegrable, crossings, irregular, nudged, probe_for

_MAX_PROBES = 2  # each is a probe of the last, for one more order
_STRIDE = 3  # how many of the value's steps one step may span, so that it misses nothing which they found
_PATIENCE = 10  # how many times as many steps as the value it may take
_MAX_BYTES = 4e9


class Plan(NamedTuple):
    method: str
    order: int  # of the derivatives that will be taken
    rtol: Any
    atol: Any
    max_step: Any
    visited: Any  # the times of the value's steps, ascending
    called: Any  # the times at which those called the right-hand side, ascending
    spare_steps: int = 20_000  # however few those were


@also_compiled
def _with_probe(rate: Any, probe: Any) -> Any:
    """The right-hand side for a state with its derivative after it."""

    def both(t: Any, state: Any, parameters: Any) -> Any:
        half = len(state) // 2
        f, change = jvp(rate, (t, state[:half], parameters), (None, state[half:], probe))
        return np.concatenate([f, np.where(np.isfinite(change), change, 0.0)])

    return both


@also_compiled
def _probed(rate: Any, parameters: Any, y: Any, rtol: Any, atol: Any, count: int) -> tuple[Any, Any, Any, Any]:
    if not count:
        return rate, y, rtol, atol
    state = np.concatenate([y, irregular(abs(y) + np.minimum(atol / rtol, 1.0), 5 * count + 2)])
    both = _with_probe(rate, probe_for(parameters, count))
    return _probed(both, parameters, state, np.tile(rtol, 2), np.tile(atol, 2), count - 1)


@also_compiled
def find_mesh(
    rate: Any, constants: Any, roughness: Any, start: Any, y: Any, end: Any, plan: Plan
) -> tuple[Any, Any, Any]:
    """The times at which steps end, the `crossings` of jumps that move but for any at either end, and `doubts`.

    `rate(t, y, constants)` is given a tuple of all the floats that it uses, and `roughness` is `(may_jump, may_round)`.
    A row of `doubts` has a time and a state at which it rounds and is noisy, so that the noise may be a staircase.
    """
    may_jump, may_round = roughness
    n, probes = len(y), min(plan.order, _MAX_PROBES)
    if plan.method == "Radau" and 8.0 * (3 * n) ** 2 * len(plan.visited) > _MAX_BYTES:
        raise NotIntegrable("the derivative of so large a stiff system would keep over 4 GB of dense Jacobians")
    rtol, atol = np.zeros_like(y) + plan.rtol, np.zeros_like(y) + plan.atol
    probed, state, rtol, atol = _probed(rate, constants, y, rtol, atol, probes)

    def fun(t: Any, y: Any) -> Any:
        return rate(t, y, constants)

    def both(t: Any, state: Any) -> Any:
        return probed(t, state, constants)

    def longest(t: Any) -> Any:
        k = np.searchsorted(plan.visited, t) + (_STRIDE if end > start else -_STRIDE - 1)
        ahead = plan.visited[min(max(k, 0), len(plan.visited) - 1)]
        is_free = ahead == plan.visited[0] or ahead == plan.visited[-1]
        return np.minimum(plan.max_step, np.inf if is_free else np.maximum(abs(ahead - t), shortest_step(t, end)))

    if plan.method == "Radau":
        steps = collocation.steps(fun, both, start, state, end, rtol, atol, longest, n, probes)
    else:
        steps = explicit.steps(both, start, state, end, rtol, atol, longest, None, explicit.tableau(plan.method))
    mesh, count, jumps, y_old = np.full(64, start), 1, np.zeros((0, 3 + n)), y.copy()
    moved, doubts = nudged(constants) if may_jump else None, np.zeros((0, 1 + n))
    for t, reached, _ in steps:
        if may_jump:
            size, span = abs(y_old) + np.minimum(atol[:n] / rtol[:n], 1.0), abs(end - start)
            tolerance = 0.0 if may_round else np.maximum(rtol[:n], atol[:n] / size).min()
            step = mesh[count - 1], y_old, t, reached[:n]
            rows, is_noisy = crossings(fun, lambda t, y: rate(t, y, moved), step, size, span, tolerance, plan.called)
            if may_round and is_noisy:
                doubts = np.concatenate((doubts, np.concatenate(([t], reached[:n]))[None]))
            for row in rows:
                if row[0] != start and abs(row[1] - end) > 32 * EPSILON * abs(end):
                    jumps = np.concatenate((jumps, row[None]))
            y_old[:] = reached[:n]
        mesh = with_room(mesh, count)
        mesh[count], count = t, count + 1
        if count > _PATIENCE * len(plan.visited) + plan.spare_steps:
            break
    if mesh[count - 1] != end:
        raise NotIntegrable("the derivative of the solution cannot be integrated to the tolerance")
    return mesh[1:count], jumps, doubts


@also_compiled
def march(fun: Any, constant: Any, t: Any, y: Any, times: Any, mesh: Any, plan: Plan) -> Any:
    """Each result is a step of its own, from the last point of the mesh that lies before it.

    `constant` is the right-hand side `fun(t, y)` with its parameters held constant.
    """
    states, t, y, passed, found = np.zeros((len(times), len(y))), np.float64(t), y.copy(), 0, 0
    direction = np.sign(times[-1] - t)
    while found < len(times):
        is_result = passed == len(mesh) or direction * (times[found] - mesh[passed]) <= 0
        end = times[found] if is_result else mesh[passed]
        # The step keeps a rounding error clear of its ends, so a jump at either shows it only the side that it is on.
        margin = stop_gradient(direction * np.minimum(EPSILON * (abs(t) + abs(end)), abs(end - t) / 2))
        first, h = t + margin, end - t - 2 * margin
        if plan.method == "Radau":
            y_end = collocation.step(fun, constant, first, y, h, plan.rtol, plan.atol, plan.order)
        else:
            y_end = explicit.step(fun, first, y, h, explicit.tableau(plan.method))
        if is_result:
            states[found] = y_end
            found += 1
        else:
            t, y, passed = end, y_end, passed + 1
    return states
