"""`tanhsinh` and `cubature` are sums in plain NumPy. They are followed, on nodes that suit the derivative too."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy import integrate

from tinyad.api.transforms import jvp, stop_gradient
from tinyad.ode.jumps import moving_jumps, nudged, probe_for
from tinyad.recorder.rules import closure_convert, constant, follow_into, replaces, unfollowed, with_derivative_of
from tinyad.rules._callbacks import Function, arguments, barred, only
from tinyad.rules._extra_calls import ExtraCalls

_NOT_CONVERGED = "It did not converge, or its derivative did not, so there is no integral to differentiate."
_BOXES = 3  # of the last that were integrated, which is where the error was largest


def _along_probe(bind: Function, point: Any) -> Function:
    """An argument's part of the probe depends on its value alone, since `tanhsinh` drops elements as they converge."""

    def derivative(x: Any, *args: Any) -> Any:
        moves = [(1 + abs(arg)) / (k + 1.3) if arg.dtype.kind == "f" else None for k, arg in enumerate(args)]
        change = jvp(lambda p, *args: bind(p)(*args), (point, x, *args), (*probe_for((point,), 0), None, *moves))[1]
        return np.where(np.isfinite(change), change, 0.0)

    return derivative


@replaces(integrate.tanhsinh)
def _tanhsinh(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, result = arguments(solver, args, kwargs), constant(solver, *args, **kwargs)
    (bind, parameters), quiet, probed = closure_convert(given["f"]), given | {"callback": None}, result
    if not given["log"]:  # a logarithm is never at rest
        posed = {name: stop_gradient(given[name]) for name in ("a", "b", "args")} | {"rtol": 1e-9, "atol": 1e-300}
        with ExtraCalls(given).unseen():
            probed = unfollowed(solver, **quiet | posed | {"f": _along_probe(bind, stop_gradient(parameters))})
    if not np.all(result.success & (probed.success | (abs(probed.error) < 1e-14))):
        return barred(result, solver, given, _NOT_CONVERGED)
    level = max(given["minlevel"], int(np.max([result.maxlevel, probed.maxlevel])))
    proxy = follow_into(solver, **quiet | {"f": bind(parameters), "minlevel": level, "maxlevel": level}).integral
    return only({"integral": with_derivative_of(result.integral, proxy)}, result, solver, given)


@replaces(integrate.cubature)
def _cubature(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given, result = arguments(solver, args, kwargs), constant(solver, *args, **kwargs)
    function, extra, boxes = given["f"], given["args"], []
    bind, parameters = closure_convert(lambda x: function(x, *extra))
    active, point, both = bind(parameters), stop_gradient(parameters), result

    def with_probe(x: Any) -> Any:
        boxes.append(stop_gradient(np.array([x.min(0), x.max(0)])))
        value, change = active(x), unfollowed(_along_probe(bind, point), stop_gradient(x))
        return np.stack([value, stop_gradient(value) + change / 10], -1)

    if result.status == "converged":
        with ExtraCalls(given).unseen():
            both = follow_into(solver, **given | {"f": with_probe, "args": (), "workers": 1})
    if both.status != "converged":
        estimate = barred(result.estimate, solver, given, _NOT_CONVERGED)
    elif unfollowed(_has_moving_jump, bind, point, [boxes[0], *boxes[-_BOXES:]]):
        estimate = barred(result.estimate, solver, given, "Its integrand jumps at a place that moves. Use nquad.")
    else:
        estimate = with_derivative_of(result.estimate, both.estimate[..., 0])
    result.estimate, result.error = estimate, barred(result.error, solver, given, "Its error has no derivative.")
    return result


def _has_moving_jump(bind: Function, point: Any, boxes: list[Any]) -> bool:
    """A plane that cuts through a box meets one of its diagonals."""

    def on_diagonal(function: Function, start: Any, way: Any) -> Function:
        return lambda share: np.ravel(function((start + share * way)[None])).astype(complex).view(float)

    functions = bind(point), bind(*nudged((point,)))
    for box in boxes:
        for start in map(np.array, itertools.product(box[:1, 0], *box.T[1:])):
            line, moved = (on_diagonal(function, start, box.sum(0) - 2 * start) for function in functions)
            with np.errstate(all="ignore"):
                if len(moving_jumps(line, moved, 0.0, 1.0, np.zeros_like(line(0.5)))):
                    return True
    return False
