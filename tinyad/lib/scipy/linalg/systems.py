"""Dense linear systems, least squares, and the factorizations behind them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.frontend.calls import call, compiled, truth
from tinyad.frontend.control import branch
from tinyad.frontend.control.iteration import unpack
from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder, fail, refuse
from tinyad.frontend.values import Array, Scalar, dtypes, ir_value, scalar
from tinyad.frontend.values.containers import materialised
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import ad, cf, extern
from tinyad.ir.ops.extern import Routine
from tinyad.lib.complexes import algebra, pairs
from tinyad.lib.core import arrays, batches
from tinyad.lib.core.arrays import as_array
from tinyad.lib.core.batches import flipped
from tinyad.lib.core.routines import as_ufunc, attach, invoke, routine, scipy_module
from tinyad.lib.numpy import least_squares, linalg, norms
from tinyad.lib.numpy.linalg import solve_lower, solve_upper, solve_with
from tinyad.lib.numpy.ufuncs import choose
from tinyad.lib.scipy.linalg.wrapping import checked, in_common_dtype, one_matrix, scipy_function, square

Arrays = Sequence[Array]

_TRANSPOSES = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}


def _is_transposed(trans: Any) -> bool:
    if (given := static(trans, "trans")) not in _TRANSPOSES:
        fail(ValueError, f"invalid trans: {given!r}")
    return _TRANSPOSES[given]


def _with_unit_diagonal(a: Array) -> Any:
    return choose(batches.identity(a.shape[-1], dtypes.BOOL), 1, a)


# Triangles and Cholesky factors


@scipy_function("solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a, is_transposed = square(a, check_finite), _is_transposed(trans)
    if pairs.has_complex((a, b)):
        a = np.tril(a) if static(lower, "lower") else np.triu(a)
        a = np.where(batches.identity(a.shape[-1], dtypes.BOOL), 1, a) if static(unit_diagonal, "unit_diagonal") else a
        a = batches.adjoint(a) if static(trans, "trans") in (2, "C") else a.swapaxes(-1, -2) if is_transposed else a
        return np.linalg.solve(a, checked(b, check_finite))
    a = _with_unit_diagonal(a) if static(unit_diagonal, "unit_diagonal") else a
    solver = solve_lower if bool(static(lower, "lower")) != is_transposed else solve_upper
    return solve_with(solver, flipped(a) if is_transposed else a, checked(b, check_finite))


@scipy_function("cholesky")
def cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return np.linalg.cholesky(square(a, check_finite), upper=not static(lower, "lower"))


@functools.cache
def _sample_factor() -> Any:
    """Before SciPy 1.18, the other triangle holds the matrix's own entries, as in LAPACK, and the flag is no array."""
    return scipy_module("linalg").cho_factor(np.eye(2) + 1)


@implements("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> tuple[Any, Any]:
    a, lower = square(a, check_finite), static(lower, "lower")
    factor = cholesky(a, lower, check_finite=False)
    sample, flag = _sample_factor()
    if sample[1, 0]:
        factor = factor + (batches.upper if lower else batches.lower)(a, 0)
    return factor, np.array(lower) if isinstance(flag, np.ndarray) else lower


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    factor, lower = unpack(c_and_lower, 2)
    given = square(factor, check_finite)
    factor = branch(truth(lower), lambda: given, lambda: flipped(given))
    return solve_with(
        lambda c, columns: solve_upper(flipped(c), solve_lower(c, columns)), factor, checked(b, check_finite)
    )


# General matrices


@scipy_function("solve")
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    a, b, transposed = checked(a, check_finite), checked(b, check_finite), static(transposed, "transposed")
    if pairs.has_complex((a, b)) and assume_a in (None, "gen", "general") and not transposed:
        return algebra.solve(a, b)
    if pairs.has_complex((a, b)):
        refuse(
            "scipy.linalg.solve is supported on complex values only without assume_a and transposed", "Leave them out."
        )
    a = square(a, check_finite=False)
    if assume_a in (None, "gen", "general", "banded"):
        return solve_with(linalg.solve_general, flipped(a) if transposed else a, b)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower, check_finite=False), lower), b, check_finite=False)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        return solve_with(linalg.solve_general, batches.mirrored(a if static(lower, "lower") else flipped(a)), b)
    if assume_a in ("lower triangular", "upper triangular"):
        return solve_triangular(a, b, int(transposed), assume_a.startswith("lower"), check_finite=False)
    refuse(f"scipy.linalg.solve is not supported with assume_a={assume_a!r}", "Leave it out.")


