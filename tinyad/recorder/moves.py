"""Operations that only move numbers about. Each is done a second time, to their positions, and leaves no entry."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from tinyad.recorder import layouts, memory, poison, reach, tape, unseen
from tinyad.recorder.poison import INEXACT, renewed
from tinyad.recorder.reach import ATOMS, SCALARS
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching.following import meet
from tinyad.recorder.watching.rewriting import HOOKS

_ARRAYS = (np.void, ndarray)


def concrete(value: Any) -> Any:
    """The value with arrays and lists in the place of the other objects that NumPy would look into."""
    kind = type(value)
    if kind in ATOMS or issubclass(kind, ndarray | np.generic | float | complex | int | str | dict):
        return value
    if kind is list or kind is tuple:
        return value if ATOMS.issuperset(map(type, value)) else kind(map(concrete, value))
    meet(value)
    if kind is np.flatiter:
        return subscript(value, slice(None))
    if id(value) in taints or id(value) in memory.borrowers:
        return unseen.call_native(np.asarray, value)
    if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return np.asarray(value) if _is_python(kind, "__array__") else unseen.call_native(np.asanyarray, value)
    if issubclass(kind, tuple):
        return tuple(map(concrete, value))
    if (
        hasattr(kind, "__len__")
        and hasattr(kind, "__getitem__")
        and not hasattr(kind, "keys")
        and _has_length(value)
        and reach.holds_active(value)
    ):
        return list(map(concrete, value))
    return value


def _has_length(value: Any) -> bool:
    """NumPy does not look into an object whose `len` raises, as a sparse matrix's does."""
    try:
        return len(value) >= 0
    except TypeError:
        return False


def _is_python(kind: type, name: str) -> bool:
    return type(getattr(kind, name, None)) is type(concrete)


def is_active(value: Any) -> bool:
    """Of a concrete value."""
    kind = type(value)
    if kind in ATOMS:
        return id(value) in positions or id(value) in taints
    if issubclass(kind, ndarray) and not value.dtype.hasobject:
        return (memory.shadow_of(value) is not None and layouts.holds_floats(value.dtype)) or id(value) in taints
    if kind is list or kind is tuple:
        if SCALARS.issuperset(map(type, value)):
            return not positions.keys().isdisjoint(map(id, value))
        return any(map(is_active, value))
    return reach.holds_active(value)


def mirror(value: Any, keeps_objects: bool = False) -> Any:
    """Positions in the place of the numbers in a concrete value. Other objects count as floats unless they are kept."""
    kind = type(value)
    if kind is list or kind is tuple:
        if SCALARS.issuperset(map(type, value)):
            return kind(map(positions.get, map(id, value), itertools.repeat(0)))
        return kind(mirror(item, keeps_objects) for item in value)
    if kind is np.void:
        return mirror(value[...])[()]
    if id(value) in taints and not keeps_objects:
        return mirror(poison.spoiled(np.zeros(np.shape(value)), taints[id(value)]))
    if issubclass(kind, ndarray):
        if value.dtype == object:
            items = [0 if keeps_objects else mirror(item) for item in memory.plain(value).ravel().tolist()]
            return np.array(items, None if items else float).reshape(value.shape) + 0.0
        found = memory.positions_of(value)
        dtype = layouts.shadow_dtype(value.dtype) if value.dtype.names else float
        return np.broadcast_to(np.zeros((), dtype), value.shape) if found is None else found
    if id(value) in positions:
        return positions[id(value)]
    if not keeps_objects and _is_python(kind, "__float__"):
        return mirror(meet(value).__float__())
    if kind in ATOMS and kind is not range:
        return 0
    cause = None if keeps_objects else poison.cause_for(np.asarray, list(reach.walk([value])))
    return np.zeros(np.shape(value))[()] if cause is None else mirror(poison.spoiled(np.zeros(np.shape(value)), cause))


