"""NumPy's native functions that make, inspect, view or rearrange arrays."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy._core import _multiarray_umath, multiarray  # type: ignore[attr-defined]

from tinyad.recorder import (
    arithmetic,
    calls,
    compiled,
    elementwise,
    layouts,
    memory,
    memos,
    moves,
    poison,
    reach,
    special_cases,
    tape,
    unseen,
)
from tinyad.recorder.calls import BY_OWNER, HANDLERS, passing
from tinyad.recorder.elementwise import PROXIES
from tinyad.recorder.hooks import iteration
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import follow, followed, meet

numpy_methods: Any = importlib.import_module("numpy._core._methods")


def _native(function: Any) -> Any:
    return getattr(function, "_implementation", function)


def handles(*functions: Any) -> Callable[[calls.Handler], calls.Handler]:
    return calls.handles(*map(_native, functions))


def methods(names: str, owner: Any = ndarray) -> list[Any]:
    return [getattr(owner, name) for name in names.split() if hasattr(owner, name)]


# These give constants, integers, booleans or views.
_INSPECTING = """
    zeros dtype result_type can_cast promote_types min_scalar_type shares_memory may_share_memory
    lexsort unravel_index ravel_multi_index broadcast datetime64 timedelta64 bool int8 int16 int32 uint8 uint16 uint32
    packbits unpackbits frompyfunc finfo iinfo errstate
"""
handles(*methods(_INSPECTING, np), *methods("_monotonicity _make_extobj", _multiarray_umath))(passing)
calls.lets_be(multiarray.normalize_axis_index, np.zeros, np.dtype)
calls.lets_be(*methods("argmax argmin argsort argpartition searchsorted setflags transpose swapaxes"))
calls.lets_be(
    *methods("squeeze diagonal __len__ __contains__ __index__ __int__ __invert__ __array_finalize__ __array_wrap__")
)
calls.lets_be(*methods("__array_namespace__ __class_getitem__ __init__ to_device"), np.ufunc.resolve_dtypes)
BY_OWNER[np.dtype] = None


@handles(*methods("all any nonzero"), _multiarray_umath.count_nonzero)
def _find_zeros(function: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    special_cases.note(array)
    return passing(function, array, *args, **kwargs)


handles(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)(
    lambda function, /, *args, **kwargs: moves.converted(
        function, *(args or [kwargs.pop("object", kwargs.pop("a", None))]), **kwargs
    )
)
handles(*methods("astype copy __copy__ __array__"))(moves.converted)
handles(ndarray.__getitem__, np.flatiter.__getitem__, np.void.__getitem__)(
    lambda _, array, key: moves.subscript(array, key)
)
handles(ndarray.__setitem__, np.flatiter.__setitem__, np.void.__setitem__)(lambda _, *given: moves.store(*given))
handles(ndarray.__iter__)(
    lambda _, array: (
        iter(iteration.elements(memory.plain(array) if array.ndim == 1 else array)) if array.ndim == 1 else _(array)
    )
)
handles(np.flatiter.copy, np.flatiter.__array__)(lambda _, flat, *rest, **options: moves.subscript(flat, slice(None)))
handles(np.flatiter.__next__)(lambda _, flat: next(iteration.elements(flat)))
handles(ndarray.__float__)(lambda _, array: call(float, memory.plain(array)))
handles(ndarray.__complex__)(lambda _, array: call(complex, memory.plain(array)))


@handles(ndarray.__deepcopy__)
def _deepcopy(function: Any, array: Any, memo: Any) -> Any:
    return function(array, memo) if array.dtype.hasobject else moves.converted(function, array, memo)


_CONVERTER = methods("_array_converter", _multiarray_umath)[0]


@handles(_CONVERTER)
def _converter(function: Any, /, *values: Any) -> Any:
    """How NumPy's own Python makes arrays of its arguments."""
    made = function(*map(meet, values))
    for array, value in zip(made.as_arrays(pyscalars="convert"), values, strict=True):
        if not isinstance(value, ndarray) and memory.shadow_of(array) is None:
            moves.like(array, moves.concrete(value))
    return made


@handles(_CONVERTER.wrap)
def _wrap(function: Any, converter: Any, array: Any, /, **kwargs: Any) -> Any:
    result = function(converter, array, **kwargs)
    return (
        result
        if result is array or (isinstance(result, ndarray) and isinstance(array, ndarray))
        else moves.like(result, array)
    )


