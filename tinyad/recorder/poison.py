"""Marks for what has no derivative.

Nothing is refused here. The floats that native code makes from active values are *poisoned*, and other objects, such as
strings, are *tainted*, so that floats made from them are poisoned in turn. A sweep raises the error if the result turns
out to depend on one. Integers and booleans are piecewise constant, and stay clean.
"""

from __future__ import annotations

import array
import collections
import copy
import ctypes
import io
import mmap
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tinyad.recorder import introspection, layouts, memory, reach, tape
from tinyad.recorder.causes import Cause
from tinyad.recorder.entries import Poison
from tinyad.recorder.places import Place, Scattered
from tinyad.recorder.reach import ATOMS
from tinyad.recorder.tape import positions, taints

INEXACT = float | complex | np.inexact
BUFFERS = (
    io.IOBase,
    bytearray,
    array.array,
    memoryview,
    mmap.mmap,
    ctypes.Array,
    ctypes.Structure,
    ctypes._SimpleCData,
)
SHARED = (type, ModuleType, FunctionType, MethodType, type(len), np.dtype, np.ufunc)

unexplained: list[Poison] = []
"""Poison that no rule for an enclosing library call has replaced."""


class ExactInt(int):
    """An integer that holds all the bits of an active float, and so may become one again."""


class Letter(str):
    """One of a tainted text. Plain ones are shared by all, and so cannot be tainted."""


def cause_for(function: Any, found: Sequence[Any], advice: str = "") -> Cause | None:
    """None if nothing in `found` is active."""
    arrays = [item for item in found if issubclass(type(item), np.ndarray)]
    places = [place for item in arrays for place in _places(item)]
    if scalars := [positions[id(item)] for item in found if id(item) in positions]:
        places.append(Scattered(scalars))
    earlier = list(dict.fromkeys(taints[id(item)] for item in found if id(item) in taints))
    if not places and not earlier:
        return None
    given = {id(item): item for item in (*found, *map(memory.owner_of, arrays))}
    for holder in (item for item in found if id(item) in taints and type(item) not in ATOMS):
        for key in _made_unseen(holder):
            given.pop(key, None)
    inputs = dict.fromkeys([*places, *(place for one in earlier for place in one.inputs)])
    cause = Cause(function, list(inputs), given, advice)
    if earlier and not advice:  # the first door is the one to name
        cause.function, cause.calls, cause.advice = earlier[0].function, earlier[0].calls, earlier[0].advice
    cause.is_exact = any(taints[id(item)].is_exact for item in found if id(item) in taints)
    return cause


def _made_unseen(holder: Any) -> Iterator[int]:
    """The ids of what a tainted object has come to hold, such as the array behind one of Cython's memoryviews."""
    older = taints[id(holder)].given
    for item in reach.walk([holder], reach.nowhere):
        if not reach.is_active(item):
            owner = memory.owner_of(item) if issubclass(type(item), np.ndarray) else item
            yield from () if id(owner) in older else (id(item), id(owner))


def float_parts(array: Any) -> Iterator[Any]:
    array = memory.plain(array)
    if array.dtype.kind in "fc":
        yield array
    for name in array.dtype.names or ():
        yield from float_parts(array[name])


def _places(array: Any) -> Iterator[Place]:
    return filter(None, map(memory.place_of, float_parts(array)))


def poison(value: Any, cause: Cause) -> None:
    """Of a new scalar, or of an array's memory."""
    for part in float_parts(value) if isinstance(value, np.ndarray) else [value]:
        tape.append(entry := Poison(memory.activate(part), cause))
        unexplained.append(entry)


def renewed(scalar: Any) -> Any:
    """An equal number that is another object."""
    kind = type(scalar)
    if kind is float or kind is complex:
        return scalar * 1.0 if kind is float else complex(scalar.real, scalar.imag)
    return np.array(scalar)[()] if kind in ATOMS else kind.__mro__[-2].__new__(kind, scalar)


def spoiled(value: Any, cause: Cause, is_shared: bool = False) -> Any:
    """The value, with what is new in it poisoned. One that `is_shared` is copied, as far as that can be done."""
    kind = type(value)
    if id(value) in cause.given or value is None or value is NotImplemented or issubclass(kind, SHARED):
        return value
    if issubclass(kind, INEXACT):
        poison(value := renewed(value), cause)
    elif issubclass(kind, int | np.integer | np.bool) and not isinstance(value, np.timedelta64):
        if cause.is_exact and issubclass(kind, int | np.integer) and kind is not bool:
            tape.taint(value := ExactInt(value), cause)
    elif issubclass(kind, np.ndarray):
        return _spoiled_array(value.copy() if is_shared else value, cause)
    elif kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return tuple.__new__(kind, [spoiled(item, cause, is_shared) for item in value])
    elif issubclass(kind, list | dict | collections.deque):
        value = copy.copy(value) if is_shared else value
        spoil_contents(value, {}, cause, is_shared)
    elif not issubclass(kind, str | bytes) or len(value) > 1 or kind is Letter:
        tape.taint(value, cause)
        if not is_shared and isinstance(attributes := introspection.attributes_of(value), dict):
            spoil_contents(attributes, {}, cause)
    return value


def _spoiled_array(array: Any, cause: Cause) -> Any:
    if id(memory.owner_of(array)) in cause.given:
        return array
    if array.dtype == object:
        for index, item in np.ndenumerate(memory.plain(array)):
            array[index] = spoiled(item, cause)
    elif layouts.holds_floats(array.dtype):
        poison(array, cause)
    elif array.dtype.kind in "SUVTmM" or ((cause.is_exact or array.itemsize == 1) and array.dtype.kind != "b"):
        tape.taint(array, cause)
    return array


def spoil_contents(holder: Any, before: dict[Any, Any], cause: Cause, is_shared: bool = False) -> None:
    cause.given[id(holder)] = holder
    old = set(map(id, before.values()))
    for key, item in introspection.contents(holder).items():
        if id(item) not in old and (new := spoiled(item, cause, is_shared)) is not item:
            introspection.put(holder, key, new)


clear = unexplained.clear
