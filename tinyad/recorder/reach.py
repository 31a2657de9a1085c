"""Walks the objects that a call can get at.

A function reaches the globals that it names, and through one class of SymPy or Astropy those are 100,000 objects. But
only code that has run can have put an active value there. So a walk goes just one step into a large installed package,
and goes on only if a variable of the code that has run holds something active.
"""

from __future__ import annotations

import collections
import contextvars
import gc
import io
import logging
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinyad.frontend.source import has_been_read, is_rewritten
from tinyad.frontend.values.functions import Transformed
from tinyad.recorder import memory
from tinyad.recorder.installed import is_large
from tinyad.recorder.introspection import WEAK, attributes_of, contents, has_dict, python_behind, referent_of
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.variables import ModuleVariables, modules_of
from tinyad.recorder.watching import following
from tinyad.recorder.watching.following import LIBRARIES, package_named, package_of, package_with

SCALARS = frozenset({float, int, bool, complex, *np.sctypeDict.values()}) - {np.void, np.object_, np.str_, np.bytes_}
ATOMS = SCALARS | {str, bytes, type(None), type(...), range, np.str_, np.bytes_}
CODE = (FunctionType, ModuleType)
_OWNERS = (type, *CODE)
_CLOSED: tuple[type, ...] = (ModuleType, CodeType, types.FrameType, types.TracebackType, logging.Logger, np.dtype)
_CLOSED += (np.random.Generator, np.random.RandomState)
_SEALED = {*_CLOSED, types.MethodDescriptorType, io.TextIOWrapper, io.BufferedReader} - {ModuleType}

_CONTAINERS = (dict, types.CellType)

held: list[Any] = []
"""The differentiated functions and their other arguments, through which they may change a package's variables."""
clear = held.clear


class Private:
    """Holds constant copies that are the recorder's own. A walk sees only the `arrays` that they share with others."""

    arrays: list[Any]


def is_foreign(package: str) -> bool:
    """Whether its globals may hold active values."""
    return package not in LIBRARIES and package != "tinyad"


def is_users(owner: Any) -> bool:
    """Whether a class or a function comes from a foreign package."""
    return is_foreign(package_named(str(getattr(owner, "__module__", ""))))


def nowhere(package: str) -> bool:
    """For a walk over data alone, which leaves out the members of classes and the globals of functions."""
    return False


def walk(roots: Iterable[Any], enters: Callable[[str], bool] | None = None) -> Iterator[Any]:
    """Each object once, but of numbers and strings only the active ones. `enters` says whose globals to look at."""
    return _walk(roots, enters, {}) if enters else _walk_as_needed(list(roots), with_shared=False)