@handles(*methods("_wrapfunc _wrapit", _multiarray_umath))
@followed
def _through_method(function: Any, value: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """From NumPy 2.6, `np.take` and its kin reach the method of that name by way of native code."""
    if function.__name__ == "_wrapfunc" and hasattr(value, name):
        with contextlib.suppress(TypeError):  # another library's method may take other arguments
            return getattr(value, name)(*args, **kwargs)
    converter = _CONVERTER(value)
    (array,) = converter.as_arrays(subok=False)
    return converter.wrap(getattr(array, name)(*args, **kwargs), to_scalar=False)


calls.lets_be(*methods("as_arrays result_type __getitem__ __len__", _CONVERTER))


@handles(np.fromiter)
def _fromiter(function: Any, iter: Any, dtype: Any, count: int = -1, **kwargs: Any) -> Any:
    items = iteration.elements(iter)
    taken = list(items) if count < 0 else [item for _, item in zip(range(count), items, strict=False)]
    return moves.converted(function, taken, dtype, count, **kwargs)


@handles(ndarray.view, ndarray.getfield)
def _view(function: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Floats that are viewed as something else are as good as bytes."""
    result = function(array, *map(meet, args), **{name: meet(value) for name, value in kwargs.items()})
    if result.dtype == array.dtype or not (memory.is_active(array) or id(array) in tape.taints):
        return result
    if id(array) in tape.taints or not (
        layouts.is_alike(result.dtype, array.dtype) or (result.dtype.names and array.dtype.names)
    ):
        cause = poison.cause_for(function, [array])
        assert cause
        cause.is_exact = True
        if layouts.holds_floats(result.dtype):
            return poison.spoiled(result, cause, is_shared=True)
        tape.taint(result, cause)
    return result


@handles(np.nditer)
def _nditer(function: Any, operands: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It gives views, unless it works on copies."""
    makes_copies = any(word in str((args, kwargs)) for word in ("buffered", "copy"))
    given = (
        [x if x is None else moves.as_operand(x) for x in operands] if type(operands) in (list, tuple) else [operands]
    )
    given = [x if x is None else moves.converted(np.asanyarray, x) for x in given]
    return (unseen.call_native if makes_copies else passing)(function, given, *args, **kwargs)


BY_OWNER[np.nditer] = lambda function, iterator, /, *args: (
    unseen.call_native_method(function, iterator, *args) if id(iterator) in tape.taints else function(iterator, *args)
)
handles(np.nditer.__setitem__)(lambda _, iterator, k, value: moves.store(iterator[k], ..., value))


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    moves.written(memory.plain(out), lambda to, given: np.copyto(to, given, "unsafe"), result)
    return out


@handles(*methods("reshape ravel flatten repeat take compress tolist item"))
def _rearranged(function: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    out = kwargs.pop("out", None)
    if function in (ndarray.take, ndarray.compress) and len(args) > 2:
        out, args = args[2], (*args[:2], None, *args[3:])
    if array.dtype == object and function in (ndarray.tolist, ndarray.item):
        return function(array, *args, **kwargs)
    result = moves.moved(
        lambda a: function(a, *args, **kwargs), lambda found: function(found[0], *args, **kwargs), array
    )
    return _delivered(result, out)


@handles(np.tile, np.take, np.repeat, np.diag, np.triu, np.tril, np.delete, np.take_along_axis)
def rearranged_in_python(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Following these gives the same, but more slowly."""
    if not args or type(args[0]) is not ndarray or args[0].dtype.hasobject or "out" in kwargs or len(args) > 3:
        return _followed(function, *args, **kwargs)
    with tape.Pause():
        return moves.moved(
            lambda a: function(a, *args[1:], **kwargs), lambda found: function(found[0], *args[1:], **kwargs), args[0]
        )


@handles(np.concatenate)
def _concatenate(function: Any, arrays: Any, /, axis: Any = 0, out: Any = None, **kwargs: Any) -> Any:
    parts = [moves.as_operand(part) for part in arrays]
    return _delivered(
        moves.moved(lambda *given: function(given, axis, **kwargs), lambda found: function(found, axis), *parts), out
    )


@handles(np.where)
def _where(function: Any, condition: Any, /, *choices: Any) -> Any:
    condition = moves.concrete(condition)
    return moves.moved(
        lambda *given: function(condition, *given),
        lambda found: function(condition, *found),
        *map(moves.as_operand, choices),
    )


@handles(ndarray.choose)
def _choose(function: Any, indices: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    def choose(found: Any) -> Any:
        return function(indices, found, mode=mode)

    return _delivered(moves.moved(lambda *given: choose(given), choose, *map(moves.as_operand, choices)), out)


@handles(np.copyto)
def _copyto(function: Any, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    moves.written(dst, lambda to, given: function(to, given, casting if to is dst else "unsafe", where), src)


@handles(ndarray.fill)
def _fill(function: Any, array: Any, value: Any) -> None:
    moves.written(array, function, value)


@handles(ndarray.put)
def _put(function: Any, array: Any, indices: Any, values: Any, mode: str = "raise") -> None:
    moves.written(array, lambda to, given: function(to, indices, given, mode), values)


@handles(np.putmask, _multiarray_umath._place)
def _put_by_mask(function: Any, array: Any, mask: Any, values: Any) -> None:
    moves.written(array, lambda to, given: function(to, mask, given), values)


@handles(ndarray.sort, ndarray.partition)
def _sort(function: Any, array: Any, /, *args: Any, **kwargs: Any) -> None:
    memory.before_write(array)
    if not memory.is_active(array):
        function(array, *args, **kwargs)
        return
    plain, options = memory.plain(array), args[function is ndarray.partition :]
    axis, order = (
        kwargs.get("axis", options[0] if options else -1),
        kwargs.get("order", options[2] if options[2:] else None),
    )
    if function is ndarray.partition:
        indices = plain.argpartition(*args, **kwargs)
    else:
        indices = plain.argsort(axis, "stable", order)
    with tape.Pause():
        for target in (plain, memory.positions_to_write(plain)):
            target[...] = np.take_along_axis(target, indices, axis)


@handles(ndarray.resize)
def _resize(function: Any, array: Any, /, *shape: Any, refcheck: bool = True) -> None:
    """The recorder's own references must not count."""
    memory.before_write(array)
    found = np.array(moves.mirror(array)) if memory.is_active(array) else None
    memory.forget(array)
    function(array, *shape, refcheck=False)
    if found is not None:
        function(found, *shape, refcheck=False)
        moves.with_positions(array, found)


def _followed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    follow(function)
    return function(*args, **kwargs)


handles(np.fill_diagonal, np.put, np.put_along_axis, np.place, np.nan_to_num)(_followed)  # for what they write


@handles(np.sinc)
def _sinc(function: Any, x: Any) -> Any:
    """The derivative of NumPy's quotient loses its digits near 0."""
    x = moves.as_operand(x)
    if type(x) not in reach.SCALARS | {ndarray} or np.asarray(x).dtype.kind not in "fc" or id(x) in tape.taints:
        return _followed(function, x)
    with tape.Pause():
        result = function(x)
    return elementwise.recorded(np.sinc, (x,), result)


@followed
def _complex_sinc(z: Any) -> Any:
    angle = np.pi * z
    is_near = abs(moves.detached(angle)) < 1
    square, far, series = np.where(is_near, angle, 0) ** 2, np.where(is_near, 1, angle), 1
    for k in range(20, 0, -2):
        series = 1 - square / (k * (k + 1)) * series
    return np.where(is_near, series, np.sin(far) / far)


elementwise.COMPLEX_PROXIES[np.sinc] = _complex_sinc


@handles(np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
def _quantile(function: Any, a: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    """At the top of its range NumPy no longer interpolates, which would drop the slope in `q`."""
    result = _followed(function, a, q, *args, **kwargs)
    if reach.holds_active(q) and np.max(q) == (100 if "percentile" in function.__name__ else 1):
        compiled.attach(getattr(np, function.__name__), (a, q, *args), kwargs, result)
    return result


@handles(np.random.Generator.shuffle, np.random.RandomState.shuffle)
def _shuffle(function: Any, generator: Any, x: Any, axis: int = 0) -> None:
    if not isinstance(x, ndarray):
        function(generator, x)
        return
    function(generator, order := np.arange(x.shape[axis]))
    moves.assign(x, call(x.take, order, axis))


@handles(np.arange)
def _arange(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    bounds = (
        dict(zip(("start", "stop", "step") if len(args) + ("stop" in kwargs) > 1 else ("stop",), args, strict=False))
        | kwargs
    )
    start, step = bounds.get("start", 0), 1 if bounds.get("step") is None else bounds["step"]
    if not moves.is_active([start, step]):
        return result
    return moves.like(result, call(np.add, start, call(np.multiply, step, np.arange(len(result)))))


def _by(implementation: Any) -> Callable[..., Any]:
    """For a method that is the same as a function."""

    def handler(function: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        for other in (*args[implementation is np.dot :], kwargs.get("out")):  # those that may be written
            if isinstance(other, ndarray):
                memory.before_write(other, is_sure=False)
        if (
            not reach.holds_active(array, args, kwargs)
            and kwargs.get("out") is None
            and not arithmetic.overrides(array)
        ):
            return function(array, *args, **kwargs)
        return call(implementation, array, *args, **kwargs)

    return handler


@followed
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return np.add.reduce(np.asarray(a).diagonal(offset, axis1, axis2), -1, dtype, out)


PROXIES[numpy_methods.um.clip] = followed(lambda a, low, high: np.minimum(np.maximum(a, low), high))


def _accumulating(ufunc: Any) -> Any:
    return followed(
        lambda a, axis=None, dtype=None, out=None: ufunc.accumulate(
            a.ravel() if axis is None else a, axis or 0, dtype, out
        )
    )


_SAME = {name: getattr(numpy_methods, f"_{name}") for name in ("prod", "var", "std", "clip")}
_SAME |= {"max": numpy_methods._amax, "min": numpy_methods._amin, "trace": _trace, "dot": np.dot}
_SAME |= {"cumsum": _accumulating(np.add), "cumprod": _accumulating(np.multiply)}
_SAME |= dict.fromkeys(("conj", "conjugate"), followed(lambda a: a if a.dtype.kind in "fiub" else np.conjugate(a)))
for _name, _implementation in _SAME.items():
    handles(getattr(ndarray, _name))(_by(_implementation))


@handles(np.empty, np.empty_like)
def _empty(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Reused memory may hold just what native code will write, if that ran at this point before."""
    array = function(*args, **kwargs)
    if type(array) is ndarray and array.dtype.kind in "fc":
        array.fill(0)
    return array


@handles(ndarray, ndarray.__new__)
def _over_a_buffer(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(arg, (bytes, *poison.BUFFERS)) for arg in (*args, *kwargs.values())):
        return unseen.call_native(function, *args, **kwargs)
    return function(*args, **kwargs)


@handles(ndarray.round)
def _round(function: Any, array: Any, decimals: int = 0, out: Any = None) -> Any:
    return _delivered(memos.note_rounded(function(array, decimals), array, decimals), out)


@handles(ndarray.__array_ufunc__)
def _array_ufunc(function: Any, own: Any, ufunc: Any, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    if any(map(arithmetic.overrides, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    return call(getattr(ufunc, method), *inputs, **kwargs)


@handles(ndarray.__array_function__)
def _array_function(function: Any, own: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, ndarray) for kind in types):
        return NotImplemented
    return calls.implementation_of(func)(*args, **kwargs)


def _of_scalar(function: Any, scalar: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of one of NumPy's scalars is that of an array without axes."""
    if isinstance(scalar, np.void) and function.__name__ in ("item", "tolist", "copy"):
        return (
            moves.like(function(scalar, *args, **kwargs), scalar)
            if function.__name__ == "copy"
            else call(np.asarray(scalar).item)
        )
    if isinstance(scalar, np.void) and function.__name__ == "getfield":  # a record's attributes come this way
        return moves.subscript(call(np.asarray(scalar).getfield, *args, **kwargs), ())
    method = getattr(ndarray, function.__name__, None)
    if method not in HANDLERS or isinstance(scalar, np.flexible):
        return unseen.call_native_method(function, scalar, *args, **kwargs)
    result = function(scalar, *args, **kwargs)
    if result is scalar or not reach.holds_active(scalar, args, kwargs):
        return result
    return moves.like(result, call(method, moves.converted(np.asarray, scalar), *args, **kwargs))


BY_OWNER.update(
    dict.fromkeys(
        [np.generic, np.void, np.floating, np.number, np.float64, np.float32, np.complex128, np.complex64], _of_scalar
    )
)
handles(np.ufunc.__call__)(lambda _, ufunc, /, *args, **kwargs: arithmetic.call_ufunc(ufunc, *args, **kwargs))
