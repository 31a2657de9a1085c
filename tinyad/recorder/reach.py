"""Walks the objects that a call can get at, and reads and writes the places where they hold one another.

A function reaches the globals that it names, and through one class of SymPy or Astropy those are 100,000 objects. But
only code that has run can have put an active value there. So a walk goes just one step into a large installed package,
and goes on only if a variable of the code that has run holds something active.
"""

from __future__ import annotations

import collections
import contextvars
import dis
import functools
import gc
import io
import itertools
import logging
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tinyad.frontend.source import has_been_read, original_code
from tinyad.frontend.values.functions import Transformed
from tinyad.recorder import memory
from tinyad.recorder.installed import is_large
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching import following
from tinyad.recorder.watching.following import LIBRARIES, package_named, package_of, package_with

SCALARS = frozenset({float, int, bool, complex, *np.sctypeDict.values()}) - {np.void, np.object_, np.str_, np.bytes_}
ATOMS = SCALARS | {str, bytes, type(None), type(...), range, np.str_, np.bytes_}
_DATA = SCALARS | {np.ndarray, list, tuple, dict}
CODE = (FunctionType, ModuleType)
_CODES = 1 << 16  # more than a walk through large packages meets
_OWNERS = (type, *CODE)
WEAK: tuple[type, ...] = (weakref.ref, *weakref.ProxyTypes)
_FIND_MODULES = frozenset({"modules", "import_module", "__import__"})
_FIND_GLOBALS = frozenset({"globals", "eval", "exec"})
_FIND_ATTRIBUTES = frozenset({"getattr", "attrgetter", "vars", "__dict__"})
_CLOSED: tuple[type, ...] = (ModuleType, CodeType, types.FrameType, types.TracebackType, logging.Logger, np.dtype)
_CLOSED += (np.random.Generator, np.random.RandomState)
_SEALED = {*_CLOSED, types.MethodDescriptorType, io.TextIOWrapper, io.BufferedReader} - {ModuleType}

held: list[Any] = []
"""The differentiated functions and their other arguments, through which they may change a package's variables."""
clear = held.clear


class Private:
    """Holds constant copies that are the recorder's own. A walk sees only the `arrays` that they share with others."""

    arrays: list[Any]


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


def changeable(roots: Iterable[Any]) -> list[Any]:
    """What a call of them may change. For a large package, that takes in the variables of all code that has run."""
    return list(_walk_as_needed(list(roots), with_shared=True))


def _is_small(package: str) -> bool:
    return is_foreign(package) and not is_large(package)


def _walk_as_needed(roots: list[Any], with_shared: bool) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    yield from _walk(roots, _is_small, seen)
    if not (edge := [item for item in seen.values() if issubclass(type(item), _OWNERS) and _is_from_large(item)]):
        return
    shared = _variables_in_use(edge)
    further = _walk(roots, is_foreign, {}) if any(map(is_active, shared)) else shared if with_shared else ()
    yield from (item for item in further if id(item) not in seen)


def _is_from_large(owner: Any) -> bool:
    if issubclass(type(owner), type):
        return any(is_large(package_named(str(base.__module__))) for base in owner.__mro__)
    return is_large(package_with(owner.__globals__ if type(owner) is FunctionType else attributes_of(owner)))


def _variables_in_use(edge: list[Any]) -> list[Any]:
    """What the code at the edge of a walk, and all code that has run, can get at without a call."""
    functions = {item: None for item in (*edge, *following.functions()) if type(item) is FunctionType}
    functions = {function: None for function in functions if is_foreign(package_of(function))}
    variables = ModuleVariables(is_foreign)
    roots = [*(item for item in edge if type(item) is not FunctionType), *following.met, *held]
    for function in functions:  # what its closure holds is shared only if a variable holds the function
        variables.show(function)
        roots += [*contents(function).values(), *_imported(function)]
    return [*functions, *_walk(roots, is_foreign, {}, variables, lambda item: item in functions or has_been_read(item))]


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
                pending.append([item.__closure__, item.__dict__ or None])
            elif kind is not dict or "__builtins__" not in item:
                yield item
                if kind not in ATOMS and (kind is not np.ndarray or item.dtype.hasobject):
                    pending.append(_parts(item, enters))
                    if issubclass(kind, CODE):
                        (variables := variables or ModuleVariables(enters)).show(item)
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
            found += [*contents(item).values(), *_imported(item)]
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
    if "dispatcher" in kind.__module__.split("."):  # Numba's, whose globals are frozen
        return ()
    return (
        [object.__getattribute__(item, "__dict__"), *gc.get_referents(item)]
        if has_dict(kind)
        else gc.get_referents(item)
    )


