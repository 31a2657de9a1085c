"""The native parts of pandas that only hold, inspect or move data. The rest of it is followed."""

from __future__ import annotations

from typing import Any

import numpy as np
from pandas._libs import algos, groupby, lib, missing, reshape
from pandas._libs.arrays import NDArrayBacked
from pandas._libs.tslibs import conversion
from pandas._libs.window import aggregations
from pandas.core import nanops
from pandas.core.computation import expressions

from tinyad.recorder import memory, moves, poison, reach, unseen
from tinyad.recorder.calls import BY_OWNER, handles, passing
from tinyad.recorder.library.arrays import methods
from tinyad.recorder.watching.calling import call

_HOLDING = ("internals", "properties", "arrays", "indexing", "index", "ops_dispatch")
BY_OWNER.update({f"pandas._libs.{name}": passing for name in _HOLDING})
_INSPECTING = [getattr(lib, name) for name in dir(lib) if name.startswith(("is_", "infer_", "dtypes_", "has_"))]
handles(*filter(callable, _INSPECTING), missing.checknull, missing.isnaobj, missing.is_matching_na)(passing)
handles(lib.item_from_zerodim)(lambda _, x: moves.subscript(x, ()) if type(x) is np.ndarray and not x.ndim else x)
handles(algos.rank_1d, algos.rank_2d, algos.nancorr_spearman, groupby.group_rank, aggregations.roll_rank)(passing)
# Where optional accelerators are installed, pandas is told that they do not apply, and uses NumPy.
handles(nanops._bn_ok_dtype, expressions._can_use_numexpr)(lambda *_, **__: False)


@handles(*methods("copy delete repeat reshape ravel", NDArrayBacked))
def _rearrange(method: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An extension array's own, which work on the array inside it."""
    result, name = method(first, *args, **kwargs), method.__name__
    if not reach.holds_active(first, enters=reach.nowhere):
        return result
    if name == "delete":
        inner = call(np.delete, first._ndarray, *args[:1], args[1] if args[1:] else kwargs.get("axis", 0))
    else:
        inner = call(getattr(first._ndarray, name), *args, **kwargs)
    return result._from_backing_data(inner)


@handles(vars(NDArrayBacked)["_concat_same_type"].__func__)
def _concatenate(_: Any, cls: Any, parts: Any, axis: int = 0) -> Any:
    return parts[0]._from_backing_data(call(np.concatenate, [part._ndarray for part in parts], axis))


@handles(*methods("pad_inplace pad_2d_inplace backfill_inplace backfill_2d_inplace", algos))
def _fill(function: Any, values: Any, mask: Any, /, *args: Any, **kwargs: Any) -> None:
    memory.before_write(values)
    if values.dtype.kind == "f" and moves.is_active(values):
        function(memory.positions_to_write(values), mask.copy(), *args, **kwargs)
    function(values, mask, *args, **kwargs)


@handles(*methods("scalar_fillna_inplace scalar_fillna_2d_inplace", algos))
def _fill_with(function: Any, values: Any, fill_val: Any, /, *args: Any, **kwargs: Any) -> Any:
    if values.dtype.kind != "f" or args:
        return unseen.call_native(function, values, fill_val, *args, **kwargs)
    memory.before_write(values)
    mask = kwargs.get("mask")
    was_missing = np.isnan(values) if mask is None else mask != 0
    count = function(values, fill_val, **kwargs)
    if moves.is_active([values, fill_val]):
        memory.positions_to_write(values)[was_missing & (values == fill_val)] = moves.mirror(fill_val)
    return count


@handles(lib.fast_multiget)
def _look_up(function: Any, mapping: Any, keys: Any, default: Any = np.nan) -> Any:
    result = function(mapping, keys, default)
    return moves.converted(lambda _: result, [mapping.get(key, default) for key in keys])


@handles(reshape.unstack)
def _unstack(function: Any, values: Any, mask: Any, stride: int, length: int, width: int, out: Any, *rest: Any) -> None:
    if values.dtype.kind != "f" or not moves.is_active(values):
        unseen.call_native(function, values, mask, stride, length, width, out, *rest)
        return
    function(values, mask, stride, length, width, out, *rest)
    function(np.array(moves.mirror(values)), mask, stride, length, width, memory.positions_to_write(out), *rest)


@handles(lib.map_infer, lib.map_infer_mask)
def _map(function: Any, values: Any, f: Any, /, *args: Any, **options: Any) -> Any:
    """The results are kept as objects, and then go through again for pandas to find their dtype."""
    if args or options.keys() - {"mask", "convert"}:
        return unseen.call_native(function, values, f, *args, **options)
    objects = moves.converted(np.asarray, values, object)
    found = function(objects, lambda x: call(lib.item_from_zerodim, call(f, x)), **options | {"convert": False})
    return _convert(function, found, lambda x: x, **options)


@handles(*(getattr(algos, name) for name in dir(algos) if name.startswith(("take_1d_", "take_2d_"))))
def _take(function: Any, values: Any, indexer: Any, out: Any, fill_value: Any = np.nan, **options: Any) -> None:
    function(values, indexer, out, fill_value, **options)
    if moves.is_active([values, fill_value]) and values.dtype != object:
        found = np.zeros(out.shape)
        kernel = getattr(algos, f"{function.__name__.rsplit('_', 2)[0]}_float64_float64")
        kernel(np.array(moves.mirror(values)), indexer, found, float(moves.mirror(fill_value)), **options)
        moves.with_positions(out, found)


@handles(algos.diff_2d)
def _diff(function: Any, values: Any, out: Any, periods: int, axis: int, **options: Any) -> None:
    function(values, out, periods, axis, **options)
    if moves.is_active(values) and periods:
        ahead, behind = slice(abs(periods), None), slice(-abs(periods))
        own, other = ((slice(None),) * axis + (part,) for part in ((ahead, behind) if periods > 0 else (behind, ahead)))
        moves.like(out[own], call(np.subtract, values[own], values[other]))


@handles(*methods("cast_from_unit_vectorized", conversion))
def _ticks(function: Any, values: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Counts of nanoseconds are too fine to pass for constants."""
    result, cause = unseen.run_unseen(function, (values, *args), kwargs)
    if cause is not None:
        cause.is_exact = True
    return result if cause is None else poison.spoiled(result, cause)


@handles(lib.maybe_convert_objects, lib.maybe_convert_numeric, algos.ensure_float64, algos.ensure_object)
def _convert(function: Any, values: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = function(values, *args, **kwargs)
    numbers = result[0] if type(result) is tuple else getattr(result, "_data", result)  # either has a mask too
    if isinstance(numbers, np.ndarray):
        moves.converted(lambda _: numbers, values)
    elif cause := poison.cause_for(function, list(reach.walk([values], reach.nowhere))):
        return poison.spoiled(result, cause)
    return result
