"""Reads and writes the places where one object holds others, without running any code of its class."""

from __future__ import annotations

import collections
import functools
import gc
import types
import weakref
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from tinyad.recorder.variables import globals_of

WEAK: tuple[type, ...] = (weakref.ref, *weakref.ProxyTypes)


def contents(holder: Any) -> dict[Any, Any]:
    """The variables, items or slots of an object that can change, by key. A function's are its globals."""
    kind = type(holder)
    if kind is FunctionType:
        return {name: holder.__globals__[name] for name in globals_of(holder)}
    if kind is CellType:
        return {} if holder == CellType() else {None: holder.cell_contents}
    if issubclass(kind, dict):
        return dict(dict.items(holder))
    if issubclass(kind, list | collections.deque):
        return dict(enumerate(holder))
    found = {}
    for slot in slots_of(kind):
        try:
            found[slot] = slot.__get__(holder)
        except AttributeError:
            continue
    return found


def put(holder: Any, key: Any, value: Any) -> None:
    """The counterpart of `contents`."""
    if type(holder) is FunctionType:
        holder.__globals__[key] = value
    elif type(holder) is CellType:
        holder.cell_contents = value
    elif isinstance(holder, dict):
        dict.__setitem__(holder, key, value)
    elif isinstance(holder, list | collections.deque):
        holder[key] = value
    elif isinstance(holder, type):
        setattr(holder, key, value)
    else:
        key.__set__(holder, value)


def slots_of(kind: type) -> list[MemberDescriptorType]:
    bases = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [member for base in bases for member in vars(base).values() if type(member) is MemberDescriptorType]


def attributes_of(item: Any) -> dict[str, Any]:
    """An object's own `vars`. If it were asked, a proxy would give another's, and a missing import might raise."""
    try:
        return {} if issubclass(type(item), type) else object.__getattribute__(item, "__dict__")
    except AttributeError:
        return {}


@functools.lru_cache(maxsize=1024)
def has_dict(kind: Any) -> bool:
    return any(type(vars(base).get("__dict__")) is types.GetSetDescriptorType for base in kind.__mro__[:-1])


def referent_of(weak: Any) -> Any:
    """None if it is dead, or if it is how a weak set or cache keeps track of its keys."""
    if type(weak) not in weakref.ProxyTypes:
        is_for_keys = weak.__callback__ is not None and type(weak) is weakref.ref
        return None if is_for_keys else weakref.ref.__call__(weak)
    try:
        return weak.__repr__.__self__
    except (ReferenceError, AttributeError):
        return None


def python_behind(ufunc: np.ufunc) -> Any:
    """The function that `np.frompyfunc` was given. None for any other ufunc."""
    is_python = ufunc.ntypes == 1 and ufunc.types[0][0] == "O"
    return next(filter(callable, gc.get_referents(ufunc)), None) if is_python else None
