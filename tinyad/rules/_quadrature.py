"""Adaptive quadrature, by Leibniz's rule. `dblquad`, `tplquad` and `nquad` are followed into `quad`."""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import Any

import numpy as np
from scipy import integrate

from tinyad import options
from tinyad.analysis.continuity import may_jump_below
from tinyad.api.jacobians import jacobian
from tinyad.api.transforms import stop_gradient
from tinyad.ir.errors import UnsupportedError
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
from tinyad.rules._callbacks import (
    Function,
    NoDerivative,
    arguments,
    as_tuple,
    barred,
    copies,
    noting,
    packed,
    unpacked,
)
from tinyad.rules._extra_calls import ExtraCalls
from tinyad.rules._jumps import first_kink, integrand_jumps

_FEW = 16  # so many derivatives are each integrated on their own, and more on one mesh
_NODES = 21  # of one interval
_MIN_LIMIT = 200
_LOOSE = 1e-5  # an integral that missed its tolerance has still converged if it is relatively this good
_SETTINGS = ("epsabs", "epsrel", "limit", "weight", "wvar", "maxp1", "limlst")
_WEIGHTS: dict[str, Function] = {
    "cos": lambda x, w: np.cos(w * x),
    "sin": lambda x, w: np.sin(w * x),
    "cauchy": lambda x, w: 1 / (x - w),
}