def with_positions(value: Any, found: Any) -> Any:
    """Gives the positions to a new scalar, to an array's memory, or to a list that was made of an array."""
    kind = type(value)
    if issubclass(kind, INEXACT):
        position = complex(found) if issubclass(kind, complex | np.complexfloating) else int(found.real)
        if position:
            tape.activate(value, position)
    elif kind is list or kind is tuple:
        for item, position in zip(value, found, strict=True):
            with_positions(item, position)
    elif issubclass(kind, ndarray) and layouts.holds_floats(value.dtype):
        found = _fitted(found, value.dtype)
        memory.positions_to_write(value)[...] = found.reshape(value.shape) if found.size == value.size else found
    elif issubclass(kind, ndarray) and value.dtype == object and np.shape(found) == value.shape:
        for index in map(tuple, np.argwhere(found)):
            if isinstance(item := memory.plain(value)[index], INEXACT) and id(item) not in positions:
                memory.plain(value)[index] = with_positions(renewed(item), found[index])
    return value


def _fitted(found: Any, dtype: Any) -> Any:
    found = np.asarray(found, layouts.shadow_dtype(dtype) if dtype.names else None)
    return found.real if dtype.kind == "f" else found


def like(value: Any, proxy: Any) -> Any:
    """`value`, which is new, with the derivative of `proxy`, which is equal to rounding."""
    if type(value) is tuple:
        return tuple(map(like, value, proxy))
    if isinstance(value, float) and isinstance(proxy, float):
        return with_positions(value, positions.get(id(proxy), 0))
    if not is_active(proxy) or (
        isinstance(value, ndarray) and isinstance(proxy, ndarray) and memory.share_positions(value, proxy)
    ):
        return value
    return with_positions(value, np.asarray(mirror(proxy)))


def is_object_dtype(dtype: Any) -> bool:
    """A plain comparison would not do, since NumPy takes any class that it does not know for the object dtype."""
    return dtype is object or (isinstance(dtype, np.dtype | str) and dtype in ("O", "object", np.dtype(object)))


