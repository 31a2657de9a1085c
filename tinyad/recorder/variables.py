"""Which variables of modules a function may read, as far as its bytecode tells."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinyad.frontend.source import original_code
from tinyad.recorder.watching.following import package_of, package_with

_CODES = 1 << 16  # more than a walk through large packages meets
_NUMBERS = (int, float, complex, np.number, np.bool)
_PLAIN = (*_NUMBERS, np.ndarray, list, tuple, dict)
_FIND_MODULES = frozenset({"modules", "import_module", "__import__"})
_FIND_GLOBALS = frozenset({"globals", "eval", "exec"})
_FIND_ATTRIBUTES = frozenset({"getattr", "attrgetter", "vars", "__dict__"})


@functools.lru_cache(maxsize=_CODES)
def _names(code: CodeType) -> tuple[str, ...]:
    nested = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return tuple(dict.fromkeys((*code.co_names, *nested)))


@functools.lru_cache(maxsize=_CODES)
def _imports(code: CodeType) -> tuple[str, ...]:
    """The names in its `import` statements, or all its strings if it looks modules up."""
    nested = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _imports(constant)]
    if not _FIND_MODULES.isdisjoint(code.co_names):
        nested += [constant for constant in code.co_consts if type(constant) is str]
    own = dis.get_instructions(code) if dis.opmap["IMPORT_NAME"] in code.co_code[::2] else ()
    return (*(each.argval for each in own if each.opname == "IMPORT_NAME"), *nested)


@functools.lru_cache(maxsize=_CODES)
def _bare_names(code: CodeType) -> frozenset[str]:
    """Those that it uses for more than to get or set a named attribute."""
    steps = itertools.pairwise(each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    own = (this.argval for this, then in steps if this.opcode in dis.hasname and not _is_after_dot(then))
    return frozenset(own).union(*(_bare_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_after_dot(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and instruction.argval != "__dict__"


def globals_of(function: FunctionType) -> list[str]:
    """Those that it names, and all plain data if it can look them up by other means."""
    names, namespace = _names(original_code(function)), function.__globals__
    if not _FIND_GLOBALS.isdisjoint(names):
        data = [
            name
            for name, value in list(namespace.items())
            if issubclass(type(value), _PLAIN) and name != "__builtins__"
        ]
        names = tuple(dict.fromkeys((*names, *data)))
    return [name for name in names if name in namespace]


def modules_of(function: FunctionType) -> list[Any]:
    """The modules that it may get by name. The dots of a relative import may stand for any package around it."""
    if not (names := _imports(original_code(function))):
        return []
    parts = str(function.__globals__.get("__name__")).split(".")
    packages = ["", *itertools.accumulate(f"{part}." for part in parts)]
    return [sys.modules.get((package + name).rstrip(".")) for package in packages for name in names]


class ModuleVariables:
    """Those that the functions which it is shown may read, in the modules which it is shown.

    Any of the functions may get hold of any of the modules. If one can compute a name, all data count as read in a
    module that is passed around, as opposed to only being named before a dot.
    """

    def __init__(self, enters: Callable[[str], bool], is_active: Callable[[Any], bool]) -> None:
        self._enters, self._is_active = enters, is_active
        self._names: set[str] = set()
        self._functions: list[FunctionType] = []
        self._modules: dict[int, dict[str, Any]] = {}

    def show(self, item: Any) -> None:
        if type(item) is FunctionType:
            if self._enters(package_of(item)):
                self._functions.append(item)
                self._names.update(_names(original_code(item)))
        elif (namespace := object.__getattribute__(item, "__dict__")) and self._enters(package_with(namespace)):
            self._modules[id(item)] = namespace
            self._names.update(name for name, value in list(namespace.items()) if self._is_active(value))

    def places(self) -> list[tuple[dict[str, Any], str]]:
        if self._modules and not _FIND_ATTRIBUTES.isdisjoint(self._names):
            pairs = (pair for key in self._passed_around() for pair in list(self._modules[key].items()))
            self._names.update(name for name, value in pairs if _is_data(value) and not name.startswith("__"))
        return [(space, name) for space in self._modules.values() for name in sorted(self._names.intersection(space))]

    def _passed_around(self) -> set[int]:
        pairs = (pair for space in self._modules.values() for pair in list(space.items()))
        submodules = {name: value for name, value in pairs if id(value) in self._modules}
        named, passed = set[int](), set[int]()
        for function in self._functions:
            for name in _names(code := original_code(function)):
                if (key := id(function.__globals__.get(name, submodules.get(name)))) in self._modules:
                    (passed if name in _bare_names(code) else named).add(key)
        return self._modules.keys() - (named - passed)


def _is_data(value: Any) -> bool:
    return value is not None and not issubclass(type(value), (*_NUMBERS, str, bytes, type, FunctionType, ModuleType))
