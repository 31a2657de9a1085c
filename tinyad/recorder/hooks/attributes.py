"""The hooks for `a.name` and `a.name = v`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from tinyad.recorder import calls, introspection, memory, moves, outputs, poison, reach, unseen
from tinyad.recorder.memory import views
from tinyad.recorder.tape import is_recording, positions, taint, taints
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import meet, meet_class, package_with, watched_names

_ADDRESSES = frozenset({"ctypes", "__array_interface__"})
_POINTERS = _ADDRESSES | {"data", "__array_struct__"}
_PARTS = frozenset({"real", "imag", "T", "flat"})
watched_names |= {*_POINTERS, *_PARTS, "shape", "dtype", "strides"}
_READERS: dict[str, Callable[[Any, str], Any]] = {}
readable: set[type] = set()
settable: set[type] = set()
"""The classes whose attributes the native hooks may read, and write, without more ado."""
wholes: dict[int, tuple[Any, Any]] = {}
"""By id, an object that a native property gave, and its owner. pybind11 makes a new one for a member on each read."""


def attribute(owner: Any, name: str) -> Any:
    if not is_recording():
        return getattr(owner, name)
    if issubclass(type(owner), (type, *weakref.ProxyTypes)):  # its class does not tell whose code it runs
        meet(owner)
    else:
        meet_class(type(owner))
        readable.add(type(owner))
    member = getattr(type(owner), name, None) if name in watched_names else None
    if name in _READERS and reach.is_foreign(_calling_package()):
        value = call(_READERS[name], owner, name)
    elif type(member) is property and not isinstance(member.fget, FunctionType | None):
        value = call(member.fget, owner)
        if type(type(value)) is type(type(owner)) is not type:
            wholes[id(value)] = value, owner
    else:
        value = getattr(owner, name)
    if name in _PARTS and id(owner) in positions:
        return value if value is owner else moves.like(value, getattr(moves.converted(np.asarray, owner), name))
    if name in _POINTERS and isinstance(owner, ndarray):
        if memory.is_active(owner):
            return _pointer(owner, name, value)
        if name in _ADDRESSES and reach.is_foreign(_calling_package()):
            memory.addressed[id(owner)] = owner
            outputs.asked_for.add(id(owner))
    if id(owner) in taints and not callable(value) and name not in introspection.attributes_of(owner):
        is_python = isinstance(getattr(getattr(type(owner), name, None), "fget", None), FunctionType)
        if not is_python or taints[id(owner)].is_exact:
            return poison.spoiled(value, taints[id(owner)])
    return value


def reads_attributes(reader: Callable[[Any, str], Any], *names: str) -> None:
    """Has `reader` called in the place of `getattr` where the user's code asks any object for one of these."""
    _READERS.update(dict.fromkeys(names, reader))
    watched_names.update(names)


def _calling_package() -> str:
    return package_with(sys._getframe(2).f_globals)


def _pointer(array: Any, name: str, value: Any) -> Any:
    """An active array's address or buffer, through which anything may be done unseen."""
    if isinstance(value, ndarray):  # a subclass has its own meaning for the name
        return value
    cause = poison.cause_for(f"numpy.ndarray.{name}", [array])
    assert cause
    cause.is_exact = name in _ADDRESSES
    if isinstance(value, dict):
        return value | {"data": poison.spoiled(value["data"], cause)}
    return poison.spoiled(value, cause)


def set_attribute(value: Any, owner: Any, name: str) -> None:
    if not is_recording():
        setattr(owner, name, value)
    elif issubclass(type(owner), ndarray) and name in ("real", "imag", "flat"):
        moves.store(getattr(owner, name), slice(None) if name == "flat" else ..., value)
    elif _has_native_setter(type(meet(owner)), name):
        views.pop(id(owner), None)
        if isinstance(owner, ndarray) or getattr(type(owner), name).__objclass__.__module__ in calls.BY_OWNER:
            setattr(owner, name, value)
        else:
            unseen.call_native_method(setattr, owner, name, value)
    elif issubclass(type(owner), poison.BUFFERS) or type(owner).__name__ == "fortran" or _is_bound(type(owner), name):
        unseen.call_native_method(setattr, owner, name, value)
        while id(owner) in taints and id(owner) in wholes:
            cause, owner = taints[id(owner)], wholes.pop(id(owner))[1]
            taint(owner, cause)
    else:
        if type(owner) is ModuleType:
            meet(value)  # it may be a hook, such as `warnings.showwarning`
        elif _is_all_python(type(owner)):
            settable.add(type(owner))
        setattr(owner, name, value)


def _is_all_python(kind: type) -> bool:
    """Judged by the base that is nearest to `object`."""
    return all(base is object or vars(base).keys() & {"__dict__", "__slots__"} for base in kind.__mro__[-2:])


def _is_bound(kind: type, name: str) -> bool:
    """Whether it is a property that native code sets, as pybind11 makes them."""
    member = getattr(kind, name, None)
    return isinstance(member, property) and isinstance(
        getattr(member.fset, "__func__", member.fset), BuiltinFunctionType
    )


def _has_native_setter(kind: type, name: str) -> bool:
    return type(getattr(kind, name, None)).__name__ == "getset_descriptor" and not name.startswith("__")


def clear() -> None:
    readable.clear()
    settable.clear()
    wholes.clear()