def _like_numpy(name: str) -> None:
    @scipy_function(name)
    def function(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
        a = checked(a, check_finite)
        square(pairs.parts(a)[0], check_finite=False)
        return call(getattr(np.linalg, name), a)


_like_numpy("inv")
_like_numpy("det")


@implements("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    """SciPy leaves the length of a vector to BLAS, whose squares neither overflow nor underflow."""
    a, ord = checked(a, check_finite), ord if isinstance(ord, Scalar) else static(ord, "the order of a norm")
    size = norms.norm(a, ord, axis, keepdims)
    if a.ndim != 1 or a.dtype.kind != "f" or axis is not None or static(keepdims, "keepdims"):
        return size
    if (is_length := ord is None or ord == 2) is False:
        return size

    def rescaled() -> Any:
        unit = as_ufunc(ad.stop)(abs(a).max())
        unit = materialised(choose(unit < np.inf, unit, 1))
        return norms.norm(a / unit) * unit

    least = float(np.finfo(a.dtype).tiny) ** 0.25
    is_extreme = ((size < least) | (size > 1 / least)) & (a != 0).any() & is_length
    is_usual = builder().emit(cf.expect, builder().negate(ir_value(is_extreme, dtypes.BOOL)))
    return branch(truth(scalar(is_usual, dtypes.BOOL)), lambda: size, rescaled)


def _run_lu(xp: Any, a: Any) -> Sequence[Any]:
    return tuple(scipy_module("linalg").lu_factor(a, check_finite=False))


@compiled
def _row_order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for row, other in enumerate(pivots):
        order[row], order[other] = order[other], order[row]
    return order


def _lu_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    """Nothing is divided by the last pivot, which is zero when the factors are used to find a null vector.

    At any other zero pivot the factors jump, and their derivative is NaN.
    """
    (both,), order = outputs, _row_order(inputs[1])
    left = materialised(batches.lower(_with_unit_diagonal(both)))
    is_last = call(np.arange, both.shape[0]) == both.shape[0] - 1
    is_zero = materialised(np.diagonal(both) == 0)
    divisor = materialised(np.where(batches.identity(both.shape[0], dtypes.BOOL) & (is_last | is_zero), 1, both))
    reduced = solve_lower(left, tangents[0][order])
    core = materialised(batches.lower(flipped(solve_lower(flipped(divisor), flipped(reduced))), 0))
    change = left @ core + batches.upper(reduced - core @ batches.upper(both))
    return [change * choose((is_zero & ~is_last).any(), both.dtype.type(np.nan), 1)]


_LU = extern.publish(Routine("lu", _run_lu, key="lu"))
_LU_RULES = routine("lu_rules", None, _lu_forward)


@implements("scipy.linalg.lu_factor")
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> tuple[Array, Array]:
    a = one_matrix(square(a, check_finite), "lu_factor")
    both, pivots = invoke(_LU, [a], (a.shape, a.dtype), (a.shape[:1], np.dtype(np.int32)))
    return attach(_LU_RULES, a, pivots, both), pivots


@implements("scipy.linalg.lu_solve")
def lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    both, pivots = unpack(lu_and_piv, 2)
    order, is_transposed = _row_order(as_array(pivots)), _is_transposed(trans)

    def solver(lu: Array, columns: Array) -> Array:
        unit = _with_unit_diagonal(one_matrix(lu, "lu_solve"))
        if not is_transposed:
            return solve_upper(lu, solve_lower(unit, columns[order]))
        x = Array.allocate(columns.shape, columns.dtype, zeroed=True)
        x[order] = solve_upper(flipped(unit), solve_lower(flipped(lu), columns))
        return x

    return solve_with(solver, square(both, check_finite=False), checked(b, check_finite))


@implements("scipy.linalg.lu")
def lu(
    a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True, p_indices: Any = False
) -> Any:
    a = one_matrix(checked(a, check_finite), "lu")
    batches.require(a.shape[0] == a.shape[1], UnsupportedError, "scipy.linalg.lu is supported only on square matrices")
    both, pivots = lu_factor(a, check_finite=False)
    places, left, right = np.argsort(_row_order(pivots)), batches.lower(_with_unit_diagonal(both)), batches.upper(both)
    if static(permute_l, "permute_l"):
        return left[places], right
    identity = batches.identity(a.shape[0], both.dtype)
    return places.astype(np.int32) if static(p_indices, "p_indices") else identity[places], left, right


# Least squares


@implements("scipy.linalg.qr")
def qr(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    if static(pivoting, "pivoting") or mode not in ("full", "economic", "r"):
        refuse("scipy.linalg.qr is not supported with pivoting, or with mode='raw'")
    q, r = least_squares.qr(checked(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@scipy_function("pinv")
def pinv(a: Any, *, rtol: Any = None, check_finite: Any = True) -> Any:
    (a,) = in_common_dtype(checked(a, check_finite))
    return np.linalg.pinv(a, arrays.larger(*a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol)


@implements("scipy.linalg.pinvh")
def pinvh(a: Any, *, rtol: Any = None, lower: Any = True, check_finite: Any = True) -> Any:
    a = square(a, check_finite)
    return pinv(batches.mirrored(a if static(lower, "lower") else flipped(a)), rtol=rtol, check_finite=False)


@functools.cache
def _pads_residues() -> bool:
    """Since SciPy 1.18, a tall system's residues are always an array, of NaN if its rank is short."""
    return bool(scipy_module("linalg").lstsq(np.zeros((3, 2)), np.ones(3))[1].size)


@implements("scipy.linalg.lstsq")
def lstsq(
    a: Any, b: Any, cond: Any = None, overwrite_a: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    a, b = batches.as_floats(one_matrix(checked(a, check_finite), "lstsq"), checked(b, check_finite))
    arrays.require_shape(b.shape[:1], a.shape[:1], "lstsq: b has {} rows, and a {}")
    x, squares, rank, values = least_squares.lstsq(a, b, -1 if cond is None else cond)
    if _pads_residues():
        nan = call(np.full, b.shape[1:], np.nan, x.dtype)
        fitted = branch(truth(squares.shape[0] > 0), lambda: call(np.reshape, squares, b.shape[1:]), lambda: nan)
        return x, branch(truth(a.shape[0] > a.shape[1]), lambda: fitted, lambda: squares), call(np.int64, rank), values
    has_one = b.ndim == 1 and truth(squares.shape[0] == 1)
    return x, branch(has_one, lambda: squares[0], lambda: squares), call(int, rank), values
