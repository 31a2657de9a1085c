"""The methods of ufuncs: `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinyad.recorder import arithmetic, memory, moves, poison, saving, tape, unseen
from tinyad.recorder.entries import Multilinear, Opaque
from tinyad.recorder.library.arrays import handles, numpy_methods, rearranged_in_python
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import Window
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import follow, followed, meet

_ABSENT: Any = np._NoValue
_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)
_COMMUTATIVE = (np.multiply, np.logaddexp, np.logaddexp2, np.hypot)


def linear(result: Any, operand: Any, push: Callable[..., Any], pull: Callable[..., Any], *constants: Any) -> Any:
    """`result`, which is new, as a linear function of one operand."""
    if place := memory.place_of(operand):
        tape.append(Multilinear(memory.activate(result), [place], push, pull, [Saved(x, None) for x in constants]))
    return result


def _method(derive: Callable[..., Any]) -> Callable[..., Any]:
    """`derive(result, ufunc, array, **options)` gives the result of a method that reads one array its derivative."""
    names = derive.__code__.co_varnames[3 : derive.__code__.co_argcount]

    def handler(method: Any, ufunc: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        options = {
            name: value
            for name, value in (dict(zip(names, args, strict=False)) | kwargs).items()
            if value is not _ABSENT
        }
        out = options.pop("out", None)
        out = out[0] if type(out) is tuple else out
        if out is ...:
            return moves.converted(np.asanyarray, handler(method, ufunc, array, **options))
        if arithmetic.overrides(array) or arithmetic.overrides(out):
            return method(ufunc, meet(array), *args, **kwargs)
        array = moves.as_operand(array)
        if id(array) in tape.taints:
            return unseen.call_native(method, ufunc, array, *args, **kwargs)
        if getattr(array, "dtype", None) == np.dtype(object) or ufunc.types[0][0] == "O":
            result = _of_objects(method, ufunc, moves.converted(np.asarray, array, object), options)
        else:
            result = method(ufunc, array, **options)
            if moves.is_active([array, options.get("initial")]) and np.asarray(result).dtype.kind in "fc":
                result = poison.renewed(result) if isinstance(result, np.generic) else result
                result = derive(result, ufunc, moves.converted(np.asarray, array), **options)
        if out is not None:
            moves.written(memory.plain(out), lambda to, given: np.copyto(to, given, "unsafe"), result)
        return result if out is None else out

    return handler


def _of_objects(method: Any, ufunc: Any, array: Any, options: dict[str, Any]) -> Any:
    followed_ufunc = arithmetic.element_function(ufunc)
    if followed_ufunc is ufunc or not array.size:
        return method(ufunc, array, **options)
    return method(followed_ufunc, array, **{name: value for name, value in options.items() if name != "dtype"})


def _reduce(
    result: Any,
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    axes = _axes(array, axis)
    if where is not True or initial is not None:
        return moves.like(result, call(_reduce_fully, ufunc, array, axes, initial, where))
    if ufunc is np.add:
        return _summed(result, array, axes)
    if ufunc in _EXTREMES and array.dtype.kind == "f":
        return _extreme(result, ufunc, array, axes)
    return moves.like(result, call(_fold, ufunc, array, axes))


def _extreme(result: Any, ufunc: Any, array: Any, axes: tuple[int, ...]) -> Any:
    """Those that tie share the derivative evenly. A replay may break their tie, and must then choose again."""
    shape, kept = np.shape(result), tuple(1 if k in axes else size for k, size in enumerate(array.shape))
    push = followed(lambda k, t, share: np.add.reduce(t * share, axes).reshape(shape))
    pull = followed(lambda k, g, share: g.reshape(kept) * share)

    def shares(values: Any, best: Any) -> Any:
        wins = (values == best) | ((values != values) & (best != best))
        return wins / np.add.reduce(wins, axes, keepdims=True)

    share = shares(array, np.reshape(np.asarray(result), kept))
    if not tape.state.may_be_replayed or np.count_nonzero(share) == np.size(result):
        return linear(result, array, push, pull, share)

    def rerun(values: Sequence[Any]) -> tuple[Any, ...]:
        return [shares(values[0], ufunc.reduce(values[0], axes, keepdims=True)) - share], _no_slope, _no_slope

    place, chosen = memory.place_of(array), share.copy()
    tape.append(Opaque([memory.activate(chosen)], [place], _no_slope, _no_slope, [saving.save(array, place)], rerun))
    return moves.like(result, call(push, 0, array, chosen))


def _no_slope(seeds: Sequence[Any], values: Sequence[Any]) -> list[None]:
    return [None]


handles(np.ufunc.reduce)(_method(_reduce))


@handles(np.roll)
def _roll(function: Any, a: Any, shift: Any, axis: Any = None) -> Any:
    """Stencils are written with it, and rolling a derivative back is much quicker than scattering it."""
    is_simple = type(a) is np.ndarray and type(shift) is int and (axis is None or type(axis) is int)
    if not is_simple or type(memory.place_of(a)) is not Window:
        return rearranged_in_python(function, a, shift, axis)
    push, pull = functools.partial(_rolled, shift, axis), functools.partial(_rolled, -shift, axis)
    with tape.Pause():
        result = function(a, shift, axis)
    return linear(result, a, push, pull)


@followed
def _rolled(shift: int, axis: Any, k: int, derivative: Any) -> Any:
    rows = derivative.ravel() if axis is None else derivative.swapaxes(0, axis)
    cut = -shift % len(rows)
    rolled = np.concatenate([rows[cut:], rows[:cut]])
    return rolled.reshape(derivative.shape) if axis is None else rolled.swapaxes(0, axis)


@handles(np.mean, np.ndarray.mean)
def _mean(function: Any, a: Any, axis: Any = None, *rest: Any, **kwargs: Any) -> Any:
    """For a plain array of floats, this is quicker than following NumPy's own Python."""
    if type(a) is not np.ndarray or a.dtype != float or rest or kwargs.keys() - {"keepdims"} or not a.size:
        follow(function := numpy_methods._mean if function is np.ndarray.mean else function)
        return function(a, axis, *rest, **kwargs)
    total = np.add.reduce(a, axis, **kwargs)
    count = a.size // total.size
    return _summed(total / count, a, _axes(a, axis), 1 / count)


