"""Calls of native code that has no rule.

Nothing is refused here. The floats that such a call makes from active values are *poisoned*, and other objects, such as
strings, are *tainted*, so that floats made from them are poisoned in turn. A sweep raises the error if the result turns
out to depend on one. Integers and booleans are piecewise constant, and stay clean.
"""

from __future__ import annotations

import array
import collections
import contextlib
import copy
import ctypes
import functools
import gc
import io
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tinyad.recorder import files, introspection, layouts, memory, reach, tape
from tinyad.recorder.aside import aside
from tinyad.recorder.causes import Cause, public_name
from tinyad.recorder.entries import Poison
from tinyad.recorder.installed import FirstCalls
from tinyad.recorder.memory import addressed
from tinyad.recorder.places import Place, Scattered
from tinyad.recorder.reach import ATOMS, SCALARS
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching.following import package_with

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
_C_FUNCTION = ctypes.CFUNCTYPE(None).__mro__[1]
_SHARED = (type, ModuleType, FunctionType, MethodType, type(len), np.dtype, np.ufunc)
_THROUGH_AN_ADDRESS = (
    "It is native code, and may have kept the address of an array that now depends on the argument. If it has not, "
    "wrap its result in stop_gradient. If it has, give it a rule; see docs/custom_rules.md."
)
_UNCHANGED = (
    "It is native code, so give it a rule; see docs/custom_rules.md. If it only reads that array, pass it a copy."
)

from_before: set[int] = set()
asked_for: set[int] = set()
"""The ids of the arrays that are older than the call, and of those that the user's code has asked for an address."""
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


def _float_parts(array: Any) -> Iterator[Any]:
    array = memory.plain(array)
    if array.dtype.kind in "fc":
        yield array
    for name in array.dtype.names or ():
        yield from _float_parts(array[name])


def _places(array: Any) -> Iterator[Place]:
    return filter(None, map(memory.place_of, _float_parts(array)))


def poison(value: Any, cause: Cause) -> None:
    """Of a new scalar, or of an array's memory."""
    for part in _float_parts(value) if isinstance(value, np.ndarray) else [value]:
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
    if id(value) in cause.given or value is None or value is NotImplemented or issubclass(kind, _SHARED):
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


def _writable_arrays(found: Sequence[Any]) -> list[Any]:
    return [item for item in found if issubclass(type(item), np.ndarray) and memory.is_writable(item)]


class Watch:
    """Over the objects that a walk has found, while code that is not followed may change them."""

    def __init__(self, found: Sequence[Any], cause: Cause) -> None:
        self.cause = cause
        self._parts: list[tuple[Any, Any]] = []
        self._objects: list[tuple[Any, Any]] = []
        self._holders: list[tuple[Any, dict[Any, Any]]] = []
        self._files: list[tuple[Any, int | None]] = []
        self._add(found)

    def _add(self, found: Sequence[Any]) -> None:
        arrays = _writable_arrays(found)
        self._parts += [(part, part.copy()) for item in arrays for part in _float_parts(item)]
        self._objects += [(plain, plain.copy()) for plain in map(memory.plain, arrays) if plain.dtype == object]
        self._files += [(item, files.write_position(item)) for item in found if issubclass(type(item), io.IOBase)]
        holders = (item for item in found if type(item) not in ATOMS and _may_change(item))
        self._holders += [(item, introspection.contents(item)) for item in holders]

    def take_in(self, function: FunctionType) -> None:
        """What a function names, as it is about to run."""
        found = [item for item in reach.named_by(function) if id(item) not in self.cause.given]
        self.cause.given |= {id(item): item for item in found}
        for item in _writable_arrays(found):
            memory.before_write(item, is_sure=False)
        self._add(found)

    def poison_changes(self, is_written: Callable[[Any, Any], bool] = lambda part, before: False) -> None:
        for part, before in self._parts:
            is_changed = _differs(part, before) | is_written(part, before)
            if is_changed.any():
                memory.before_write(part)
                poison(changed := part[is_changed], self.cause)
                memory.positions_to_write(part)[is_changed] = memory.positions_of(changed)
        for objects, before in self._objects:
            old = set(map(id, before.flat))
            for index, item in np.ndenumerate(objects):
                if id(item) not in old:
                    objects[index] = spoiled(item, self.cause)
        for holder, before in self._holders:
            if id(holder) not in self.cause.given:  # an earlier call made it, inside a tainted object
                spoiled(holder, self.cause)
            spoil_contents(holder, before, self.cause)
        for file, position in self._files:
            if files.write_position(file) != position:
                leak(file, self.cause)


