"""Arrays as sets: their distinct elements, and membership."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.frontend import dtypes
from tinyad.frontend.containers import settled
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder
from tinyad.frontend.values import Array, ir_value
from tinyad.ir.core import FALSE, ZERO, Value
from tinyad.lib import arrays, calculus, indexing, joining, reductions, reshaping, sorting, ufuncs
from tinyad.lib.arrays import as_array
from tinyad.lib.ordering import first_where, greatest, sort_key


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """Of elements that are equal, the first is kept, and takes the derivative."""
    given = as_array(ar)
    items = settled(reshaping.flat(given))
    order = sorting.argsort(items)
    ordered = settled(sorting.permuted(items, order, 0))
    emit, read = builder(), ordered.reader()

    def differs_from_previous(at: Any) -> Value:
        pair = [read(at), read([greatest(emit.sub(at[0], 1), 0)])]
        differs = ufuncs.KERNELS[np.not_equal](*(map(sort_key, pair) if equal_nan else pair))
        return ufuncs.either(ufuncs.equal(at[0], ZERO), differs)

    is_first = settled(Array.lazy(items.shape, dtypes.BOOL, differs_from_previous))
    (starts,) = indexing.nonzero(is_first)
    results = [joining.picked(ordered, starts, 0)]
    if return_index:
        results.append(joining.picked(order, starts, 0))
    if return_inverse:
        inverse = Array.allocate(items.shape, dtypes.INT)
        inverse[order] = reductions.cumsum(is_first) - 1
        results.append(reshaping.reshaped(inverse, given.shape))
    if return_counts:
        results.append(calculus.diff(starts, append=items.shape[0]))
    return tuple(results) if len(results) > 1 else results[0]


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    wanted, members = as_array(element), reshaping.flat(test_elements)
    dtype = np.result_type(wanted.dtype, members.dtype)
    emit, read = builder(), settled(sorting.sort(as_array(members, dtype))).reader()
    count = ir_value(members.shape[0])

    def is_member(value: Value) -> Value:
        key = sort_key(value)
        index = first_where(ZERO, count, lambda k: emit.negate(ufuncs.less(sort_key(read([k])), key)))
        matches = ufuncs.KERNELS[np.equal]
        (found,) = emit.branch(ufuncs.less(index, count), lambda: [matches(read([index]), value)], lambda: [FALSE])
        return emit.negate(found) if invert else found

    return as_array(settled(arrays.elementwise(is_member, [wanted], [dtype], dtypes.BOOL)))


def _filtered(items: Array, others: Any, invert: bool) -> Any:
    return settled(items)[isin(items, others, invert=invert)]


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(joining.concatenate((ar1, ar2), None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    first, second = as_array(ar1), as_array(ar2)
    return _filtered(unique(as_array(first, np.result_type(first.dtype, second.dtype))), second, invert=False)


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _filtered(reshaping.flat(ar1) if assume_unique else unique(ar1), ar2, invert=True)