@handles(np.sum, np.ndarray.sum)
def _sum(function: Any, a: Any, axis: Any = None, *rest: Any, **kwargs: Any) -> Any:
    """For a plain array of floats, this is quicker than following NumPy's own Python."""
    if type(a) is not np.ndarray or a.dtype.kind != "f" or rest or kwargs.keys() - {"keepdims"}:
        follow(function := numpy_methods._sum if function is np.ndarray.sum else function)
        return function(a, axis, *rest, **kwargs)
    return _summed(np.add.reduce(a, axis, **kwargs), a, _axes(a, axis))


def _axes(array: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(array.ndim)) if axis is None or not array.ndim else normalize_axis_tuple(axis, array.ndim)


def _summed(result: Any, array: Any, axes: tuple[int, ...], weight: float = 1.0) -> Any:
    kept = [1 if k in axes else size for k, size in enumerate(array.shape)]
    push, pull = functools.partial(_push_sum, axes, result.shape, weight), functools.partial(_pull_sum, kept, weight)
    return linear(result, array, push, pull)


@followed
def _push_sum(axes: tuple[int, ...], shape: tuple[int, ...], weight: float, k: int, tangent: Any) -> Any:
    total = np.add.reduce(tangent, axes).reshape(shape)
    return total if weight == 1 else weight * total


@followed
def _pull_sum(kept: list[int], weight: float, k: int, cotangent: Any) -> Any:
    return (cotangent if weight == 1 else weight * cotangent).reshape(kept)


@followed
def _in_rows(array: Any, axes: tuple[int, ...]) -> Any:
    """The axes that are reduced, as one that comes first."""
    moved = array.transpose(*axes, *(k for k in range(array.ndim) if k not in axes))
    return moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


@followed
def _reduce_fully(ufunc: Any, array: Any, axes: tuple[int, ...], initial: Any, where: Any) -> Any:
    neutral = {np.maximum: -np.inf, np.fmax: -np.inf, np.minimum: np.inf, np.fmin: np.inf}.get(ufunc, ufunc.identity)
    rows = _in_rows(array if where is True else np.where(where, array, neutral), axes)
    first = np.broadcast_to(neutral if initial is None else initial, (1, *rows.shape[1:]))
    return ufunc.reduce(np.concatenate([first, rows]))


