"""Functions that read, write, drop or add elements by position or by mask."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.frontend.control.iteration import static_items
from tinyad.frontend.registry import implements, method
from tinyad.frontend.stage import current, fail
from tinyad.frontend.values import Array, Size, dtypes, is_integer
from tinyad.frontend.values.containers import materialised
from tinyad.ir.errors import UnsupportedError
from tinyad.lib.core import arrays
from tinyad.lib.core.arrays import as_array, deliver, replaced, require
from tinyad.lib.numpy import axes, creation, indexing, joining, reductions, reshaping, sorting, ufuncs

_COPYTO_WRAPS = np.lib.NumpyVersion(np.__version__) < "2.1.0"


def _on_axis(axis: int, subscript: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, subscript)


def as_positions(value: Any) -> Array:
    """Booleans count as 0 and 1 here, not as a mask."""
    positions = indexing.as_indices(value)
    if positions.dtype.kind == "f":
        fail(TypeError, "indices must be integers")
    return as_array(positions, dtypes.INT)


def by_mode(positions: Array, size: Size, mode: str) -> Array:
    """NumPy's treatment of positions that are out of range. With "raise", the caller checks."""
    if mode == "wrap":
        return as_array(positions % size)
    if mode == "clip":
        return as_array(ufuncs.apply(np.maximum, ufuncs.apply(np.minimum, positions, size - 1), 0))
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return positions


def require_within(positions: Array, size: Size, message: str) -> None:
    require(reductions.all_((materialised(positions) >= 0) & (positions < size)), ValueError, message)


def destination(a: Any) -> Array:
    if not isinstance(a, Array):
        fail(TypeError, "the array to be changed must be a numpy.ndarray")
    return a


