"""Reductions along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.frontend import dtypes
from tinyad.frontend.containers import settled
from tinyad.frontend.dtypes import DType
from tinyad.frontend.registry import implements, method
from tinyad.frontend.stage import builder
from tinyad.frontend.values import Array, ir_value
from tinyad.ir.core import Value, constant
from tinyad.ir.ops import ad, arith, scf
from tinyad.lib import arrays, folds, ufuncs
from tinyad.lib.arrays import as_array, as_dtype


def accumulator_dtype(array: Array, dtype: Any) -> DType:
    """NumPy widens small integers. It would make unsigned ones uint64, for which int64 stands in."""
    return as_dtype(dtype) if dtype is not None else array.dtype if array.dtype.kind == "f" else dtypes.INT


def count_along(array: Array, axes: Sequence[int]) -> Any:
    return arrays.size_of([array.shape[axis] for axis in axes])


@implements(np.sum)
@method("sum")
def sum_(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    array = as_array(a)
    axes = folds.normalize_axes(axis, array.ndim)
    return folds.finish(folds.total(array, axes, accumulator_dtype(array, dtype)), axes, keepdims, out)


@implements(np.mean)
@method("mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    array = as_array(a)
    dtype = dtype if dtype is not None else array.dtype if array.dtype.kind == "f" else dtypes.FLOAT
    count = count_along(array, folds.normalize_axes(axis, array.ndim))
    return arrays.deliver(ufuncs.apply(np.divide, sum_(array, axis, dtype, keepdims=keepdims), count), out)


def extreme(ufunc: np.ufunc, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    array, emit = settled(as_array(a)), builder()
    axes = folds.in_memory_order(array, folds.normalize_axes(axis, array.ndim))
    message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
    for size in (array.shape[axis] for axis in axes):
        emit.check(ir_value(size > 0, dtypes.BOOL), ValueError, message)
    read, kernel, element = array.reader(), ufuncs.KERNELS[ufunc], dtypes.element_type(array.dtype)
    limits = (-np.inf, np.inf) if element.is_float else element.limits
    worst = constant(limits[ufunc is np.minimum], dtypes.register_type(array.dtype))

    def better(at: Sequence[Value], best: Value) -> list[Value]:
        candidate = emit.emit(ad.stop, read(at)) if element.is_float else read(at)
        return [emit.cast(kernel(best, candidate), best.scalar)]

    def best_at(at: Sequence[Value]) -> Value:
        (best,) = folds.fold(array, axes, at, [worst], better)
        if not element.is_float:
            return best
        zero, one = ufuncs.like(best, 0), ufuncs.like(best, 1)

        def tally(inner: Sequence[Value], *sums: Value) -> list[Value]:
            ties = ufuncs.equal(read(inner), best)
            terms = (emit.select(ties, read(inner), zero), emit.select(ties, one, zero))
            return [emit.emit(arith.addf, s, term, fastmath="reassoc") for s, term in zip(sums, terms, strict=True)]

        # The derivative is that of the mean of the entries that tie.
        tied, count = folds.fold(array, axes, at, [zero, zero], tally, scf.parallel)
        return emit.emit(ad.surrogate, best, ufuncs.divide(tied, count))

    return folds.finish(folds.reduced(array, axes, array.dtype, best_at), axes, keepdims, out)


@implements(np.max, np.amax)
@method("max")
def max_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return extreme(np.maximum, a, axis, out, keepdims)


@implements(np.min, np.amin)
@method("min")
def min_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return extreme(np.minimum, a, axis, out, keepdims)
