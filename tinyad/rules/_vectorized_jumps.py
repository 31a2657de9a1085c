"""The search of `tinyad.ode.jumps` for a vectorized integrand: on many lines at once, a depth at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.ode.control import EPSILON
from tinyad.ode.jumps import DIFFERENCES, LOUD, least_jump
from tinyad.rules._callbacks import Function

_EIGHTHS = np.linspace(0, 1, 9)[:, None, None]
_CROWD = 256  # only noise is rough in so many places between two nodes
_BATCH = 4096


def has_moving_jump(
    function: Function, moved: Function | None, lines: tuple[Any, Any, Any], lengths: Any, means: Any, rtol: float
) -> bool:
    """Whether there may be one on any of the `lines`, which are `(rows, starts, ways)`.

    `function(rows, x)` gives a value for each point, of the integral in that row. `moved` has nudged parameters, or is
    None if any jump counts. `lengths` has the sides of each integral's domain, and `means` its mean.
    """
    rows, starts, ways = lines
    with np.errstate(all="ignore"):
        # Nodes crowd at a limit, where a function may be singular, or all noise.
        chosen = np.flatnonzero((abs(ways) / lengths[rows]).max(1) > 1e-9)
        batches = np.array_split(chosen, 1 + len(chosen) * means.shape[1] // _BATCH)
        return any(
            _search(function, moved, rows[k], starts[k], ways[k], lengths[rows[k]], means[rows[k]], least_jump(rtol))
            for k in batches
            if len(k)
        )


def _sampled(function: Function, rows: Any, x: Any) -> Any:
    """`x` is by place, line and axis, and the result by place, line and element."""
    values = function(np.repeat(rows, len(x)), x.swapaxes(0, 1).reshape(-1, x.shape[2]))
    values = np.reshape(values, (len(rows), len(x), -1)).swapaxes(0, 1)
    return np.array(values, np.result_type(values, float), order="C")


def _search(
    function: Function, moved: Function | None, rows: Any, x: Any, way: Any, lengths: Any, means: Any, fine: float
) -> bool:
    """`x` and `way` go on to hold the parts that are still rough, and `lines` the line that each belongs to."""
    values = _sampled(function, rows, x + _EIGHTHS * way)
    sizes = np.fmax(np.where(np.isfinite(values), abs(values), 0).max(0), means + 1e-300)
    lines, shares = np.arange(len(rows)), abs(way / lengths).max(1)
    tolerances = np.maximum(fine, 64 * EPSILON / shares)  # lines are short near a limit, where terms may cancel
    room = (abs(way) / (4 * EPSILON * (abs(x) + abs(way) + lengths))).max(1)  # a part's length, in rounding errors
    spreads = np.zeros((0, len(rows)))
    while True:
        differences = abs(np.tensordot(DIFFERENCES, values, 1))
        limits = tolerances[lines, None] * sizes[lines] + 8 * abs(np.diff(values, axis=0)).min(0) / room[lines, None]
        is_rough = (np.minimum(differences[:2].max(0), differences[2:].max(0)) > limits).any(1)
        spreads = np.vstack([spreads[-12:], np.fmax.reduce(abs(values[8] - values[0]) / sizes[lines], 1)])
        is_jump = is_rough & (room[lines] <= 1) & (spreads[-1] > np.maximum(tolerances[lines], spreads[0] / 10))
        if is_jump.any():
            if moved is None:
                return True
            sides = np.array([x - 32 * way, x + 32 * way])[:, is_jump]  # clear of the rounding errors in `x`
            own, other = (np.diff(_sampled(f, rows[lines[is_jump]], sides), axis=0) for f in (function, moved))
            if np.any(abs(other - own) > 1e-3 * abs(own) + limits[is_jump]):
                return True
        if not len(halves := np.repeat(np.flatnonzero(is_rough & (room[lines] > 1)), 2)):
            return False
        lines, x, way, room = lines[halves], x[halves], way[halves] / 2, room / 2
        values, spreads = values[:, halves], spreads[:, halves]
        x[1::2] += way[1::2]
        values[::2, ::2], values[::2, 1::2] = values[:5, ::2].copy(), values[4:, 1::2].copy()
        values[1::2] = _sampled(function, rows[lines], x + _EIGHTHS[1::2] * way)
        tolerances[np.bincount(lines, minlength=len(rows)) > _CROWD] *= 4
        if np.any(tolerances * np.minimum(shares, 1) > LOUD):
            return True
