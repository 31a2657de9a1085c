"""Elementwise functions that are not ufuncs of one result."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.frontend.calls import call
from tinyad.frontend.control.iteration import static_items
from tinyad.frontend.control.specialise import static
from tinyad.frontend.registry import implements, method
from tinyad.frontend.values import Array, Scalar, dtypes, number_type
from tinyad.frontend.values.containers import materialised
from tinyad.ir.core import Value
from tinyad.ir.ops import ad, arith
from tinyad.lib.core import arrays
from tinyad.lib.core.arrays import as_array, deliver, unwrapped
from tinyad.lib.core.routines import as_ufunc
from tinyad.lib.numpy import creation, indexing, reductions
from tinyad.lib.numpy.ufuncs import KERNELS, apply, as_operand, choose, op

FINE_DECIMALS = 6
"""Rounding to so many decimals only tidies a number, as a cast to float32 does, and so keeps its derivative."""
_ROUNDS_INTEGERS_IN_PLACE = np.round(_INTEGERS := np.arange(2)) is _INTEGERS  # as older NumPys do


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if (x is None) != (y is None):
        raise ValueError("either both or neither of x and y should be given")
    return indexing.nonzero(condition) if x is None else choose(condition, x, y)


@implements(np.clip)
@method("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result = unwrapped(arrays.copy(as_array(a)))
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            result = result if bound is None else apply(ufunc, result, _within_range(ufunc, bound, result.dtype))
    return deliver(result, out)


def _within_range(ufunc: np.ufunc, bound: Any, dtype: Any) -> Any:
    """A Python int that clips nothing may lie outside the dtype."""
    given = number_type(bound)
    if not given or not given.weak or given.dtype.kind != "i" or dtype.kind not in "iu":
        return bound
    low, high = dtypes.element_type(dtype).limits
    if isinstance(bound, Scalar):
        return arrays.larger(bound, low) if ufunc is np.maximum else arrays.smaller(bound, min(high, arith.GREATEST))
    return max(bound, low) if ufunc is np.maximum else min(bound, high)


@implements(np.round, np.around)
@method("round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    array, places = as_array(a), int(static(decimals, "the number of decimals"))
    scale = 10.0 ** abs(places)
    if array.dtype.kind == "b":
        return apply(np.rint, array, out=out)
    if array.dtype.kind != "f" and places >= 0:
        rounded = array if _ROUNDS_INTEGERS_IN_PLACE else arrays.copy(array)
    elif places < 0:
        rounded = apply(np.rint, array / scale) * scale
    else:
        rounded = tidied(apply(np.rint, array * scale) / scale, array, places)
    return deliver(unwrapped(as_array(rounded, array.dtype)), out)


def tidied(rounded: Any, original: Any, places: int) -> Any:
    return as_ufunc(ad.surrogate)(rounded, original) if places >= FINE_DECIMALS else rounded


implements(np.fix)(lambda x, out=None: apply(np.trunc, x, out=out))
implements(np.divmod)(lambda x1, x2, /: (apply(np.floor_divide, x1, x2), apply(np.remainder, x1, x2)))
implements(np.isposinf)(lambda x, out=None: apply(np.equal, x, np.inf, out=out))
implements(np.isneginf)(lambda x, out=None: apply(np.equal, x, -np.inf, out=out))


def _as_floats(x: Any, ufunc: np.ufunc | None = None) -> Array:
    array = as_array(x)
    dtype = ufunc.resolve_dtypes((array.dtype, None, None))[0] if ufunc else arrays.inexact(array.dtype)
    return as_array(materialised(as_array(array, dtype)))


@implements(np.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    array = _as_floats(x, np.modf)
    whole = materialised(apply(np.trunc, array))
    fraction = choose(apply(np.isinf, array), 0, array - whole)

    def signed(part: Value, x: Value) -> Value:
        return op(ad.surrogate)(KERNELS[np.copysign](part, x), part)

    return arrays.elementwise(signed, [fraction, array], [array.dtype] * 2, array.dtype), whole


@implements(np.frexp)
def frexp(x: Any, /) -> tuple[Any, Any]:
    array = _as_floats(x, np.frexp)
    is_ordinary = apply(np.isfinite, array) & (array != 0)
    guess = materialised(as_array(choose(is_ordinary, apply(np.floor, apply(np.log2, abs(array))) + 1, 0), np.int32))
    size = abs(apply(np.ldexp, array, -guess))  # the logarithm may have rounded across a whole number
    exponent = materialised(guess + (is_ordinary & (size >= 1)) - (is_ordinary & (size < 0.5)))
    return apply(np.ldexp, array, -exponent), exponent


@implements(np.sinc)
def sinc(x: Any) -> Any:
    """The series near 0 keeps the derivatives right there."""
    angle = materialised(np.pi * _as_floats(x))
    is_near = materialised(abs(angle) < 1)
    near, far, series = choose(is_near, angle, 0), choose(is_near, 1, angle), 1
    for k in range(20, 0, -2):
        series = 1 - near * near * (1 / (k * (k + 1))) * series
    return choose(is_near, series, apply(np.sin, far) / far)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array = result = materialised(as_array(x))
    if array.dtype.kind == "f":
        limits = np.finfo(array.dtype)
        result = choose(array == np.inf, limits.max if posinf is None else posinf, result)
        result = choose(array == -np.inf, limits.min if neginf is None else neginf, result)
        result = choose(apply(np.isnan, array), nan, result)
    return deliver(unwrapped(arrays.cast(as_array(result), array.dtype)), None if copy or not array.ndim else array)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = materialised(as_operand(a)), materialised(apply(np.multiply, b, 1.0) if not arrays.is_number(b) else b * 1.0)
    near = apply(np.less_equal, abs(x - y), atol + rtol * abs(y)) & apply(np.isfinite, y) | (x == y)
    return near | (apply(np.isnan, x) & apply(np.isnan, y)) if equal_nan else near


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return call(bool, reductions.all_(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    if x.ndim != y.ndim:
        return False
    alike: Any = True
    for axis, (n, m) in enumerate(zip(x.shape, y.shape, strict=True)):
        alike, shared = alike & (n == m), arrays.smaller(n, m)
        x, y = arrays.section(x, axis, 0, shared), arrays.section(y, axis, 0, shared)
    matches = (x == y) | (apply(np.isnan, x) & apply(np.isnan, y)) if equal_nan else x == y
    return alike & call(bool, reductions.all_(matches))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    cases = list(zip(static_items(condlist), map(as_operand, static_items(choicelist)), strict=True))
    if not cases:
        raise ValueError("select with an empty condition list is not possible")
    dtype = call(np.result_type, as_operand(default), *(choice for _, choice in cases))
    result = as_array(default, dtype)
    for condition, choice in reversed(cases):
        result = choose(condition, choice, result)
    return as_array(result)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Array:
    array, pieces = materialised(as_array(x)), static_items(funclist)
    conditions = materialised(as_array(condlist, dtypes.BOOL))
    masks = list(conditions if conditions.ndim > array.ndim else [conditions])
    if len(pieces) == len(masks) + 1:
        masks.append(~reductions.any_(masks, 0))
    result, points = creation.full_like(array, 0), array[None]
    for mask, piece in zip(masks, pieces, strict=True):
        chosen = as_array(mask)[None]
        result[None][chosen] = call(piece, points[chosen], *args) if call(callable, piece) else piece
    return result