def converted(function: Callable[..., Any], value: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `np.array`, `astype` and the like, which give the same numbers in the same order."""
    wants_objects = is_object_dtype(kwargs.get("dtype", args[0] if args else None))
    given = concrete(value)
    is_as_it_is = type(value) is np.flatiter or (wants_objects and not hasattr(value, "__array__"))
    result = function(value if is_as_it_is else given, *args, **kwargs)
    if result is given:
        return result
    if not (_holds_numbers(given) if _is_of_objects(result) else is_active(given)):
        return unseen.note_lent(result)
    if isinstance(result, ndarray) and result.base is not None and memory.shadow_of(result) is not None:
        return result  # a view
    if result.dtype.kind in "SUTmM" or (result.dtype.kind in "iu" and id(given) in taints):
        cause = poison.cause_for(function, list(reach.walk([given])))
        return poison.spoiled(result, cause) if cause else result
    if result.dtype == object:
        return _with_objects(result, given)
    if not layouts.holds_floats(result.dtype):
        return result
    return with_positions(result, mirror(given)) if result.dtype.names else like(result, given)


def _is_of_objects(value: Any) -> bool:
    return isinstance(value, ndarray) and value.dtype == object


def _holds_numbers(value: Any) -> bool:
    """Active ones, as data. What its objects' methods could compute does not matter while they are only moved."""
    return reach.holds_active(value, enters=reach.nowhere)


def _with_objects(result: Any, given: Any) -> Any:
    """NumPy keeps the objects that it was given, but makes new ones of an array's elements."""
    if isinstance(given, ndarray):
        return with_positions(result, mirror(given, keeps_objects=True).reshape(result.shape))
    if not result.ndim:
        return (
            with_positions(result, np.asarray(mirror(given, keeps_objects=True))) if id(given) in positions else result
        )
    if type(given) in (list, tuple) and len(given) == len(result):
        for k, item in enumerate(given):
            if result[k] is not item:
                _with_objects(result[k, ...], item)
    return result


def as_operand(value: Any) -> Any:
    """A scalar or an array."""
    if (type(value) in SCALARS or isinstance(value, ndarray)) and id(value) not in taints:
        return value
    if isinstance(value, ndarray | poison.ExactInt):
        return value
    return converted(np.asarray, value)


def moved(function: Callable[..., Any], data: Callable[[list[Any]], Any], *operands: Any) -> Any:
    """`function(*operands)`, which is a new array or a view. `data` gives the same of their positions."""
    result = function(*operands)
    if _is_of_objects(result) and all(_is_of_objects(x) and id(x) not in taints for x in operands):
        return result
    if not any(map(is_active, operands)):
        return result
    if isinstance(result, _ARRAYS) and _is_view(result, operands[0]):
        if cause := taints.get(id(operands[0])):
            tape.taint(result, cause)
        return result
    if type(result) is ndarray and result.dtype.kind == "f" and not taints:
        return with_positions(result, data([np.asarray(mirror(x)) for x in operands]))
    if type(result) not in (ndarray, list) and any(getattr(x, "dtype", None) == np.dtype(object) for x in operands):
        return result  # one of the objects themselves
    if any(id(x) in taints for x in operands) and not isinstance(result, INEXACT):
        return poison.spoiled(result, next(taints[id(x)] for x in operands if id(x) in taints))
    holds_objects = getattr(result, "dtype", None) == np.dtype(object)
    return with_positions(result, data([np.asarray(mirror(x, holds_objects)) for x in operands]))


def _is_view(result: Any, source: Any) -> bool:
    return (
        isinstance(source, ndarray)
        and result.base is not None
        and memory.owner_of(np.asarray(result)) is memory.owner_of(source)
    )


def subscript(array: Any, key: Any) -> Any:
    """Of an array, of its `flat`, or of one of its records."""
    if type(array) is np.flatiter:
        return moved(lambda base: base.flat[key], lambda found: found[0].flat[key], array.base)
    if type(array) is np.void or type(array) is np.record:
        return moved(lambda _: array[key], lambda found: found[0][()][key], np.asarray(array))
    return subscripted(array, key, ndarray.__getitem__(array, key))


def subscripted(array: Any, key: Any, result: Any) -> Any:
    return result if array.dtype == object else moved(lambda _: result, lambda found: found[0][key], array)


def written(target: Any, write: Callable[[Any, Any], Any], value: Any) -> None:
    """`write(target, value)`, which puts numbers of the value somewhere in the array."""
    memory.before_write(target)
    if target.dtype == object:
        is_numeric = isinstance(value, ndarray) and value.dtype != object and is_active(value)
        write(target, value)
        if is_numeric and not any(item is value for item in target.flat):  # its elements went in, and not itself
            write(target, converted(np.array, value, object))
        return
    value = concrete(value)
    if not layouts.holds_floats(target.dtype) or not (is_active(value) or memory.shadow_of(target) is not None):
        write(target, value)
        return
    found = mirror(value)
    write(target, value)
    is_complex_into_real = target.dtype.kind == "f" and np.iscomplexobj(found)
    write(memory.positions_to_write(target), np.real(found) if is_complex_into_real else found)


def assign(target: Any, value: Any) -> None:
    """`target[...] = value`, for arrays."""
    memory.before_write(target)
    if memory.owner_of(target) is not memory.owner_of(value) and memory.share_positions(target, value):
        memory.plain(target)[...] = value
    else:
        written(memory.plain(target), lambda to, given: to.__setitem__(..., given), value)


def store(array: Any, key: Any, value: Any) -> None:
    if type(array) is np.flatiter:
        written(array.base, lambda to, given: operator.setitem(to.flat, key, given), value)
    elif isinstance(array, np.void):
        written(np.asarray(array), lambda to, given: to[()].__setitem__(key, given), value)
    else:
        written(array, lambda to, given: ndarray.__setitem__(to, key, given), value)


def elements(array: Any) -> Iterator[Any]:
    """Each is read when it is asked for, since the array may become active on the way."""
    return map(HOOKS["[]"], itertools.repeat(array), range(len(array)))


def detached(value: Any) -> Any:
    """A constant copy of a scalar or an array."""
    if isinstance(value, ndarray):
        with tape.Pause():
            copy = value.copy("K")
        if copy.dtype == object:
            memory.plain(copy)[...] = np.frompyfunc(detached, 1, 1)(memory.plain(copy))
        return copy
    return renewed(value) if isinstance(value, INEXACT) else value


def copied(value: Any) -> Any:
    """A copy of a scalar or an array, with the same derivative."""
    return like(detached(value), value) if isinstance(value, ndarray) and value.dtype != object else value
