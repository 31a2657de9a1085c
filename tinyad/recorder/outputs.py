"""Which arrays count as written by native code, although they hold the same numbers as before.

That happens if an earlier call at the same point has filled a workspace, or at the origin. Nothing tells such an array
from an input, so this goes by the shape of the call: one that returns no new array must have its output elsewhere.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinyad.recorder import kept_state, memory, reach
from tinyad.recorder.watching.following import package_with

ADVICE = (
    "It is native code with no derivative, so give it a rule; see docs/custom_rules.md. If it only reads that array, "
    "make the array read-only."
)
_C_FUNCTION = ctypes.CFUNCTYPE(None).__mro__[1]

asked_for: set[int] = set()
"""The ids of the arrays that the user's code has asked for an address."""


def library_of(function: Any) -> Any:
    """What the native functions of one library share, unless that is known to have no state."""
    if _takes_addresses(function):
        return type(function)  # each library has a class of its own
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) if callable(function) else None
    package = module.partition(".")[0] if type(module) is str else "builtins"
    return sys.modules.get(package) if reach.is_foreign(package) else None


def _takes_addresses(function: Any) -> bool:
    return issubclass(type(function), _C_FUNCTION) or type(function).__name__ == "fortran"


def gives_nothing(function: Any, result: Any) -> bool:
    return result is None or getattr(function, "restype", None) is ctypes.c_int  # which is the default


def named(function: Any, kwargs: dict[str, Any], result: Any) -> list[Any]:
    """Those that the call says are its outputs, if it was given them."""
    return [*_objects_in(kwargs.get("out")), result if type(function).__name__ == "fortran" else None]


def suspected(function: Any, arguments: Sequence[Any], result: Any, has_changed_any: bool) -> list[Any]:
    """Arrays that may be outputs all the same. SciPy's routines have such outputs only if they return None."""
    is_scipys = str(getattr(function, "__module__", "")).startswith("scipy.")
    if library_of(function) is None and not is_scipys:
        return []
    callers = kept_state.callers()[:1]
    is_scipys = is_scipys or any(package_with(frame.f_globals) == "scipy" for frame in callers)
    if is_scipys and (result is not None or has_changed_any):
        return []
    takes_addresses = _takes_addresses(function) and not is_scipys
    given = _arrays_in([*arguments, *map(memory.addressed.get, asked_for if takes_addresses else ())])
    if not issubclass(type(function), _C_FUNCTION) and not _owners(_objects_in(result)) <= _owners(given):
        return []
    within_reach = [*given, *memory.addressed.values()] if gives_nothing(function, result) and not is_scipys else []
    if within_reach and takes_addresses and not has_changed_any and all(x.dtype.kind in "fc" for x in given):
        return list(filter(_is_candidate, within_reach))  # it seems to have done nothing at all
    named_by_caller = [frame.f_globals.get(name) for frame in callers for name in frame.f_code.co_names]
    old = kept_state.from_before | _owners(
        _arrays_in(named_by_caller if given else ())
    )  # a package's own were not looked for
    blank = [x for x in within_reach if _is_candidate(x) and not memory.plain(x).any()]
    return [x for x in given if _is_candidate(x) and id(memory.owner_of(x)) in old] + blank


def _is_candidate(array: Any) -> bool:
    return array.dtype.kind in "fc" and memory.is_writable(array)


def _objects_in(value: Any) -> list[Any]:
    return [part for part in (value if type(value) in (tuple, list) else [value]) if type(part) not in reach.ATOMS]


def _arrays_in(roots: Iterable[Any]) -> list[Any]:
    return [item for item in reach.walk(roots, reach.nowhere) if issubclass(type(item), np.ndarray)]


def _owners(items: Iterable[Any]) -> set[int]:
    return {id(memory.owner_of(item) if issubclass(type(item), np.ndarray) else item) for item in items}


clear = asked_for.clear
