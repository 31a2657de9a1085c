"""A solution of an ODE whose derivatives are as accurate as it is.

Steps that suit a solution can be far too long for its derivative: at rest, any step will do. So a first pass, which is
constant, solves the ODE together with its derivative along a *probe*, a direction that moves every initial value and
every parameter. The second pass takes those steps again, and is differentiated like any other code, in either mode.

No step is accurate over a high jump that moves. One that holds such a jump is taken again, to most of the way there,
until the jump is so near that a *hop* along the tangent crosses it. A low jump hardly bends its step, so that stands.
For a second derivative, the jumps of the first count too. Those are the kinks of the right-hand side.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyad.api.transforms import jvp, stop_gradient
from tinyad.frontend.calls import also_compiled
from tinyad.ode import collocation, explicit
from tinyad.ode.control import EPSILON, interpolated, shortest_step, step_end, with_room
from tinyad.ode.jumps import LOUD, NotIntegrable, crossings, irregular, nudged, probe_for

_MAX_PROBES = 2  # each is a probe of the last, for one more order
_STRIDE = 3  # how many of the value's steps one step may span, so that it misses nothing which they found
_PATIENCE = 10  # how many times as many steps as the value it may take
_MAX_BYTES = 4e9
_HOP = 1e-9  # of the scale of time. A high jump that is so near is crossed in a straight line
_SCALE = 1000  # times the longest step so far is that scale, if the whole interval is longer
_FEW = 4  # more low jumps in a step may be noise, so they do not count as high even if the slope is as low
_STEPS_PER_JUMP = 32  # closing in on one takes no more, unless they are too short to change the state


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
    """The times at which steps end, the `jumps` that move but for any at either end, and `doubts`.

    `rate(t, y, constants)` is given a tuple of all the floats that it uses. `roughness` tells whether it may jump,
    round, and have a kink.
    A row of `jumps` has the times just before and after it, those at which to stop for it and to go on, the scale of
    time, the state and its slope. The steps stop short if the solution sticks to the last.
    A row of `doubts` has a time and a state at which it rounds and is noisy, so that the noise may be a staircase.
    """
    may_jump, may_round, may_kink = roughness
    n, probes = len(y), min(plan.order, _MAX_PROBES)
    if plan.method == "Radau" and 8.0 * (3 * n) ** 2 * len(plan.visited) > _MAX_BYTES:
        raise NotIntegrable("the derivative of so large a stiff system would keep over 4 GB of dense Jacobians")
    rtol, atol = np.zeros_like(y) + plan.rtol, np.zeros_like(y) + plan.atol
    probed, state, rtol, atol = _probed(rate, constants, y, rtol, atol, probes)

    def fun(t: Any, y: Any) -> Any:
        return rate(t, y, constants)

    def both(t: Any, state: Any) -> Any:
        return probed(t, state, constants)

    def steps(t: Any, state: Any, first: Any, jump: Any, hop: Any) -> Any:
        """They do not go far past the time at which a `jump` is expected."""

        def longest(t: Any) -> Any:
            k = np.searchsorted(plan.visited, t) + (_STRIDE if end > start else -_STRIDE - 1)
            ahead = plan.visited[min(max(k, 0), len(plan.visited) - 1)]
            is_free = ahead == plan.visited[0] or ahead == plan.visited[-1]
            length = np.minimum(plan.max_step, np.inf if is_free else np.maximum(abs(ahead - t), shortest_step(t, end)))
            return np.minimum(length, 2 * abs(jump - t) + hop) if (jump - t) * (end - t) > 0 else length

        if plan.method == "Radau":
            return collocation.steps(fun, both, t, state, end, rtol, atol, longest, first, n, probes, may_kink)
        return explicit.steps(both, t, state, end, rtol, atol, longest, first, explicit.tableau(plan.method), may_kink)

    # The derivative of the highest order may jump, since none is taken of it.
    lower = rate if plan.order < 2 else _with_probe(rate, probe_for(constants, 2)) if plan.order == 2 else probed
    m = n * 2 ** min(max(plan.order - 1, 0), probes)

    def searched(t: Any, state: Any) -> Any:
        return lower(t, state, constants)

    def moved(t: Any, state: Any) -> Any:
        return lower(t, state, others)

    others, span = nudged(constants) if may_jump else None, np.maximum(np.ptp(plan.visited), abs(end - start))
    mesh, count, jumps, doubts = np.full(64, start), 1, np.zeros((0, 5 + 2 * n)), np.zeros((0, 1 + n))
    first, scale, expected, hopped, tries = np.float64(0), np.float64(0), start, np.float64(np.inf), 0
    is_cut, is_stuck = True, False
    while is_cut and not is_stuck:
        is_cut = False
        for t_new, reached, interpolant in steps(mesh[count - 1], state.copy(), first, expected, _hop(expected, scale)):
            t, new = mesh[count - 1], reached.copy()
            if may_jump:
                size = abs(state[:m]) + np.minimum(atol[:m] / rtol[:m], 1.0)
                search = size, span, 0.0 if may_round else np.maximum(rtol[:m], atol[:m] / size).min(), plan.called
                scale = np.maximum(scale, np.minimum(_SCALE * abs(t_new - t), span))
                step, hop = (t, state[:m], t_new, interpolant()[:, :m]), _hop(t, scale)
                rows, distance, is_noisy = _jumps_in(searched, moved, step, search, scale, start, end, n)
                is_cut, gap = distance < np.inf, abs(t - hopped)
                if is_cut and distance > hop:
                    first, expected = 0.9 * distance, t + np.copysign(distance, end - t)
                    tries = tries + 1 if distance < 1e-6 * span else 0
                    scale = 2 * distance / _HOP if tries > _STEPS_PER_JUMP else scale
                    break
                if is_cut and len(rows):
                    # If both sides lead to the jump, the faster one takes no longer than a hop to come back.
                    is_stuck, hopped = gap < 2 * hop, step_end(t, 2 * hop, end)
                    if is_stuck:
                        break
                if is_cut:
                    t_new, expected, tries = step_end(t, 2 * hop, end), start, 0
                    new[:] = state + (t_new - t) * both(t, state)
                    first = 2 * _FEW * (gap + hop)  # a longer step would find the same jumps again and again
                    first = first if first < scale / _SCALE else np.float64(0)
                if len(rows):
                    jumps = np.concatenate((jumps, rows))
                if may_round and is_noisy:
                    doubts = np.concatenate((doubts, np.concatenate(([t_new], new[:n]))[None]))
            mesh = with_room(mesh, count)
            mesh[count], state[:], count = t_new, new, count + 1
            spare = plan.spare_steps + _STEPS_PER_JUMP * min(len(jumps) + 1, 1000 + len(plan.visited))
            is_spent = count > _PATIENCE * len(plan.visited) + spare
            if is_cut or is_spent:
                is_cut = not is_spent
                break
    if mesh[count - 1] != end and not is_stuck:
        raise NotIntegrable("the derivative of the solution cannot be integrated to the tolerance")
    return mesh[1:count], jumps, doubts


@also_compiled
def _hop(t: Any, scale: Any) -> Any:
    return _HOP * scale + 100 * EPSILON * abs(t)


@also_compiled
def _jumps_in(
    fun: Any, moved: Any, step: Any, search: Any, scale: Any, start: Any, end: Any, n: int
) -> tuple[Any, Any, bool]:
    """The rows of `find_mesh` for a step, the time until its first high jump or inf, and whether it has noise.

    If that time is at most a `_hop`, the rows are those of a straight step that is two of them long.
    They have the first `n` elements of the state.
    """
    t, y, t_new, powers = step
    hop = _hop(t, scale)
    path, tangent, distance = powers.copy(), fun(t, y), np.float64(np.inf)
    # A solution may stick to a jump without passing it. So if the chord is far from its tangent, both are searched.
    is_bent = np.any(abs(tangent - powers.sum(axis=0) / (t_new - t))[:n] > abs(tangent[:n]) / 2)
    rows, was_noisy = np.zeros((0, 5 + 2 * n)), False
    for kind in np.arange(3):
        is_tangent, is_hop = kind == 1, kind == 2
        if (is_tangent and (distance < np.inf or not is_bent)) or (is_hop and distance > hop):
            continue
        last = step_end(t, 2 * hop, end) if is_hop else t_new
        if is_tangent or is_hop:
            path[0], path[1:] = (last - t) * tangent, 0.0
        found, is_noisy = crossings(fun, moved, (t, y, last, path), *search)
        rows, was_noisy = rows[:0] if is_hop else rows, was_noisy or is_noisy
        are_few = np.sum(abs(found[1:, 0] - found[:-1, 0]) > hop) < _FEW  # rounding can repeat one
        for before, after, height, own_height in found:
            if before == start or abs(after - end) <= 32 * EPSILON * abs(end):
                continue
            if height > LOUD or (own_height > 1e-3 and are_few):
                distance = np.minimum(distance, abs(before - t))
            if not is_tangent:
                change, slope = interpolated(path, (before - t) / (last - t))
                # The state keeps clear of the jump, which compiled code and NumPy may put a rounding error apart.
                state = y + change - 1e-14 * scale * slope / abs(last - t)
                times = [before, after, t if is_hop else before, last if is_hop else after, scale]
                rows = np.concatenate((rows, np.concatenate((times, state[:n], slope[:n] / (last - t)))[None]))
    return rows, distance, was_noisy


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