def _differs(array: Any, before: Any) -> Any:
    if array.shape != before.shape:  # it has been resized in place
        return np.ones(array.shape, bool)
    return (array != before) & ((array == array) | (before == before))


def run_unseen(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], name: Any = None, advice: str = ""
) -> tuple[Any, Cause | None]:
    """Calls the function unfollowed, and poisons whatever it changes. The cause is None for constant input."""
    given, may_use_addresses = (function, *args, *kwargs.values()), _may_keep_addresses(function)
    unpassed = [array for array in list(addressed.values()) if memory.is_active(array)] if may_use_addresses else []
    if not taints and not unpassed and all(map(reach.is_sealed_constant, given)):
        return function(*args, **kwargs), None
    found = reach.changeable([*given, library_of(function) if taints else None])
    for earlier in [taints[id(item)] for item in found if id(item) in taints]:
        found += [item for item in earlier.given.values() if type(item) is np.ndarray]  # it may have kept a pointer
    is_given_active = any(map(reach.is_active, found))
    if may_use_addresses:
        addressed.update({id(item): item for item in found if type(item) is np.ndarray and not memory.is_active(item)})
    if (may_use_addresses and (is_given_active or unpassed)) or any(id(item) in taints for item in found):
        found = list({id(item): item for item in (*found, *addressed.values())}.values())
    if unpassed and not is_given_active:
        advice = advice or _THROUGH_AN_ADDRESS
    for item in _writable_arrays(found):
        memory.before_write(item, is_sure=False)
    if not (is_given_active or unpassed) or (cause := cause_for(name or function, found, advice)) is None:
        return function(*args, **kwargs), None
    watch, result = Watch(found, cause), None
    may_go_further = any(map(reach.is_large_code, found))
    try:
        with tape.Pause(), aside, FirstCalls(watch.take_in) if may_go_further else contextlib.nullcontext():
            return (result := function(*args, **kwargs)), cause
    finally:
        watch.poison_changes(lambda part, before: _is_output(part, before, function, result))
        for item in (*args, *kwargs.values(), *_written_through(args[0] if args else None)):
            if issubclass(type(item), BUFFERS):
                leak(item, cause)


def _is_output(array: Any, before: Any, function: Any, result: Any) -> bool:
    """Whether all of it counts as written. At the origin, a routine may well write the zeros that were there."""
    if library_of(function) is None:
        return False
    if array is result:
        return type(function).__name__ == "fortran"
    return _gives_nothing(function, result) and not before.any() and not memory.is_active(array)


def _gives_nothing(function: Any, result: Any) -> bool:
    return result is None or getattr(function, "restype", None) is ctypes.c_int  # which is the default


def _written_through(writer: Any) -> list[Any]:
    """A native object such as a CSV writer keeps its file's `write`."""
    parts = () if type(writer) in (list, tuple, dict, set) else gc.get_referents(writer)
    return [part.__self__ for part in parts if type(part) is BuiltinFunctionType and part.__name__ == "write"]


def _may_change(item: Any) -> bool:
    if type(item) is FunctionType:
        return reach.is_foreign(package_with(item.__globals__))
    return not issubclass(type(item), np.ndarray | type)


def leak(target: Any, cause: Cause) -> None:
    tape.taint(target, cause)
    files.note_write(target, cause)
    for inner in gc.get_referents(target) if isinstance(target, io.TextIOWrapper | io.BufferedIOBase) else ():
        if isinstance(inner, io.IOBase) and id(inner) not in taints:
            leak(inner, cause)