@followed
def _fold(ufunc: Any, array: Any, axes: tuple[int, ...]) -> Any:
    rows = _in_rows(array, axes)
    while len(rows) > 1:
        half = len(rows) // 2 if ufunc in _COMMUTATIVE else 1
        rows = np.concatenate([ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    return rows[0] if len(rows) else 0.0


@handles(np.ufunc.accumulate)
@_method
def _accumulate(result: Any, ufunc: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    if ufunc is not np.add:
        return moves.like(result, call(_scan, ufunc, array, axis))
    pull = followed(lambda k, g: np.flip(np.add.accumulate(np.flip(g, axis), axis), axis))
    return linear(result, array, followed(lambda k, t: np.add.accumulate(t, axis)), pull)


@followed
def _scan(ufunc: Any, array: Any, axis: int) -> Any:
    rows, step = np.moveaxis(array, axis, 0).copy(), 1
    while step < len(rows) and ufunc in _COMMUTATIVE:
        rows[step:], step = ufunc(rows[:-step], rows[step:]), 2 * step
    for k in range(step, len(rows)):
        rows[k] = ufunc(rows[k - 1], rows[k])
    return np.moveaxis(rows, 0, axis)


@handles(np.ufunc.reduceat)
@_method
def _reduceat(
    result: Any, ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    starts, size = np.asarray(indices), array.shape[axis]
    counts = np.maximum(np.append(starts[1:], size) - starts, 1)
    if ufunc is not np.add:
        parts = [
            call(ufunc.reduce, call(array.take, range(at, at + n), axis), axis)
            for at, n in zip(starts, counts, strict=True)
        ]
        return moves.like(result, call(np.stack, parts, axis))
    offsets = np.cumsum(counts) - counts
    picked = call(array.take, np.repeat(starts - offsets, counts) + np.arange(counts.sum()), axis)
    push = followed(lambda k, t: np.add.reduceat(t, offsets, axis))
    return linear(result, picked, push, followed(lambda k, g: g.repeat(counts, axis)))


@handles(np.ufunc.outer)
def _outer(method: Any, ufunc: Any, a: Any, b: Any, /, **kwargs: Any) -> Any:
    if arithmetic.overrides(a) or arithmetic.overrides(b):
        return method(ufunc, meet(a), meet(b), **kwargs)
    a, b = (moves.converted(np.asarray, x) for x in (a, b))
    return arithmetic.call_ufunc(ufunc, a[(..., *[None] * b.ndim)], b, **kwargs)


@handles(np.ufunc.at)
def _at(method: Any, ufunc: Any, array: Any, indices: Any, /, *others: Any) -> Any:
    memory.before_write(array)
    others = tuple(map(moves.as_operand, others))
    if array.dtype == object:
        return method(
            arithmetic.element_function(ufunc),
            array,
            indices,
            *(moves.converted(np.asarray, x, object) for x in others),
        )
    if not moves.is_active([array, *others]) or array.dtype.kind not in "fc":
        return method(ufunc, array, indices, *others)
    array = memory.plain(array)
    flat = _flat_indices(array.shape, indices)
    values = [call(np.ravel, call(np.broadcast_to, x, flat.shape)) for x in others]
    if ufunc is np.add:
        touched, groups = np.unique(flat, return_inverse=True)
        total = call(np.add, moves.subscript(array.flat, touched), group_sums(groups.ravel(), values[0], len(touched)))
        method(ufunc, array, indices, *others)
        memory.positions_to_write(array).flat[touched] = moves.mirror(total)
        return None
    flat = flat.ravel()
    while len(flat):  # each round has every element at most once
        touched, firsts = np.unique(flat, return_index=True)
        given = [moves.subscript(x, firsts) for x in values]
        moves.store(array.flat, touched, call(ufunc, moves.subscript(array.flat, touched), *given))
        rest = np.delete(np.arange(len(flat)), firsts)
        flat, values = flat[rest], [moves.subscript(x, rest) for x in values]


def _flat_indices(shape: tuple[int, ...], indices: Any) -> Any:
    parts = [np.broadcast_to(index, shape)[indices] for index in np.indices(shape, sparse=True)]
    return np.asarray(np.ravel_multi_index(parts, shape))


def group_sums(groups: Any, values: Any, count: int) -> Any:
    """A sum of constants alone is constant."""
    sums = np.zeros(count, np.result_type(values, 1.0))
    np.add.at(sums, groups, values)
    push = followed(lambda k, t: group_sums(groups, t, count))
    linear(sums, values, push, followed(lambda k, g: g[groups]))
    if tape.is_recording() and memory.is_active(sums):
        is_constant = np.bincount(groups, moves.mirror(values) != 0, count) == 0
        memory.positions_to_write(sums)[is_constant] = 0
    return sums


@handles(np.bincount)
def _bincount(function: Any, x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    weights = weights if weights is None else moves.as_operand(weights)
    result = function(x, weights, minlength)
    return (
        moves.like(result, group_sums(np.array(x, np.intp), weights, len(result)))
        if moves.is_active(weights)
        else result
    )