def of_callers() -> list[Any]:
    """All that the followed frames of this thread can get at."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if is_rewritten(frame.f_code))
    return list(walk([*(list(frame.f_locals.values()) for frame in frames), *held]))


def changeable(roots: Iterable[Any]) -> list[Any]:
    """What a call of them may change. For a large package, that takes in the variables of all code that has run."""
    return list(_walk_as_needed(list(roots), with_shared=True))


def _is_small(package: str) -> bool:
    return is_foreign(package) and not is_large(package)


def _walk_as_needed(roots: list[Any], with_shared: bool) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    yield from _walk(roots, _is_small, seen)
    if not (edge := list(filter(is_large_code, seen.values()))):
        return
    shared = _variables_in_use(edge)
    further = _walk(roots, is_foreign, {}) if any(map(is_active, shared)) else shared if with_shared else ()
    yield from (item for item in further if id(item) not in seen)


def is_large_code(owner: Any) -> bool:
    """Whether it is a function, a class or a module that a walk may not have gone into."""
    if not issubclass(type(owner), _OWNERS):
        return False
    if issubclass(type(owner), type):
        return any(is_large(package_named(str(base.__module__))) for base in owner.__mro__)
    return is_large(package_with(owner.__globals__ if type(owner) is FunctionType else attributes_of(owner)))


def _variables_in_use(edge: list[Any]) -> list[Any]:
    """What the code at the edge of a walk, and all code that has run, can get at without a call."""
    functions = {item: None for item in (*edge, *following.functions()) if type(item) is FunctionType}
    functions = {function: None for function in functions if is_foreign(package_of(function))}
    variables = ModuleVariables(is_foreign, is_active)
    roots = [*(item for item in edge if type(item) is not FunctionType), *following.met, *held]
    for function in functions:  # what its closure holds is shared only if a variable holds the function
        variables.show(function)
        roots += [*contents(function).values(), *modules_of(function)]
    return [*functions, *_walk(roots, is_foreign, {}, variables, lambda item: item in functions or has_been_read(item))]


def named_by(function: FunctionType) -> list[Any]:
    """What it can get at without a call."""
    return list(_walk([function], is_foreign, {}, None, lambda item: item is function))


def _walk(
    roots: Iterable[Any],
    enters: Callable[[str], bool],
    seen: dict[int, Any],
    variables: ModuleVariables | None = None,
    has_run: Callable[[FunctionType], bool] | None = None,
) -> Iterator[Any]:
    pending = collections.deque([roots])
    while pending:
        items = pending.popleft()
        if (type(items) is list or type(items) is tuple) and len(items) > 8 and ATOMS.issuperset(map(type, items)):
            ids = set(map(id, items))
            items = () if positions.keys().isdisjoint(ids) and taints.keys().isdisjoint(ids) else items
        for item in items:
            key, kind = id(item), type(item)
            if key in seen or (kind in ATOMS and key not in positions and key not in taints):
                continue
            seen[key] = item
            if has_run and kind is FunctionType and not has_run(item):
                pending.append([item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__ or None])
            elif kind is not dict or "__builtins__" not in item:
                yield item
                if kind not in ATOMS and (kind is not np.ndarray or item.dtype.hasobject):
                    pending.append(_parts(item, enters))
                    if key in memory.borrowers:
                        pending.append([memory.addressed.get(array) for array in memory.borrowers[key]])
                    if issubclass(kind, CODE):
                        (variables := variables or ModuleVariables(enters, is_active)).show(item)
        if variables and not pending:
            values = (namespace[name] for namespace, name in variables.places())
            if unseen := [x for x in values if id(x) not in seen and (type(x) not in ATOMS or is_active(x))]:
                pending.append(unseen)


def _parts(item: Any, enters: Callable[[str], bool]) -> Iterable[Any]:
    kind: Any = type(item)
    if type(item) is list or type(item) is tuple:
        return item
    if kind is FunctionType:
        found = [*(item.__closure__ or ()), item.__defaults__, item.__kwdefaults__, vars(item) or None]
        if enters(package_of(item)):
            found += [*contents(item).values(), *modules_of(item)]
        return found
    if issubclass(kind, type):
        bases = [base for base in item.__mro__ if enters(str(base.__module__).partition(".")[0])]
        return [*(member for base in bases for member in vars(base).values()), *([kind] if bases else [])]
    if kind is np.ufunc:
        return [python_behind(item)]
    if issubclass(kind, WEAK):
        return [referent_of(item)]
    if kind is contextvars.ContextVar:
        return [item.get(None)]
    if issubclass(kind, np.ndarray):
        held = memory.plain(item).ravel().tolist() if item.dtype.hasobject else []
        return held if kind is np.ndarray else [*held, getattr(item, "__dict__", None)]
    if kind is np.flatiter or issubclass(kind, np.void):
        return [item.base]
    if issubclass(kind, Private):
        return [item.arrays]
    if issubclass(kind, Transformed):
        return [item._function]
    if issubclass(kind, _CLOSED) or (is_cython(kind) and is_sealed_constant(item)):
        return ()
    if "dispatcher" in str(kind.__module__).split("."):  # Numba's, whose globals are frozen
        return ()
    parts = gc.get_referents(item)
    if kind.__flags__ & following.IMMUTABLE_TYPE and kind not in _CONTAINERS:
        parts = list(map(_without_gaps, parts))
    return [object.__getattribute__(item, "__dict__"), *parts] if has_dict(kind) else parts


def _without_gaps(part: Any) -> Any:
    """A native object may keep a list with empty slots, which crash Python if they are read."""
    if type(part) is list and len(filled := gc.get_referents(part)) != len(part):
        return filled
    return part


def is_sealed_constant(item: Any) -> bool:
    """A quick test for an object that is not active itself, and has no way to one that is. Taints are left aside."""
    kind = type(item)
    if kind in ATOMS:
        return id(item) not in positions
    if kind is np.ufunc:
        return python_behind(item) is None
    return kind in _SEALED or (is_cython(kind) and "<locals>" not in item.__qualname__)


def is_cython(kind: type) -> bool:
    """Whether it is a class of compiled functions. Each version of Cython has its own."""
    return kind.__name__ == "cython_function_or_method"


def is_active(item: Any) -> bool:
    """Of one object, whatever it holds."""
    if id(item) in positions or id(item) in taints:
        return True
    return issubclass(type(item), np.ndarray) and memory.is_active(item)


def holds_active(*roots: Any, enters: Callable[[str], bool] | None = None) -> bool:
    return any(map(is_active, walk(roots, enters)))
