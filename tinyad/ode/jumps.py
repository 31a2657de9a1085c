"""Finds where a right-hand side or an integrand jumps, if that place moves with its parameters or its state.

The solution then has a term in the jump's speed, which no derivative of the code shows, since a condition has none.

An interval is halved until the function is a polynomial on each part, nearly to rounding. On a part with a jump it
never is, however short that is. So the search does not depend on how the code makes the jump, nor on whether the
solver noticed it. The polynomial must also fit where the solver called the function, so it misses no pulse which that
saw.

Noise is no polynomial either. It shows as low jumps that lie too close together to be searched one by one, and the
search then passes over what is as low, until the function gets smoother again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.frontend.calls import also_compiled
from tinyad.ir.errors import UnsupportedError
from tinyad.ode.control import EPSILON, with_room

NUDGE = 1e-7
ROUNDING = 2e-13  # of the differences of a smooth function, relative to it
LOUD = 1e-5  # noise that is relatively higher is passed over only in short bursts, as near a singularity
FINE = 1e-9  # a jump so high is found whatever the tolerance, since it may move fast
_STRETCH = 512  # after so many parts, it looks whether they were noise. A kink takes about 50, and a jump 100
_MAX_JUMPS, _MAX_BURSTS = 1000, 64
_MAX_DEPTH = 64
_OFF_GRID = 0.4523  # one more sample, since even stairs may lie on a line at the others
_PLACES = np.arange(9.0)
DIFFERENCES = np.concatenate([np.diff(np.eye(9), order, axis=0) for order in (7, 3)])
"""A jump shows in full in those of either order. The seventh are less moved by a curve, and the third by noise."""
_BARYCENTRIC = np.diff(np.eye(9), 8, axis=0)[0]
NOWHERE = np.zeros(0)


class NotIntegrable(UnsupportedError):
    """The derivative cannot be found to the tolerance."""


@also_compiled
def irregular(size: Any, seed: int) -> Any:
    """Like `size`, but such that no two parts of a probe cancel."""
    count = np.arange(np.size(size)).reshape(np.shape(size))
    return size * (1 + 0.5 * np.sin(count * (count + 2.4) + 1.7 * seed))


@also_compiled
def typical(p: Any) -> Any:
    """A parameter may be small because of its units, or by chance. So this is more than its size, within reason."""
    return np.where(p == 0, 1.0, np.maximum(abs(p), np.minimum(1e8 * abs(p), 1.0)))


@also_compiled
def probe_for(parameters: Any, seed: int) -> Any:
    """A direction in which every one of them moves."""
    return tuple(irregular(typical(p), seed + 2 * k) for k, p in enumerate(parameters))


@also_compiled
def nudged(parameters: Any) -> Any:
    return tuple(p + NUDGE * change for p, change in zip(parameters, probe_for(parameters, 0), strict=True))


@also_compiled
def least_jump(rtol: Any) -> Any:
    """The least that is looked for, relative to the function."""
    return np.maximum(np.minimum(rtol, FINE), ROUNDING)


@also_compiled
def _roughness(values: Any, sizes: Any, blur: Any, slack: Any) -> Any:
    """Beyond `slack`, which it sets to what the rounding of the times explains: `blur` times the least change."""
    differences, roughness = DIFFERENCES @ values, 0.0
    for j in range(len(sizes)):
        high, low, change = max(abs(differences[0, j]), abs(differences[1, j])), 0.0, np.inf
        for k in range(2, 8):
            low = max(low, abs(differences[k, j]))
        for k in range(8):
            change = min(change, abs(values[k + 1, j] - values[k, j]))
        slack[j] = blur * change
        roughness = max(roughness, (min(high, low) - slack[j]) / sizes[j])
    return roughness


@also_compiled
def _misfit(value: Any, values: Any, sizes: Any, slack: Any, place: Any) -> Any:
    """How far `value` is from the polynomial through `values`, which are at the places 0 to 8."""
    weights, misfit = _BARYCENTRIC / (place - _PLACES + 1e-100), 0.0
    errors = value - weights @ values / weights.sum()
    for j in range(len(sizes)):
        misfit = max(misfit, (abs(errors[j]) - slack[j]) / sizes[j])
    return misfit


@also_compiled
def moving_jumps(fun: Any, moved: Any, low: Any, high: Any, least: Any, rtol: Any, called: Any) -> Any:
    """A row for each jump of `fun(t)` that `moved(t)` does not share: the times on either side, and two heights.

    Both give vectors like `least`. A jump is measured against that, or against the function if that is larger. Its
    second height is measured against the function on its two sides alone.
    `called` has the times at which the solver called the function, ascending, and `rtol` is the solver's tolerance.
    With the rows it tells whether it passed over noise.
    """
    found, count, sizes, slack = np.zeros((2, 4)), 0, np.maximum(least, 1e-300), np.zeros(len(least))
    # These have a row for the part at each depth. A half takes five of its samples from the row above.
    samples, roughs, spreads = np.empty((_MAX_DEPTH, 9, len(least))), np.zeros(_MAX_DEPTH), np.zeros(_MAX_DEPTH)
    start, width, depth, shortest = 0.0, 1.0, 0, 4 * EPSILON * (abs(low) + abs(high)) / abs(high - low)
    fine, noise, noise_end, grain, bursts = least_jump(rtol), 0.0, 0.0, 0.0, 0
    parts, stretch_start, stubborn, logarithms = 0, 0.0, 0, 0.0
    while start < 1:
        values, offset = samples[depth], 4 if start % (2 * width) else 0
        for k in range(9):
            if depth and k % 2 == 0:
                values[k] = samples[depth - 1, offset + k // 2]
            else:
                values[k] = fun(low + (start + width * k / 8) * (high - low))
            for j in range(0 if depth else len(sizes)):
                sizes[j] = max(sizes[j], abs(values[k, j]) if abs(values[k, j]) < np.inf else 0.0)
        tolerance = max(noise, fine) if start + width <= noise_end else fine
        roughness = _roughness(values, sizes, 8 * shortest / width, slack)
        before, after = low + start * (high - low), low + (start + width) * (high - low)
        call, at = np.searchsorted(called, min(before, after), "right"), before + _OFF_GRID * (after - before)
        while roughness <= tolerance and min(before, after) < at < max(before, after):
            roughness = max(roughness, _misfit(fun(at), values, sizes, slack, 8 * (at - before) / (after - before)))
            call, at = call + 1, called[call] if call < len(called) else np.inf
        spread = 0.0
        for j in range(len(sizes) if roughness > tolerance else 0):
            spread = max(spread, abs(values[8, j] - values[0, j]) / sizes[j])
        roughs[depth], spreads[depth], parts = roughness, spread, parts + 1
        if depth >= 8 and np.inf > roughness > max(tolerance, roughs[depth - 8] / 16):  # unlike a kink
            stubborn, logarithms = stubborn + 1, logarithms + np.log(roughness)

        if roughness > tolerance and width > shortest:
            width, depth = width / 2, depth + 1
        else:
            # A root is rough at any scale too, but its change does shrink with the interval.
            if roughness > tolerance and spread > max(tolerance, spreads[max(depth - 12, 0)] / 10):
                found, jump = with_room(found, count), values[8] - values[0]
                found[count, 0], found[count, 1], found[count, 2] = before, after, spread
                found[count, 3] = np.max(abs(jump) / (abs(values[0]) + abs(values[8]) + 1e3 * tolerance * sizes))
                for k in range(2):
                    values[k] = moved(found[count, k])
                count += int(np.any(abs(values[1] - values[0] - jump) > 1e-3 * abs(jump) + tolerance * sizes))
            if width > 4 * grain and roughness > ROUNDING:  # the noise may be dying down
                noise = min(noise, 16 * roughness)
            start += width
            while depth and start % (2 * width) == 0:
                width, depth = 2 * width, depth - 1

        if parts == _STRETCH:
            level, length = np.exp(logarithms / max(stubborn, 1)), start - stretch_start
            is_dense = length < (1 / 64 if level < LOUD else 1e-9)
            is_harmless = 4 * level < length * min(rtol, LOUD)  # even if its jumps all add up
            if stubborn > _STRETCH // 3 and (is_dense or is_harmless):
                noise, noise_end, grain, bursts = 4 * level, start + LOUD / level, length, bursts + int(level >= LOUD)
                count = _without(found, count, noise, after, 2 * length * abs(high - low))
            parts, stretch_start, stubborn, logarithms = 0, start, 0, 0.0
        if count > _MAX_JUMPS or bursts > _MAX_BURSTS:
            raise NotIntegrable("its function has too many jumps, or too much noise")
    return found[:count], noise_end > 0


@also_compiled
def _without(found: Any, count: Any, noise: Any, t: Any, reach: Any) -> Any:
    """Drops the jumps near `t` that were noise, and gives the number that are left."""
    kept = 0
    for k in range(count):
        found[kept] = found[k]
        kept += int(found[k, 2] > noise or abs(found[k, 0] - t) > reach)
    return kept


@also_compiled
def crossings(fun: Any, moved: Any, step: Any, size: Any, span: Any, rtol: Any, called: Any) -> Any:
    """The `moving_jumps` of `fun(t, y)` in a step `(t, y, t_new, powers)`, whose path is as in `control.interpolated`.

    `moved` has nudged parameters. `size` is what the state is measured against, and `span` what time is.
    """
    t, y, t_new, powers = step
    shift = NUDGE * irregular(size + abs(powers.sum(axis=0) / (t_new - t)) * span, 9)
    exponents = np.arange(1.0, len(powers) + 1)

    def on_path(function: Any, start: Any) -> Any:
        return lambda at: function(at, start + ((at - t) / (t_new - t)) ** exponents @ powers)

    return moving_jumps(on_path(fun, y), on_path(moved, y + shift), t, t_new, size / span, rtol, called)
