"""Decides which functions are followed, and gives them their own code back when the last recording ends.

A function's code is replaced in place. So it is followed whoever calls it: CPython itself, for a property or an
operator, native code that was given it as a callback, or another thread. Rewritten code computes what the original
does, so a caller that has nothing to do with the recording loses only time.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from tinyad.frontend.source import is_rewritten, original_code
from tinyad.recorder.aside import aside, rewriting
from tinyad.recorder.watching.rewriting import rewrite

Function = TypeVar("Function", bound=Callable[..., Any])

LIBRARIES = frozenset({"numpy", "scipy", "pandas", *sys.stdlib_module_names}) - {"__main__"}
"""Packages whose globals hold nothing active, so that a call with constant arguments need not be followed."""
_IGNORED = frozenset({"warnings", "traceback", "importlib", "abc", "typing", "weakref"})
_IGNORED |= {"_weakrefset", "threading", "queue", "concurrent", "inspect", "dis", "sys"}
"""They only move references, or only write text for people to read."""
_PLAIN_PARTS = ("tinyad.rules.", "tinyad.ode.", "tinyad.searches.tracking", "tinyad.frontend.")
"""The front end is met only where it takes the inputs of compiled code apart, or puts the results together."""
_WRAPPERS: list[tuple[Any, str]] = [
    ((staticmethod, classmethod), "__func__"),
    ((functools.partial, functools.partialmethod), "func"),
    (type(functools.cache(len)), "__wrapped__"),
]
MAX_KEPT = 20_000
IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is native

PLANNERS: list[Callable[[FunctionType], CodeType | None]] = []
"""Each may have code for a function that has more in it than hooks."""
met: set[type] = set()
"""The classes whose methods are followed."""
watched_names: set[str] = set()
"""Attributes that hooks must look at. Among them are properties whose getter is no plain function, but a cache, say."""
_replaced: weakref.WeakSet[FunctionType] = weakref.WeakSet()
_rewritten: dict[int, tuple[CodeType, CodeType]] = {}
_own: set[CodeType] = set()


def package_of(function: FunctionType) -> str:
    return package_with(function.__globals__)


def package_with(namespace: dict[str, Any]) -> str:
    """That of the module with these globals."""
    return package_named(str(namespace.get("__name__")))


@functools.lru_cache(maxsize=4096)
def package_named(module: str) -> str:
    """A module of the user's counts as `__main__` if it has the name of one in the standard library."""
    package, home = module.partition(".")[0], str(functools.__file__).removesuffix("functools.py")
    is_shadowing = package in sys.stdlib_module_names and not _path_of(package, home).startswith(home)
    return "__main__" if is_shadowing else package


def _path_of(package: str, default: str) -> str:
    return getattr(sys.modules.get(package), "__file__", None) or default


def followed(function: Function) -> Function:
    """Marks a function of tinyad's own as one to follow. The others are taken to know about the recorder."""
    _own.add(function.__code__)
    return function


def is_ignored(function: FunctionType) -> bool:
    return is_ignored_module(function.__globals__) and original_code(function) not in _own


def is_ignored_module(namespace: dict[str, Any]) -> bool:
    if (package := package_with(namespace)) != "tinyad":
        return package in _IGNORED
    module = namespace["__name__"]
    return not module.startswith(_PLAIN_PARTS) or module == original_code.__module__  # following needs that one


def rewritten(code: CodeType) -> CodeType:
    if id(code) not in _rewritten:
        if len(_rewritten) >= MAX_KEPT:
            _rewritten.clear()
        _rewritten[id(code)] = code, rewrite(code)
    return _rewritten[id(code)][1]


def _choose_code(function: FunctionType) -> CodeType:
    with aside, rewriting:
        for planner in PLANNERS:
            if code := planner(function):
                return code
        return rewritten(original_code(function))


def follow(function: FunctionType) -> None:
    if not is_rewritten(function.__code__):
        _replaced.add(function)
        function.__code__ = _choose_code(function)


def functions() -> list[FunctionType]:
    """All that are followed."""
    return list(_replaced)


def running(code: CodeType) -> list[FunctionType]:
    return [function for function in list(_replaced) if function.__code__ is code]


def renew(code: CodeType) -> None:
    """Chooses again for the functions that have this as their own."""
    for function in [function for function in list(_replaced) if original_code(function) is code]:
        function.__code__ = _choose_code(function)


def meet(value: Any) -> Any:
    """Follows whatever Python code the value may run without a call that hooks see."""
    if isinstance(value, FunctionType):
        if not is_ignored(value):
            follow(value)
    elif isinstance(value, MethodType):
        meet(value.__func__), meet(value.__self__)
    elif isinstance(value, functools.partial):
        meet(value.func)
    elif isinstance(value, type):
        meet_class(value)
    elif type(value) in weakref.ProxyTypes:
        meet_class(value.__class__)
        return value
    meet_class(type(value))
    return value


def meet_class(cls: type) -> None:
    """Code without hooks can call special methods and descriptors, and the methods that its own classes define."""
    if cls not in met:
        met.update(cls.__mro__)
        for function in () if cls.__flags__ & IMMUTABLE_TYPE else _implicit_methods(cls):
            follow(function)


def _implicit_methods(cls: type) -> list[FunctionType]:
    found: list[Any] = []
    overridden = {
        name for base in cls.__mro__ if package_named(str(base.__module__)) in _IGNORED for name in vars(base)
    }
    for base in cls.__mro__:
        for name, member in list(vars(base).items()) if not base.__flags__ & IMMUTABLE_TYPE else ():
            kind = type(member)
            if name in overridden or (name.startswith("__") and name.endswith("__")):
                found.append(member)
            if kind not in (FunctionType, staticmethod, classmethod) and hasattr(kind, "__get__"):
                meet_class(kind)
                found += [getattr(member, part, None) for part in ("fget", "fset") if hasattr(kind, part)]
            if kind is property and not isinstance(member.fget, FunctionType | None):
                watched_names.add(name)
    for wrapper in found:
        found += [getattr(wrapper, part) for kinds, part in _WRAPPERS if issubclass(type(wrapper), kinds)]
    return [function for function in found if type(function) is FunctionType and not is_ignored(function)]


def restore() -> None:
    met.clear()
    for function in list(_replaced):
        function.__code__ = original_code(function)
    _replaced.clear()
