"""Calls of code that is not followed and has no rule. All that one may have made or changed is marked as `poison`."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
from collections.abc import Collection, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinyad.recorder import files, introspection, kept_state, memory, outputs, reach, special_cases, tape
from tinyad.recorder.aside import aside
from tinyad.recorder.causes import Cause, public_name
from tinyad.recorder.installed import FirstCalls
from tinyad.recorder.memory import addressed
from tinyad.recorder.outputs import library_of
from tinyad.recorder.poison import BUFFERS, SHARED, cause_for, float_parts, poison, spoil_contents, spoiled, unexplained
from tinyad.recorder.reach import ATOMS, SCALARS
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching.following import IMMUTABLE_TYPE, package_with

_HOLD_NO_CALLBACK = (str, bytes, np.ndarray, *BUFFERS, *SHARED)
_THROUGH_AN_ADDRESS = (
    "It is native code, and may have kept the address of an array that now depends on the argument. If it has not, "
    "wrap its result in stop_gradient. If it has, give it a rule; see docs/custom_rules.md."
)
added: set[tuple[int, str]] = set()
"""The id of a dict, such as an object's `vars`, and a key that such a call has put into it."""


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
        self._constants: set[int] = set()
        self._add(found)

    def _add(self, found: Sequence[Any]) -> None:
        arrays = _writable_arrays(found)
        self._constants |= {id(item) for item in arrays if not memory.is_active(item)}
        self._parts += [(part, part.copy()) for item in arrays for part in float_parts(item)]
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

    def poison_changes(self, written: Collection[int] = ()) -> None:
        """`written` has the ids of arrays that count as changed throughout."""
        for part, before in self._parts:
            is_changed = _differs(part, before) | (id(part) in written)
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
            if type(holder) is dict:
                added.update((id(holder), key) for key in holder.keys() - before.keys() if type(key) is str)
            spoil_contents(holder, before, self.cause)
        for file, position in self._files:
            if files.write_position(file) != position:
                leak(file, self.cause)

    def poison_outputs(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        """What a native call has changed, and what it may have written with no change."""
        count, given = len(unexplained), (function, *args, *kwargs.values())
        self.poison_changes(set(map(id, outputs.named(function, kwargs, result))))
        has_changed_any = len(unexplained) > count
        arrays = [x for x in outputs.suspected(function, given, result, has_changed_any) if id(x) in self._constants]
        arrays += [] if has_changed_any else outputs.updated_in_place(function, given[1:], result)
        for array in {id(array): array for array in arrays}.values():
            memory.before_write(array, is_sure=False)
            name = f"what {public_name(function)} may have written"
            poison(array, Cause(name, self.cause.inputs, {}, outputs.ADVICE))
            unexplained.pop()  # no rule for an enclosing call could take its place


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
    found = reach.changeable(given)
    found += [library] if taints and id(library := library_of(function)) in taints else []
    found += _kept_by(found)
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
    for arg in args[:1]:
        special_cases.note(arg)  # it may look for zeros, as in a matrix's band
    for item in found:
        if id(item) not in cause.given and _may_change(item):  # an earlier call made it, inside a tainted object
            spoiled(item, cause)
    watch, result = Watch(found, cause), None
    may_go_further = any(map(reach.is_large_code, found))
    try:
        with tape.Pause(), aside, FirstCalls(watch.take_in) if may_go_further else contextlib.nullcontext():
            return (result := function(*args, **kwargs)), cause
    finally:
        watch.poison_outputs(function, args, kwargs, result)
        for item in (*args, *kwargs.values(), *_written_through(args[0] if args else None)):
            if issubclass(type(item), BUFFERS):
                leak(item, cause)


def _kept_by(found: list[Any]) -> list[Any]:
    """A tainted object may have kept a pointer or a callback, where no walk sees it."""
    kept: list[Any] = []
    for item in (item for item in found if id(item) in taints):
        given = taints[id(item)].given.values()
        kept += [part for part in given if type(part) is np.ndarray]
        kind: Any = type(item)
        is_native = _is_opaque(kind) or (kind.__flags__ & IMMUTABLE_TYPE and not issubclass(kind, _HOLD_NO_CALLBACK))
        if is_native and (callbacks := [part for part in given if type(part) is FunctionType]):
            kept += reach.changeable(callbacks)
    return kept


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


def note_earlier(reached: Sequence[Any]) -> None:
    for array in (item for item in reached if type(item) is np.ndarray):
        addressed[id(array)] = note_lent(array)
        kept_state.from_before.add(id(memory.owner_of(array)))
    kept_state.from_before.update(map(id, reached))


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
        return note_lent(result) if cause is None else spoiled(result, cause)
    if outputs.gives_nothing(function, result) and len(unexplained) == count and library_of(function) is not None:
        _note_kept(function, cause)
    _taint_opaque([args, kwargs], cause)
    return spoiled(result, cause)


def _note_kept(function: Any, cause: Cause) -> None:
    """It must have put its arguments somewhere: in a file, or where the library's other functions and objects look."""
    files.note_unknown_write(cause)
    if (library := library_of(function)) is not None:
        tape.taint(library, cause)


def _taint_opaque(arguments: list[Any], cause: Cause) -> None:
    """A native call may write to any native object that it is given, as a builder does to its tree."""
    for item in reach.walk(arguments, reach.nowhere):
        kind: Any = type(item)
        if _is_opaque(kind):
            tape.taint(item, cause)


@functools.lru_cache(maxsize=1024)
def _is_opaque(kind: Any) -> bool:
    """Whether its objects have state in a native library's memory. Functions and members of an enum have none."""
    if issubclass(kind, (*SHARED, np.ndarray)) or hasattr(kind, "__get__") or hasattr(kind, "__members__"):
        return False
    return any(type(vars(base).get("__new__")) is BuiltinFunctionType and reach.is_users(base) for base in kind.__mro__)


def _may_keep_addresses(function: Any) -> bool:
    if isinstance(function, FunctionType | np.ufunc):
        return False
    return library_of(function) is not None


def call_native_method(function: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The object may keep what it is given."""
    result, cause = run_unseen(function, (receiver, *args), kwargs)
    if cause is None:
        return note_lent(result)
    if type(receiver) not in ATOMS and not issubclass(type(receiver), (*SHARED, np.ndarray)):
        tape.taint(type(receiver) if type(receiver).__name__ == "fortran" else receiver, cause)
        if result is None and reach.is_users(type(receiver)):
            _note_kept(function, cause)
    _taint_opaque([args, kwargs], cause)
    return spoiled(result, cause)


clear = added.clear
