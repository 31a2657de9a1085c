"""The implicit function theorem: the derivative of a root, and of a minimum as the root of its KKT conditions.

Take the Jacobian J of the residual r at the root, and hold it constant. Then each step `x -= solve(J, r(x))` leaves the
value where it is, and makes one more order of its derivatives right. So the steps are simply recorded.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.api.jacobians import jacobian
from tinyad.api.transforms import grad, jvp, stop_gradient
from tinyad.recorder.rules import closure_convert, derivative_order, is_active, unfollowed, with_derivative_of
from tinyad.rules._callbacks import Function, NoDerivative, copies, packed, unpacked

MAX_UNKNOWNS = 5000
NOT_CONVERGED = "It did not converge, so there is no solution to differentiate."
_SINGULAR = "The Jacobian at its solution is singular, so the solution has no derivative."
_NOT_SMOOTH = "It stopped short of a solution, or at a kink or a jump of the function, where there is no derivative."
_STALLED = "It reports success, but did not converge to a minimum. Try another start, method or scaling."
_SADDLE = "It stopped at a saddle or a maximum, so it did not converge to a minimum. Try another start."
_MAX_CONDITION = 1e14
_CLOSE = 1e-6  # a Newton step that is relatively this short shows that the point is a solution
_NEAR = 1e-3  # and one this short, that a solver with its usual tolerance may have stopped there
_FAR = 1e-2  # a minimum that is relatively this far inside the limit that a solver stopped on shows a stall
_MAX_CHANGE = 0.25  # of the Jacobian over a Newton step. Near a multiple root it is a half or more


def root_of(
    residual: Function,
    root: Any,
    has_converged: Any = True,
    is_elementwise: bool = False,
    check: Function | None = None,
) -> Any:
    """The constant `root`, with the derivative that keeps `residual(root)` at zero. Raises NoDerivative.

    `has_converged` is the solver's verdict, or None if it gives none. Unless it is true, a Newton step must be short.
    `check(jacobian, newton_step)` may raise NoDerivative for reasons of its own.
    """
    shape, is_complex = np.shape(root), np.iscomplexobj(root)

    def shaped(x: Any) -> Any:
        return unpacked(x, is_complex).reshape(shape) if shape else unpacked(x, is_complex)[0]

    def flat(value: Any) -> Any:
        return packed(np.ravel(np.asarray(value)) * 1.0, is_complex)

    bind, parameters = closure_convert(lambda x: flat(residual(shaped(x.copy()))))
    active, x, is_diagonal = bind(parameters), np.asarray(flat(root), float), is_elementwise and not is_complex
    inverse, matrix, step = unfollowed(_checked_inverse, bind, stop_gradient(parameters), x, has_converged, is_diagonal)
    if check:
        unfollowed(check, matrix, step)
    for _ in range(derivative_order()):
        left = active(x)
        x = x - _applied(inverse, left - stop_gradient(left))
    return with_derivative_of(root, shaped(x))


def _applied(inverse: Any, vector: Any) -> Any:
    return inverse * vector if inverse.ndim == 1 else inverse @ vector


def _checked_inverse(bind: Function, parameters: Any, x: Any, has_converged: Any, is_diagonal: bool) -> Any:
    """The Jacobian's inverse, the Jacobian, and the Newton step that tests them.

    The parameters are off by a rounding error, so that there is a step.
    """
    residual, rounded = bind(parameters), bind(parameters * (1 + 1e-15 * (2 + np.cos(np.arange(len(parameters))))))

    def slopes(x: Any) -> Any:
        return jvp(residual, (x,), (np.ones_like(x),))[1] if is_diagonal else _dense_jacobian(residual, x)

    with np.errstate(all="ignore"):
        inverse = _inverse(matrix := slopes(x), _SINGULAR if has_converged in (True, None) else NOT_CONVERGED)
        step = _applied(inverse, rounded(x))
        allowed = _NEAR * max(abs(x).max(), 1) if has_converged is None else _CLOSE * max(abs(x).max(), _CLOSE**0.5)
        if not has_converged and not np.all(abs(step) <= allowed):
            raise NoDerivative(NOT_CONVERGED)
        if not np.any(x - step != x):
            return inverse, matrix, -step
        try:
            next_step, change = _applied(inverse, residual(x - step)), _applied(inverse, slopes(x - step) - matrix)
        except (ValueError, ArithmeticError):
            raise NoDerivative(_NOT_SMOOTH) from None
        if not np.all(abs(change if is_diagonal else np.trace(change)) < _MAX_CHANGE):
            raise NoDerivative(_SINGULAR)
        if not abs(next_step).max() <= abs(step).max() / 2 + _CLOSE * max(abs(x).max(), 1):
            raise NoDerivative(_NOT_SMOOTH)
    return inverse, matrix, -step


def _dense_jacobian(residual: Function, x: Any) -> Any:
    if len(x) > MAX_UNKNOWNS:
        raise NoDerivative(
            f"It has {len(x)} unknowns, and its rule forms a dense Jacobian of at most {MAX_UNKNOWNS}. "
            "Give the solve a rule with tinyad.custom_derivative and a sparse solver."
        )
    return jacobian(residual)(x)


def _inverse(matrix: Any, reason: str) -> Any:
    """A vector stands for a diagonal matrix. The test does not depend on the units of equations or unknowns."""
    if not np.isfinite(matrix).all():
        raise NoDerivative(_NOT_SMOOTH)
    if matrix.ndim == 1:
        if not matrix.all():
            raise NoDerivative(reason)
        return 1 / matrix
    if matrix.shape[0] != matrix.shape[1]:
        raise NoDerivative("It has not as many equations as unknowns. Use least_squares.")
    rows = abs(matrix).max(axis=1, keepdims=True)
    columns = abs(matrix / rows).max(axis=0, keepdims=True)
    try:
        inverse = np.linalg.inv(matrix / rows / columns)
    except np.linalg.LinAlgError:
        raise NoDerivative(reason) from None
    if not abs(inverse).sum(axis=1).max() < _MAX_CONDITION:
        raise NoDerivative(reason)
    return inverse / columns.T / rows.T


def minimum_of(
    objective: Function, x: Any, limits: list[tuple[Function, Any, Any]], has_converged: Any, tolerance: float
) -> Any:
    """The constant vector `x`, with the derivative that keeps it a minimum. Raises NoDerivative.

    Each limit `(function, low, high)` asks that `low <= function(x) <= high`. Those that bind go on binding.
    `tolerance` is the loosest that the solver was given.
    """
    count, sides, widths = len(x), [], []
    for function, low, high in limits:
        size = np.size(unfollowed(copies(function)[1], x.copy()))
        low, high = (np.broadcast_to(np.ravel(np.asarray(end, float)), size) for end in (low, high))
        for sign, end, is_posed in ((1.0, low, np.isfinite(low)), (-1.0, high, np.isfinite(high) & (low != high))):
            if is_posed.any():
                sides.append((function, np.flatnonzero(is_posed), sign, end[is_posed]))
                widths.append(stop_gradient(high[is_posed] - low[is_posed]))

    def lagrangian(z: Any) -> Any:
        total, start = np.sum(objective(z[:count].copy())), count
        for function, rows, sign, end in sides:
            slack = sign * (np.ravel(np.asarray(function(z[:count].copy())))[rows] - end)
            total, start = total - np.sum(z[start : start + len(rows)] * slack), start + len(rows)
        return total

    conditions, height = grad(lagrangian), copies(objective)[1]
    z, is_free, retreat = x, np.ones(count, bool), 0.0
    if sides:
        z, is_free, retreat = unfollowed(_binding, copies(conditions)[1], x, np.concatenate(widths))

    allowed = max(_NEAR, 10 * tolerance)  # a solver's test of convergence only estimates its error

    def check(matrix: Any, step: Any) -> None:
        if _downward_curvatures(matrix[np.ix_(is_free, is_free)]) > np.count_nonzero(is_free[count:]):
            raise NoDerivative(_SADDLE)  # each limit that binds accounts for one
        if retreat > max(_FAR, allowed) or _is_short_of(height, x, step[:count], allowed):
            raise NoDerivative(_STALLED)

    residual = (lambda z: np.where(is_free, conditions(z), z)) if sides else conditions
    return root_of(residual, z, has_converged, check=check)[:count]


def _downward_curvatures(matrix: Any) -> int:
    """How many eigenvalues are negative. Scaling keeps their signs, and takes the units out of the test."""
    scale = np.sqrt(abs(matrix).max(axis=1))
    return int(np.count_nonzero(np.linalg.eigvalsh(matrix / scale / scale[:, None]) < -1e-10))


def _is_short_of(objective: Function, x: Any, step: Any, allowed: float) -> bool:
    """Whether `x + step` is too far off in both place and value. Below 1, solvers take their tolerances as absolute."""
    if np.all(abs(step) <= allowed * np.maximum(abs(x), 1)):
        return False
    here, there = (np.sum(objective(point)) for point in (x.copy(), x + step))
    return bool(abs(here - there) > allowed * max(abs(here), 1))


def _binding(conditions: Function, x: Any, widths: Any) -> tuple[Any, Any, float]:
    """`x` with the multipliers after it, which of those are not simply zero, and how far it must retreat from a limit.

    A solver may stop short of a limit that binds, or on one that does not. So this takes an active-set method through
    the quadratic model at `x`. The retreat is relative to the size of `x`, or to the limit's width if that is less.
    """
    count, z, is_equality = len(x), np.concatenate([x, np.zeros(len(widths))]), widths == 0
    (slope, excess), matrix = np.split(conditions(z), [count]), _dense_jacobian(conditions, z)
    if not np.isfinite(matrix).all() or not np.isfinite(slope).all():
        raise NoDerivative(_NOT_SMOOTH)
    normals, slack = -matrix[count:, :count], -excess
    margin = 1e-10 * abs(normals) @ (abs(x) + 1e-3 * abs(x).max())
    binds = is_equality | (slack <= margin)
    for _ in range(2 * len(binds) + 2):
        held, z[count:] = normals[binds], 0
        z[count:][binds] = np.linalg.lstsq(held.T, slope)[0]
        curvature = _dense_jacobian(conditions, z)[:count, :count]
        damping = 1e-10 * np.where(np.diag(curvature), abs(np.diag(curvature)), abs(slope).max() + 1e-100)
        system = np.block([[curvature + np.diag(damping), -held.T], [held, np.zeros((len(held), len(held)))]])
        try:
            step, multipliers = np.split(np.linalg.solve(system, -np.concatenate([slope, slack[binds]])), [count])
        except np.linalg.LinAlgError:
            raise NoDerivative(_SINGULAR) from None
        z[count:][binds] = multipliers
        approach, pulls = -normals @ step, np.where(is_equality, 0, z[count:])
        if (is_crossed := ~binds & (approach > slack + margin)).any():
            binds[np.flatnonzero(is_crossed)[np.argmin(slack[is_crossed] / approach[is_crossed])]] = True
        elif pulls.min() < 0:
            binds[np.argmin(pulls)] = False
        else:
            is_left = ~binds & (slack <= margin) & (approach < 0)
            retreats = -approach[is_left] / np.minimum(widths, abs(normals) @ np.maximum(abs(x), 1))[is_left]
            return z, np.concatenate([np.ones(count, bool), binds]), retreats.max(initial=0)
    raise NoDerivative(_NOT_SMOOTH)


def vertex_of(limits: list[tuple[Any, Any, Any]], x: Any) -> Any:
    """The constant `x`, with the derivative that keeps it on each of `low <= matrix @ x <= high` that it is on."""
    if not is_active(limits):
        return x
    if len(x) > MAX_UNKNOWNS:
        raise NoDerivative(f"It has {len(x)} unknowns, and its rule for the constraints takes {MAX_UNKNOWNS}.")
    rows, ends, is_equality = [], [], []
    for given, low, high in limits:
        matrix = given.toarray() if hasattr(given, "toarray") else np.array(given, float, ndmin=2)
        low, high = (np.broadcast_to(np.ravel(np.asarray(end, float)), len(matrix)) for end in (low, high))
        margin = 1e-9 * abs(matrix) @ (abs(x) + 1e-3 * abs(x).max())
        is_low, is_high = matrix @ x - low <= margin, high - matrix @ x <= margin
        rows.append(matrix[binds := is_low | is_high])
        ends.append(np.where(is_low, low, high)[binds])
        is_equality.append((low == high)[binds])
    matrix, end, is_held = map(np.concatenate, (rows, ends, is_equality))
    constant = stop_gradient(matrix)
    rank = np.linalg.matrix_rank(constant[is_held]) if is_held.any() else 0  # equations may repeat each other
    if rank + np.count_nonzero(~is_held) != len(x) or np.linalg.matrix_rank(constant) < len(x):
        raise NoDerivative("Its solution is degenerate, so it has no derivative in the constraints.")
    moving, inverse = x, np.linalg.pinv(constant)
    for _ in range(derivative_order()):
        left = matrix @ moving - end
        moving = moving - inverse @ (left - stop_gradient(left))
    return moving
