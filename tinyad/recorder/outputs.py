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

from tinyad.recorder import kept_state, memory, reach, tape
from tinyad.recorder.installed import is_installed
from tinyad.recorder.watching.following import package_with

ADVICE = (
    "It is native code with no derivative, so give it a rule; see docs/custom_rules.md. If it only reads that array, "
    "pass it a copy."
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
    """Arrays that may be outputs if they were constant. SciPy's routines have such only if they return None."""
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
    in_package = [frame.f_globals.get(name) for frame in callers for name in frame.f_code.co_names if given]
    old = kept_state.from_before | _owners(_arrays_in(in_package))
    blank = [x for x in within_reach if _is_candidate(x) and not memory.plain(x).any()]
    return [x for x in given if _is_candidate(x) and memory.identity_of(x) in old] + blank


def updated_in_place(function: Any, arguments: Sequence[Any], result: Any) -> list[Any]:
    """The active arrays of a call that has changed nothing, as `scale(u, x)` does at 1.

    One that gets only the array, or that a package makes, is more likely to be saving or drawing it.
    """
    if library_of(function) is None or not gives_nothing(function, result):
        return []
    if any(is_installed(package_with(frame.f_globals)) for frame in kept_state.callers()[:1]):
        return []
    pointers = [tape.taints[id(x)] for x in arguments if id(x) in tape.taints]
    pointed_at = [
        x for cause in pointers if str(cause.function).startswith("numpy.ndarray") for x in cause.given.values()
    ]
    arrays = _arrays_in([*arguments, *pointed_at, *map(memory.addressed.get, asked_for)])
    active = list(filter(memory.is_active, arrays))
    has_other_input = len(_owners(active)) > 1 or any(id(x) in tape.positions for x in arguments)
    return list(filter(_is_candidate, active)) if has_other_input else []


def _is_candidate(array: Any) -> bool:
    return array.dtype.kind in "fc" and memory.is_writable(array)


def _objects_in(value: Any) -> list[Any]:
    return [part for part in (value if type(value) in (tuple, list) else [value]) if type(part) not in reach.ATOMS]


def _arrays_in(roots: Iterable[Any]) -> list[Any]:
    return [item for item in reach.walk(roots, reach.nowhere) if issubclass(type(item), np.ndarray)]


def _owners(items: Iterable[Any]) -> set[int]:
    return set(map(memory.identity_of, items))


clear = asked_for.clear
