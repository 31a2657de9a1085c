"""`tanhsinh` and `cubature` are sums in plain NumPy. They are followed, on nodes that suit the derivative too."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np
from scipy import integrate

from tinyad import options
from tinyad.analysis.continuity import may_jump_below
from tinyad.api.transforms import jvp, stop_gradient
from tinyad.ir.errors import UnsupportedError
from tinyad.ode.jumps import irregular, nudged, probe_for
from tinyad.recorder.compiled import enter_unasked
from tinyad.recorder.rules import (
    closure_convert,
    constant,
    derivative_order,
    follow_into,
    is_active,
    replaces,
    unfollowed,
    with_derivative_of,
)
from tinyad.rules._callbacks import Function, NoDerivative, arguments, barred, only
from tinyad.rules._extra_calls import ExtraCalls
from tinyad.rules._jumps import with_slopes
from tinyad.rules._stairs import refuse_stairs
from tinyad.rules._vectorized_jumps import has_moving_jump

_PROBE_TOLERANCE = 1e-9
_NOT_CONVERGED = "It did not converge, or its derivative did not, so there is no integral to differentiate."
_JUMPS = (
    "Its integrand jumps at a place that moves, or between limits that move, or is too noisy to tell. "
    "For a second derivative, a kink counts as a jump."
)


def _moves(args: Any) -> list[Any]:
    """An argument's part of the probe depends on its value alone, since `tanhsinh` drops elements as they converge."""
    return [(1 + abs(arg)) / (k + 1.3) if arg.dtype.kind == "f" else None for k, arg in enumerate(args)]


def _searched(bind: Function, point: Any, nodes_move: bool, order: int, way: Any, is_log: bool = False) -> Function:
    """Like `bind`, for the integrand `with_slopes`. Nodes that move are taken along a `way`."""
    share = 1e-3 if is_log else 1.0  # so that the slopes do not drown a part of the range

    def direction(_: Any, x: Any, *args: Any) -> tuple[Any, ...]:
        moves = *probe_for((point,), 1), np.ones(x.shape) * way if nodes_move else None
        return tuple(None if move is None else share * move for move in (*moves, *_moves(args)))

    sloped = with_slopes(lambda p, *args: bind(p)(*args), direction, order)
    return bind if order < 2 else lambda p: functools.partial(sloped, p)


def _along_probe(bind: Function, point: Any) -> Function:
    def derivative(x: Any, *args: Any) -> Any:
        moves = _moves(args)
        change = jvp(lambda p, *args: bind(p)(*args), (point, x, *args), (*probe_for((point,), 0), None, *moves))[1]
        return np.where(np.isfinite(change), change, 0.0)

    return derivative