def _own_globals(function: FunctionType) -> list[str]:
    """Those that it names, and all plain data if it can look them up by other means."""
    names, namespace = _names(original_code(function)), function.__globals__
    if not _FIND_GLOBALS.isdisjoint(names):
        data = [name for name, value in list(namespace.items()) if type(value) in _DATA and name != "__builtins__"]
        names = tuple(dict.fromkeys((*names, *data)))
    return [name for name in names if name in namespace]


def _imported(function: FunctionType) -> list[Any]:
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

    def __init__(self, enters: Callable[[str], bool]) -> None:
        self._enters = enters
        self._names: set[str] = set()
        self._functions: list[FunctionType] = []
        self._modules: dict[int, dict[str, Any]] = {}

    def show(self, item: Any) -> None:
        if type(item) is FunctionType:
            if self._enters(package_of(item)):
                self._functions.append(item)
                self._names.update(_names(original_code(item)))
        elif (namespace := attributes_of(item)) and self._enters(package_with(namespace)):
            self._modules[id(item)] = namespace
            self._names.update(name for name, value in list(namespace.items()) if is_active(value))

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


@functools.lru_cache(maxsize=_CODES)
def _bare_names(code: CodeType) -> frozenset[str]:
    """Those that it uses for more than to get or set a named attribute."""
    steps = itertools.pairwise(each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    own = (this.argval for this, then in steps if this.opcode in dis.hasname and not _is_after_dot(then))
    return frozenset(own).union(*(_bare_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_after_dot(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and instruction.argval != "__dict__"


def _is_data(value: Any) -> bool:
    return type(value) not in ATOMS and not issubclass(type(value), (type, *CODE))


def python_behind(ufunc: np.ufunc) -> Any:
    """The function that `np.frompyfunc` was given. None for any other ufunc."""
    is_python = ufunc.ntypes == 1 and ufunc.types[0][0] == "O"
    return next(filter(callable, gc.get_referents(ufunc)), None) if is_python else None


def referent_of(weak: Any) -> Any:
    """None if it is dead, or if it is how a weak set or cache keeps track of its keys."""
    if type(weak) not in weakref.ProxyTypes:
        is_for_keys = weak.__callback__ is not None and type(weak) is weakref.ref
        return None if is_for_keys else weakref.ref.__call__(weak)
    try:
        return weak.__repr__.__self__
    except (ReferenceError, AttributeError):
        return None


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


@functools.lru_cache(maxsize=1024)
def has_dict(kind: Any) -> bool:
    return any(type(vars(base).get("__dict__")) is types.GetSetDescriptorType for base in kind.__mro__[:-1])


def attributes_of(item: Any) -> dict[str, Any]:
    """An object's own `vars`. If it were asked, a proxy would give another's, and a missing import might raise."""
    try:
        return {} if issubclass(type(item), type) else object.__getattribute__(item, "__dict__")
    except AttributeError:
        return {}


def is_active(item: Any) -> bool:
    """Of one object, whatever it holds."""
    if id(item) in positions or id(item) in taints:
        return True
    return issubclass(type(item), np.ndarray) and memory.is_active(item)


def holds_active(*roots: Any, enters: Callable[[str], bool] | None = None) -> bool:
    return any(map(is_active, walk(roots, enters)))


def contents(holder: Any) -> dict[Any, Any]:
    """The variables, items or slots of an object that can change, by key. A function's are its globals."""
    kind = type(holder)
    if kind is FunctionType:
        return {name: holder.__globals__[name] for name in _own_globals(holder)}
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


def slots_of(kind: type) -> list[MemberDescriptorType]:
    bases = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [member for base in bases for member in vars(base).values() if type(member) is MemberDescriptorType]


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
    else:
        key.__set__(holder, value)