@implements(np.take)
@method("take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array, axis = reshaping.along(a, axis)
    selection = indexing.select(array, _on_axis(axis, by_mode(as_positions(indices), array.shape[axis], mode)))
    return deliver(indexing.gather(selection, row_major=True), out)


def _key_along(array: Array, indices: Any, axis: int) -> tuple[Array, ...]:
    positions = as_array(indices)
    if positions.dtype.kind not in "iu":
        fail(IndexError, "`indices` must be an integer array")
    if positions.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    others = [
        axes.expand_dims(creation.positions(size), range(1, array.ndim - k)) for k, size in enumerate(array.shape)
    ]
    return tuple(replaced(others, axis, positions))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array, axis = reshaping.along(arr, axis)
    return array[_key_along(array, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    array = destination(arr) if axis is not None else reshaping.reshape(destination(arr), -1)
    array[_key_along(array, indices, arrays.normalize_axis(0 if axis is None else axis, array.ndim))] = values


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    return take(a, indexing.nonzero(sorting.as_vector(condition))[0], axis, out)


method("compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis, out))
implements(np.extract)(lambda condition, arr: compress(reshaping.flat(condition), arr))
implements(np.flatnonzero)(lambda a: indexing.nonzero(reshaping.flat(a))[0])
implements(np.argwhere)(lambda a: axes.transpose(joining.stack(indexing.nonzero(a))))


@implements(np.choose)
@method("choose")
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    options = [ufuncs.as_operand(option) for option in static_items(choices)]
    picks = materialised(by_mode(as_positions(a), len(options), mode))
    require_within(picks, len(options), "invalid entry in choice array")
    result = as_array(0, ufuncs.common_dtype(*options))
    for position, option in enumerate(options):
        result = ufuncs.choose(picks == position, option, result)
    return deliver(result, out)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = destination(dst), ufuncs.as_operand(src)
    is_weak = isinstance(ufuncs.promotion_key(source), type)
    arrays.require_castable(ufuncs.common_dtype(source, target) if is_weak else source.dtype, target.dtype, casting)
    source = as_array(arrays.cast_number(source, target.dtype) if _COPYTO_WRAPS else source, target.dtype)
    arrays.assign(target, source if where is True else ufuncs.choose(where, source, target))


def _mask_for(array: Array, mask: Any) -> Array:
    given = as_array(mask, dtypes.BOOL)
    same_size = arrays.size_of(given.shape) == arrays.size_of(array.shape)
    require(same_size, ValueError, "mask and data must be the same size")
    return as_array(materialised(reshaping.reshaped(given, array.shape, only_read=True)))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    target = destination(a)
    source = values if arrays.is_number(values) else reshaping.resize(values, target.shape)
    arrays.assign(target, ufuncs.choose(_mask_for(target, mask), as_array(source, target.dtype), target))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen = _mask_for(destination(arr), mask)
    arr[chosen] = vals if arrays.is_number(vals) else reshaping.resize(vals, reductions.sum_(chosen))


def _checked(position: Any, size: Size, highest: Size) -> Any:
    inside = reductions.all_((position >= -size) & (position <= highest))
    require(inside, IndexError, "an index is out of bounds for an axis of size {}", size)
    return position + size * (position < 0)


def _layout(array: Array) -> Sequence[int]:
    return reshaping.axis_order("A", array.ndim, array)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    array, axis = reshaping.along(arr, axis)
    size = array.shape[axis]
    if is_integer(obj):  # the length is known, so it is worth saying so
        position = _checked(obj, size, size - 1)
        index = creation.positions(*arrays.as_shape(size - 1))
        return joining.picked(array, index + (index >= position), axis, _layout(array))
    key = obj if isinstance(obj, slice) else indexing.as_indices(obj)
    if isinstance(key, Array) and key.dtype == dtypes.BOOL:
        arrays.require_shape(key.shape, [size], "a boolean array of shape {} cannot delete from an axis of shape {}")
    kept = creation.full([size], True)
    kept[key] = False
    remaining = array[_on_axis(axis, kept)]
    return arrays.copy(remaining, _layout(array)) if isinstance(obj, slice) else remaining


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    array, axis = reshaping.along(arr, axis)
    size, new = array.shape[axis], axes.at_least(array.ndim, as_array(values, array.dtype))
    given = creation.positions(size)[obj] if isinstance(obj, slice) else indexing.as_indices(obj)
    given = indexing.nonzero(given)[0] if given.dtype == dtypes.BOOL else as_positions(given)
    if given.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    positions = materialised(axes.at_least(1, _checked(materialised(given), size, size)))
    if not given.ndim:
        new = axes.moveaxis(new, 0, axis)
    # One position takes all the values, however many; otherwise each position takes one.
    count = ufuncs.choose(positions.shape[0] == 1, new.shape[axis], positions.shape[0])
    positions = arrays.broadcast_to(positions, arrays.as_shape(count))
    together = joining.join([arrays.broadcast_to(new, replaced(array.shape, axis, *positions.shape)), array], axis)
    order = sorting.argsort(joining.join([positions, creation.positions(size)], 0))
    return joining.picked(together, order, axis, _layout(array))


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    vector, ends = sorting.as_vector(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    size, index = vector.shape[0], creation.positions(vector.shape[0])
    first = reductions.min_(index, initial=size, where=vector != 0)
    last = reductions.max_(index, initial=-1, where=vector != 0)
    return trimmed(vector, first if "f" in ends else 0, last + 1 if "b" in ends else size)


def trimmed(vector: Any, start: Any, end: Any) -> Any:
    """The zeros that it leaves out may have derivatives. The recorder can tell."""
    if vector.dtype.kind in "fc" and any(region.isolated for region in current().regions):
        require(end - start == vector.shape[0], UnsupportedError, "a zero that is trimmed may have a derivative")
    return vector[start:end]


def unravel(position: Any, shape: Sequence[Size]) -> tuple[Any, ...]:
    """The subscripts of a row-major position that is in range."""
    subscripts: list[Any] = []
    for size in shape[:0:-1]:
        subscripts.insert(0, materialised(position) % size)
        position = position // size
    return (position, *subscripts) if shape else ()


def _is_by_columns(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return order == "F"


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    positions, sizes = arrays.copy(as_positions(indices)), arrays.as_shape(shape)
    require_within(positions, arrays.size_of(sizes), "an index is out of bounds for the shape")
    direction = -1 if _is_by_columns(order) else 1
    return unravel(arrays.unwrapped(positions), sizes[::direction])[::direction]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    sizes, given = arrays.as_shape(dims), static_items(multi_index)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    digits = [
        (by_mode(as_positions(subscript), size, how), size)
        for subscript, size, how in zip(given, sizes, modes, strict=True)
    ]
    for subscript, size in digits:
        require_within(subscript, size, "invalid entry in coordinates array")
    ordered = digits[::-1] if _is_by_columns(order) else digits
    return functools.reduce(lambda position, digit: position * digit[1] + digit[0], ordered, 0)