@replaces(integrate.tanhsinh)
def _tanhsinh(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, result = arguments(solver, args, kwargs), constant(solver, *args, **kwargs)
    (bind, parameters), quiet, probed = closure_convert(given["f"]), given | {"callback": None}, result
    if not given["log"]:  # a logarithm is never at rest
        posed = {name: stop_gradient(given[name]) for name in ("a", "b", "args")} | {
            "rtol": _PROBE_TOLERANCE,
            "atol": 1e-300,
        }
        with ExtraCalls(given).unseen():
            probed = unfollowed(solver, **quiet | posed | {"f": _along_probe(bind, stop_gradient(parameters))})
    if not np.all(result.success & (probed.success | (abs(probed.error) < 1e-14))):
        return barred(result, solver, given, _NOT_CONVERGED)
    level, active, calls = max(given["minlevel"], int(np.max([result.maxlevel, probed.maxlevel]))), bind(parameters), []

    def noted(*args: Any) -> Any:
        calls.append(([np.array(stop_gradient(arg)) for arg in args], [is_active(arg) for arg in args]))
        return active(*args)

    proxy = follow_into(solver, **quiet | {"f": noted, "minlevel": level, "maxlevel": level}).integral
    rtol = _PROBE_TOLERANCE if given["rtol"] is None or given["log"] else stop_gradient(given["rtol"])
    try:
        with ExtraCalls(given).unseen():
            # The first call only finds the shapes, and the second has all the nodes.
            if calls[1:] and _may_jump(active, *calls[-1][0]):
                problem = bind, stop_gradient(parameters), *calls[-1], given["log"]
                unfollowed(_refuse_jumps_in_rows, *problem, rtol, derivative_order())
    except NoDerivative as reason:
        return barred(result, solver, given, reason)
    return only({"integral": with_derivative_of(result.integral, proxy)}, result, solver, given)


def _refuse_jumps_in_rows(
    bind: Function, point: Any, args: Any, are_active: Any, is_log: bool, rtol: float, order: int
) -> None:
    """`args` are those of a call of `tanhsinh`'s integrand, whose nodes have a row for each integral."""
    shape, nodes = args[0].shape[:-1], np.sort(args[0].real.reshape(-1, args[0].shape[-1]))
    middles = nodes[:, nodes.shape[1] // 2, None]

    def by_rows(function: Function, extra: Any) -> Function:
        def at(rows: Any, x: Any) -> Any:
            columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
            table = np.repeat(middles, columns.max() + 1, 1)
            table[rows, columns] = x[:, 0]
            values = np.asarray(function(table.reshape(*shape, -1), *extra)).reshape(table.shape)[rows, columns]
            return np.exp(values - peaks[rows]) if is_log else values

        return at

    def at_some_nodes(variables: Any) -> Any:
        p, *shifts = np.split(variables, len(point) + np.arange(len(args) - 1))
        extra = (
            arg * shift[0] if moves else arg for arg, shift, moves in zip(args[1:], shifts, are_active[1:], strict=True)
        )
        return np.ravel(np.real(bind(p)(nodes[:, nodes.shape[1] // 2 :][:, :8].reshape(*shape, -1), *extra)))

    with np.errstate(all="ignore"):
        values = np.asarray(bind(point)(nodes.reshape(*shape, -1), *args[1:])).reshape(nodes.shape)
        peaks = np.where(np.isfinite(values), values.real, -np.inf).max(1)
        values = np.nan_to_num(abs(np.exp(values - peaks[:, None]) if is_log else values), posinf=0)
        lengths = _length(nodes[:, -1] - nodes[:, 0])
        means = np.nansum(np.minimum(values[:, 1:], values[:, :-1]) * np.diff(nodes), 1) / lengths
    extra = [nudged((0.0, arg))[1] if moves else arg for arg, moves in zip(args[1:], are_active[1:], strict=True)]
    searched = _searched(bind, point, are_active[0], order, np.median(lengths), is_log)
    moved = None if are_active[0] else by_rows(searched(*nudged((point,))), extra)
    rows = np.repeat(np.arange(len(nodes)), nodes.shape[1] - 1)
    lines = rows, nodes[:, :-1].reshape(-1, 1), np.diff(nodes).reshape(-1, 1)
    if has_moving_jump(by_rows(searched(point), args[1:]), moved, lines, lengths[:, None], means[:, None], rtol):
        raise NoDerivative(f"{_JUMPS} Use quad.")
    refuse_stairs(at_some_nodes, np.append(point, np.ones(len(args) - 1)))


def _may_jump(function: Function, *args: Any) -> bool:
    if not options.active.record:
        with contextlib.suppress(UnsupportedError):
            return may_jump_below(enter_unasked(function, args)[0].body, derivative_order())
    return True


def _length(length: Any) -> Any:
    """Both solvers map an infinite range to one whose nodes lie about 1 from its finite end."""
    return np.where(abs(length) < 1e30, abs(length), 1.0)


@replaces(integrate.cubature)
def _cubature(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, result = arguments(solver, args, kwargs), constant(solver, *args, **kwargs)
    function, extra, calls = given["f"], given["args"], []
    bind, parameters = closure_convert(lambda x: function(x, *extra))
    active, point, both = bind(parameters), stop_gradient(parameters), result

    def with_probe(x: Any) -> Any:
        calls.append(np.array(stop_gradient(x)))
        value, change = active(x), unfollowed(_along_probe(bind, point), stop_gradient(x))
        return np.stack([value, stop_gradient(value) + change / 10], -1)

    try:
        with ExtraCalls(given).unseen():
            if result.status == "converged":
                both = follow_into(solver, **given | {"f": with_probe, "args": (), "workers": 1})
            if both.status != "converged":
                raise NoDerivative(_NOT_CONVERGED)
            if _may_jump(active, calls[-1]):
                sides = stop_gradient(np.array(given["b"], float) - np.array(given["a"], float))
                moving = is_active(given["a"], given["b"], given["points"]), is_active(given["points"])
                unfollowed(
                    _refuse_jumps_in_boxes,
                    bind,
                    point,
                    calls,
                    sides,
                    result.estimate,
                    *moving,
                    stop_gradient(given["rtol"]),
                    derivative_order(),
                )
        estimate = with_derivative_of(result.estimate, both.estimate[..., 0])
    except NoDerivative as reason:
        estimate = barred(result.estimate, solver, given, reason)
    result.estimate, result.error = estimate, barred(result.error, solver, given, "Its error has no derivative.")
    return result


def _refuse_jumps_in_boxes(
    bind: Function,
    point: Any,
    calls: Any,
    sides: Any,
    integral: Any,
    nodes_move: bool,
    points_move: bool,
    rtol: float,
    order: int,
) -> None:
    """Each node is joined to the one before it. So is each box, unless a jump between them may move with `points`."""
    boxes = list({(x[0].tobytes(), len(x)): x for x in calls}.values())
    paths = boxes if points_move else [np.concatenate(boxes)]
    starts, ways = np.concatenate([x[:-1] for x in paths]), np.concatenate([np.diff(x, axis=0) for x in paths])
    searched = _searched(bind, point, nodes_move, order, irregular(lengths := _length(sides), 0))
    function, moved = searched(point), searched(*nudged((point,)))
    functions = (lambda _, x: function(x)), None if nodes_move else lambda _, x: moved(x)
    with np.errstate(all="ignore"):
        means = abs(np.ravel(integral)) / lengths.prod()
    if has_moving_jump(*functions, (np.zeros(len(starts), int), starts, ways), lengths[None], means[None], rtol):
        raise NoDerivative(f"{_JUMPS} Use nquad.")
    refuse_stairs(lambda p: np.ravel(np.real(bind(p)(boxes[0]))), point)