def note_lent(value: Any) -> Any:
    """If it is an array over another object's memory, then that can read and write it too."""
    if type(value) is np.ndarray and value.base is not None and value.dtype.kind in "fc":
        lender, owner = memory.lender_of(value), memory.owner_of(value)
        if isinstance(lender, BUFFERS) or (lender is not None and reach.is_users(type(lender))):
            addressed[id(owner)] = owner
            memory.borrowers.setdefault(id(lender), set()).add(id(owner))
    return value


def call_native(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs and isinstance(function, BuiltinFunctionType) and type(function.__self__) is ModuleType:
        ids = {id(function.__self__), *map(id, args)}
        is_constant = SCALARS.issuperset(map(type, args)) and positions.keys().isdisjoint(ids)
        if is_constant and taints.keys().isdisjoint(ids) and not (addressed and _may_keep_addresses(function)):
            return function(*args)
    count = len(unexplained)
    result, cause = run_unseen(function, args, kwargs)
    if cause is None:
        cause = files.cause_for_paths(args)
        kind: Any = type(result)
        if cause is None and _is_opaque(kind):
            files.note_handle(result, args)
        return note_lent(result) if cause is None else spoiled(result, cause)
    if _gives_nothing(function, result) and len(unexplained) == count and (library := library_of(function)):
        tape.taint(library, cause)  # it must have kept its arguments, for its other functions to use
        files.note_unknown_write(cause)
        _poison_workspaces(function, [args, kwargs], cause)
    _taint_opaque([args, kwargs], cause)
    return spoiled(result, cause)


def _poison_workspaces(function: Any, arguments: list[Any], cause: Cause) -> None:
    """A call that seems to do nothing may have written what an earlier call, at the same point, left there."""
    given = [*reach.walk(arguments, reach.nowhere), *(map(addressed.get, asked_for) if _is_ctypes(function) else ())]
    for item in _writable_arrays(given):
        if id(memory.owner_of(item)) in from_before and not memory.is_active(item):
            poison(item, Cause(f"what {public_name(function)} may have written", cause.inputs, {}, _UNCHANGED))


def _is_ctypes(function: Any) -> bool:
    return issubclass(type(function), _C_FUNCTION)


def _taint_opaque(arguments: list[Any], cause: Cause) -> None:
    """A native call may write to any native object that it is given, as a builder does to its tree."""
    for item in reach.walk(arguments, reach.nowhere):
        kind: Any = type(item)
        if _is_opaque(kind):
            tape.taint(item, cause)


@functools.lru_cache(maxsize=1024)
def _is_opaque(kind: Any) -> bool:
    """Whether its objects have state in a native library's memory. Functions and members of an enum have none."""
    if issubclass(kind, (*_SHARED, np.ndarray)) or hasattr(kind, "__get__") or hasattr(kind, "__members__"):
        return False
    return any(type(vars(base).get("__new__")) is BuiltinFunctionType and reach.is_users(base) for base in kind.__mro__)


def library_of(function: Any) -> Any:
    """What the native functions of one library share, unless that is known to have no state."""
    kind = type(function)
    if issubclass(kind, _C_FUNCTION) or kind.__name__ == "fortran":  # each library has a class of its own
        return kind
    module = getattr(function, "__module__", None) if callable(function) else None
    return sys.modules.get(module) if type(module) is str and reach.is_foreign(module.partition(".")[0]) else None


def _may_keep_addresses(function: Any) -> bool:
    if isinstance(function, FunctionType | np.ufunc):
        return False
    return library_of(getattr(function, "__objclass__", function)) is not None


def call_native_method(function: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The object may keep what it is given."""
    result, cause = run_unseen(function, (receiver, *args), kwargs)
    if cause is None:
        return note_lent(result)
    if type(receiver) not in ATOMS and not issubclass(type(receiver), (*_SHARED, np.ndarray)):
        tape.taint(type(receiver) if type(receiver).__name__ == "fortran" else receiver, cause)
        if result is None and reach.is_users(type(receiver)):
            files.note_unknown_write(cause)
    _taint_opaque([args, kwargs], cause)
    return spoiled(result, cause)


def clear() -> None:
    for table in (unexplained, from_before, asked_for):
        table.clear()