@replaces(integrate.quad, integrate.quad_vec)
def _quad(solver: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = arguments(solver, args, kwargs)
    if given.get("complex_func"):  # which integrates the two parts
        return follow_into(solver, *args, **kwargs)
    (name, function), visited = next(iter(given.items())), set[float]()
    is_watched = callable(function) and not isinstance(function, tuple) and given.get("workers", 1) == 1
    value, error, *rest = constant(solver, **given | ({name: noting(function, 0, visited)} if is_watched else {}))
    given["visited"] = np.sort(stop_gradient(np.array(list(visited))))
    absolute, relative, size = stop_gradient((given["epsabs"], given["epsrel"], np.linalg.norm(value)))
    given["tolerance"] = max(relative, absolute / size if size > absolute else 1.0)
    try:
        if not _has_converged(value, error, given) or _diverges(rest):
            raise NoDerivative("It did not converge, so there is no integral to differentiate.")
        with ExtraCalls(given).unseen():
            value = with_derivative_of(value, _integral(value, given))
    except UnsupportedError as reason:
        value = barred(value, solver, given, reason)
    return value, *barred((error, *rest), solver, given, "That part of its result tells how it found the integral.")


def _has_converged(value: Any, error: Any, given: dict[str, Any]) -> bool:
    return bool(error <= max(10 * given["epsabs"], max(10 * given["epsrel"], _LOOSE) * np.linalg.norm(value), 1e-12))


def _diverges(report: list[Any]) -> bool:
    """QUADPACK's extrapolation then gives the finite part, with a small error."""
    return any(isinstance(part, str) and "divergent" in part for part in report)


def _integral(value: Any, given: dict[str, Any]) -> Any:
    """Something with the derivative of the integral."""
    function, args = next(iter(given.values())), as_tuple(given["args"])
    a, b, weight, is_complex = 1.0 * given["a"], 1.0 * given["b"], given.get("weight"), np.iscomplexobj(value)
    if not callable(function) or isinstance(function, tuple):
        raise NoDerivative("Its integrand is native code.")
    if weight in ("cos", "sin") and is_active(given["wvar"]):
        return _with_moving_frequency(value, function, args, given)
    if is_active(given.get("wvar")) or (weight and weight not in _WEIGHTS and is_active(a, b)):
        raise NoDerivative("Its weight function has no derivative. Put the weight in the integrand.")

    def integrand(x: Any) -> Any:
        return packed(np.ravel(np.asarray(function(x, *args))) * 1.0, is_complex)

    points = () if given["points"] is None or weight else given["points"]
    ends = [a, *sorted((1.0 * x for x in points if min(a, b) < x < max(a, b)), reverse=bool(b < a)), b]
    total = np.zeros(np.size(value) * (1 + is_complex))
    for low, high in itertools.pairwise(ends):
        total = total + _piece(integrand, low, high, len(total), given)
    return unpacked(total, is_complex).reshape(np.shape(value))[()]


def _with_moving_frequency(value: Any, function: Function, args: Any, given: dict[str, Any]) -> Any:
    """By the addition theorem, the change of the frequency goes into the integrand."""
    frequency, name, total = stop_gradient(given["wvar"]), next(iter(given)), 0.0
    change, other, sign = given["wvar"] - frequency, *(("sin", -1) if given["weight"] == "cos" else ("cos", 1))
    for weight, factor in ((given["weight"], np.cos), (other, lambda angle: sign * np.sin(angle))):
        posed = {name: lambda x, factor=factor: function(x, *args) * factor(change * x), "args": ()}
        total = total + _integral(value, given | posed | {"weight": weight, "wvar": frequency})
    return total


def _piece(integrand: Function, a: Any, b: Any, size: int, given: dict[str, Any]) -> Any:
    low, high, weight = stop_gradient(a), stop_gradient(b), given.get("weight")
    settings = stop_gradient({name: given[name] for name in _SETTINGS if name in given})
    moving = [(end, other, sign) for end, other, sign in ((a, high, -1), (b, low, 1)) if _moves(end)]
    active, frozen = copies(integrand) if moving else (integrand, integrand)
    for end, other, sign in () if weight else moving:
        if unfollowed(_is_singular, frozen, stop_gradient(end), other):
            middle = _inside(stop_gradient(end), other, 0.5)
            if derivative_order() > 1:  # the nodes by the singularity move, so they must keep clear of any kink
                search = _inside(stop_gradient(end), other, 1e-5), middle, given["tolerance"], derivative_order()
                if np.isfinite(kink := unfollowed(first_kink, frozen, size, *search)):
                    middle = _inside(stop_gradient(end), kink, 0.5)
            rest = _piece(integrand, middle if sign < 0 else a, b if sign < 0 else middle, size, given)
            count = unfollowed(_enough_nodes, frozen, stop_gradient(end), middle, settings["epsrel"])
            return rest - sign * _from_singularity(active, end, middle, count)

    total = np.zeros(size)
    if low != high and is_active(integrand):
        slopes, parameters, has_decisions = _slopes(integrand, _somewhere(low, high), size)
        visited = given["visited"][(given["visited"] > min(low, high)) & (given["visited"] < max(low, high))]
        # They crowd at whatever the value resolved, so some are enough where there are many, or where all is smooth.
        tried = visited[:: min(1 + len(visited) // 1024, _NODES // 3) if has_decisions else _NODES // 3]
        total = _between_constants(slopes, parameters, low, high, size, settings | {"visited": tried})
        total = total + (_jump_terms(integrand, low, high, size, given | {"visited": visited}) if has_decisions else 0)
    nodes, shares = np.polynomial.legendre.leggauss((derivative_order() + 1) // 2)
    for end, other, sign in moving:  # the integral over the limit's displacement, which is zero long
        inside, displacement = _inside(stop_gradient(end), other, 1e-14), end - stop_gradient(end)
        for node, share in zip(nodes, shares, strict=True):
            x = inside + displacement * (1 + node) / 2
            weighted = active(x) * _WEIGHTS[weight](x, given["wvar"]) if weight else active(x)
            total = total + sign * share / 2 * displacement * weighted
    return total


def _jump_terms(integrand: Function, low: float, high: float, size: int, given: dict[str, Any]) -> Any:
    inside, weight, total = given["visited"], given.get("weight"), 0.0
    ends = [_inside(end, other, 1e-12) for end, other in ((low, high), (high, low)) if np.isfinite(end)]
    points = np.unique([*inside[::_NODES], *inside[-1:], *ends])[:: 1 if low < high else -1].tolist()
    for x, term in integrand_jumps(integrand, size, points, given["tolerance"], inside):
        if weight and weight not in _WEIGHTS:
            raise NoDerivative("Its integrand jumps at a point that moves. Put the weight in the integrand.")
        total = total + (term * _WEIGHTS[weight](x, given["wvar"]) if weight else term)
    return total


def _moves(end: Any) -> bool:
    return is_active(end) and bool(np.isfinite(end))


def _inside(end: float, other: float, share: float) -> float:
    """A point near one end, in the interval."""
    length = other - end if np.isfinite(other) else np.copysign(max(abs(end), 1), other)
    return float(np.nextafter(end + share * length, other))


def _is_singular(integrand: Function, end: float, other: float) -> bool:
    """Towards an end, a smooth function changes a thousand times less over a distance a thousand times shorter."""
    with np.errstate(all="ignore"):
        far, near, nearest = (integrand(_inside(end, other, share)) for share in (1e-4, 1e-7, 1e-10))
        return not np.all(abs(nearest - near) <= 0.01 * abs(near - far) + 1e-9 * abs(far))


def _from_singularity(integrand: Function, end: Any, other: float, count: int) -> Any:
    """Leibniz's terms are both infinite there. These nodes move with the limit, and a square root is smooth on them."""
    nodes, shares = np.polynomial.legendre.leggauss(count)
    pairs = zip(((1 + nodes) / 2).tolist(), shares.tolist(), strict=True)
    return (other - end) * sum(share * v * integrand(end + (other - end) * v**2) for v, share in pairs)


def _enough_nodes(integrand: Function, end: float, other: float, tolerance: float) -> int:
    """No more than that, since rounding errors grow near the singularity."""
    coarse = _from_singularity(integrand, end, other, 8)
    for count in (16, 32, 64, 128):
        fine = _from_singularity(integrand, end, other, count)
        if abs(fine - coarse).max() <= (max(tolerance, 1e-9) if count < 64 else _LOOSE) * abs(fine).max():
            return count
        coarse = fine
    raise NoDerivative("Its integrand is too singular at a limit that moves. Remove that by a change of variable.")


def _between_constants(slopes: Function, parameters: Any, low: float, high: float, size: int, settings: Any) -> Any:
    """The Taylor polynomial of the integral in all that the integrand reaches. Each coefficient is an integral."""
    point, coefficients = stop_gradient(parameters), []
    for order in range(1, derivative_order() + 1):
        try:
            coefficients.append(unfollowed(_integrated, slopes, point, low, high, settings) / math.factorial(order))
        except (ValueError, ArithmeticError) as error:
            raise NoDerivative(f"Its derivative cannot be integrated: {error}") from None
        slopes = jacobian(slopes)
    # Some numbers only lie within the integrand's reach, such as those it has logged, and may have no derivative.
    is_used = np.any([np.moveaxis(c != 0, -1, 0).any(axis=tuple(range(1, c.ndim))) for c in coefficients], axis=0)
    change, total = (parameters - point)[is_used], 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient[np.ix_(np.arange(size), *[is_used] * (coefficient.ndim - 1))]) @ change
    return total


def _slopes(integrand: Function, x: float, size: int) -> tuple[Function, Any, bool]:
    """`(slopes, parameters, may_jump)`. `slopes(parameters, x)` is the Jacobian in those, compiled if it can be."""
    if not options.active.record:
        with contextlib.suppress(UnsupportedError):
            return _compiled_slopes(integrand, x, size)
    bind, parameters = closure_convert(integrand)
    return jacobian(lambda p, x: bind(p)(x)), parameters, True


def _compiled_slopes(integrand: Function, x: float, size: int) -> tuple[Function, Any, bool]:
    kernel, inputs = enter_unasked(integrand, (x,))
    active = tuple(k for k, given in enumerate(inputs) if is_active(given))
    if kernel.written or not active or not all(np.asarray(inputs[k]).dtype == float for k in active):
        raise UnsupportedError("the integrand has effects, or its parameters are not plain")
    parameters = np.concatenate([np.ravel(inputs[k]) for k in active])
    constants = [stop_gradient(given) if k in active else given for k, given in enumerate(inputs)]

    def slopes(p: Any, at: float) -> Any:
        given, start = [at if value is x else value for value in constants], 0
        for k in active if derivative_order() else ():  # only a higher derivative gives it another p
            part, start = p[start : start + np.size(given[k])], start + np.size(given[k])
            given[k] = part.reshape(np.shape(given[k])).copy() if isinstance(given[k], np.ndarray) else part[0]
        rows = (kernel.gradients("an integrand", given, active, [seed]) for seed in np.eye(size))
        return np.array([np.concatenate(row, axis=None) for row in rows])

    unfollowed(slopes, None, x)  # which is where a derivative that does not compile is refused
    return slopes, parameters, may_jump_below(kernel.body, derivative_order())


def _integrated(integrand: Function, point: Any, low: float, high: float, settings: dict[str, Any]) -> Any:
    """A derivative has other units than the value, so it is held to the relative tolerance as far as it can be."""
    known: dict[float, Any] = {}

    def at(x: float) -> Any:
        if x not in known:
            known[x] = integrand(point, float(x))
        return known[x]

    relative, is_weighted = max(settings["epsrel"], 1e-13) if settings["epsrel"] else 1e-10, settings.get("weight")
    asked = {name: settings[name] for name in _SETTINGS if name in settings}
    asked |= {"epsrel": relative, "limit": max(int(settings["limit"]), _MIN_LIMIT), "full_output": True}
    first = at(_somewhere(low, high))

    def between(a: float, b: float, least: Any) -> Any:
        """Rows for the integrals, their errors, and whether they diverge."""
        if first.size > _FEW and not is_weighted:
            limit = asked["limit"] + 50 * first.size
            value, error = integrate.quad_vec(at, a, b, least.max(), relative, "max", limit=limit)
            return np.array(np.broadcast_arrays(value.ravel(), error, 0))
        posed = (asked if is_weighted and np.isinf(b - a) else asked | {"epsabs": part} for part in least)
        results = (integrate.quad(lambda x, k=k: at(x).flat[k], a, b, **own) for k, own in enumerate(posed))
        return np.array([(value, error, _diverges(rest)) for value, error, *rest in results]).reshape(-1, 3).T

    found = between(low, high, np.full(first.size, 1e-200))
    with np.errstate(all="ignore"):
        breaks = _passed_over(at, np.sort(list(known)), settings["visited"], relative)
    if breaks and (not is_weighted or is_weighted in _WEIGHTS):
        sizes = np.maximum(abs(found[0]), np.trapezoid([abs(at(x).ravel()) for x in breaks], breaks, axis=0))
        least = relative * sizes / len(breaks) + 1e-200
        ends = [low, *sorted(breaks, reverse=bool(high < low)), high]
        again = np.sum([between(a, b, least) for a, b in itertools.pairwise(ends)], axis=0)
        # Breaks can spoil the extrapolation at a singularity, so they count only where they find something.
        found = np.where(abs(again[0] - found[0]) > again[1] + found[1], again, found)
    rounding = 1e-12 * np.median([abs(value).max() for value in known.values()]) * min(abs(high - low), 1)
    if not (_has_converged(abs(found[0]).max(), error := found[1].max(), settings) or error < rounding) or any(
        found[2]
    ):
        raise NoDerivative("The integral of its derivative does not converge.")
    return found[0].reshape(first.shape)


def _passed_over(at: Function, nodes: Any, visited: Any, tolerance: float) -> list[float]:
    """The value's points on either side of each edge of a pulse that lies between the derivative's `nodes`."""
    known = np.array([at(node).ravel() for node in nodes.tolist()])
    usual = np.median(abs(known), axis=0)

    def interpolated(x: float, reach: int) -> Any:
        gap = np.searchsorted(nodes, x)
        near = nodes[chosen := slice(max(gap - reach, 0), gap + reach)]
        return np.nanprod((x - near) / (near[:, None] - near + np.diag(near * np.nan)), axis=1) @ known[chosen]

    def is_surprise(x: float) -> bool:
        value, fine, coarse = at(x).ravel(), interpolated(x, 6), interpolated(x, 5)
        return bool(np.any(abs(value - fine) > 10 * abs(fine - coarse) + tolerance * (abs(value) + usual)))

    points = np.union1d(nodes, visited)
    is_new = ~np.isin(points, nodes)
    edges = np.flatnonzero(np.diff([new and is_surprise(x) for x, new in zip(points.tolist(), is_new, strict=True)]))
    return list(map(float, np.union1d(points[edges], points[edges + 1])))


def _somewhere(low: float, high: float) -> float:
    """A point inside, away from the middle, where a singularity may lie."""
    return next((_inside(end, other, 0.513) for end, other in ((low, high), (high, low)) if np.isfinite(end)), 0.513)
