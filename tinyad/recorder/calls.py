"""Decides what is called in the place of each callable that followed code calls."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeVar

import numpy as np

import tinyad.rules
from tinyad.frontend.source import is_rewritten
from tinyad.frontend.values.functions import Transformed
from tinyad.recorder import (
    compiled,
    files,
    iterators,
    last_results,
    logs,
    memory,
    poison,
    reach,
    special_cases,
    tape,
    unseen,
)
from tinyad.recorder.arithmetic import call_ufunc, overrides
from tinyad.recorder.aside import aside
from tinyad.recorder.watching.calling import special_method
from tinyad.recorder.watching.following import LIBRARIES, follow, is_ignored, meet, meet_class, package_of
from tinyad.recorder.watching.rewriting import NUMERIC_LIBRARIES

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Any] | None] = {}
"""`handler(function, *args, **kwargs)` is called in a function's place. None lets the call be."""
REPLACEMENTS: dict[Any, Callable[..., Any]] = {}
"""Called in a function's place with just its arguments, where every nanosecond shows."""
BY_TYPE: dict[type, Callable[[Any], Any]] = {}
"""For callable objects: what to call in the place of one."""
BY_OWNER: dict[Any, Callable[..., Any] | None] = {}
"""Handlers for all native functions of a module, by its name, and for all methods of a native class."""
BY_PACKAGE: dict[str, Callable[..., Any]] = {}
"""Handlers for all Python functions of a package."""

_DISPATCHER = type(np.concatenate)
_LASTING = (FunctionType, BuiltinFunctionType, type, np.ufunc, _DISPATCHER)
_MAY_BE_CONSTANT = LIBRARIES - {"runpy", "logging"}
"""The others find code of the user's that they were not given. And `logging` looks at its caller's frame."""
_KEEP_CALLBACKS = ("threading", "concurrent", "weakref")  # and call them without hooks
_KNOW_OF_RECORDING = (
    "tinyad.api.custom", "tinyad.api.jacobians", "tinyad.api.transforms", "tinyad.driver", "tinyad.frontend.source",
    "tinyad.interop.recorded", "tinyad.options", "tinyad.recorder", "tinyad.tools",
)  # fmt: skip

resolved: dict[int, Any] = {}
"""By the id of a callable, which is kept alive: what to call in its place during this recording."""
_for_good: dict[int, Any] = {}
_alive: list[Any] = []
_alive_for_good: list[Any] = []
_left_alone: set[tuple[type, str]] = set()  # native methods
_implementations: dict[Any, Any] = {}
_kernels: set[Any] = set()
_pending = {
    module.name.replace("_", "."): f"tinyad.rules.{module.name}"
    for module in pkgutil.iter_modules(tinyad.rules.__path__)
    if not module.name.startswith("_")
}
_pending |= {name: f"tinyad.recorder.library.{name}" for name in ("numba", "pandas")}


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        _forget_choices()
        return handler

    return register


def lets_be(*functions: Any) -> None:
    HANDLERS.update(dict.fromkeys(functions))


def resolve(function: Any) -> Any:
    found = resolved.get(id(function))
    if tape.paused and not tape.is_recording():
        return function
    if found is not None:
        return found
    kind = type(function)
    if kind is MethodType:
        found = resolved.get(id(function.__func__))
        found = found if type(found) is FunctionType else _bound(function)
        return function if found is function.__func__ else MethodType(found, function.__self__)
    if issubclass(kind, (BuiltinFunctionType, MethodWrapperType)) and not isinstance(
        function.__self__, ModuleType | None
    ):
        return _native_method(function, function.__self__)
    if not tape.open_stretches:
        return function
    found = _choose(function)
    if (issubclass(kind, _LASTING) or reach.is_cython(kind)) and "<locals>" not in getattr(
        function, "__qualname__", ""
    ):
        resolved[id(function)] = found
        _alive.append(function)
        if _is_for_good(function, found):
            _for_good[id(function)] = found
            _alive_for_good.append(function)
    return found


def _is_for_good(function: Any, found: Any) -> bool:
    """Whether the choice serves later recordings too: it is a library's function, and nothing was followed for it."""
    if isinstance(function, type) or reach.is_users(function):
        return False
    callee = found.func if type(found) is functools.partial else found
    return type(callee) is not FunctionType or is_ignored(callee)


def begin() -> None:
    resolved.update(_for_good)


def clear() -> None:
    for table in (resolved, _alive):
        table.clear()


def _forget_choices() -> None:
    for table in (resolved, _for_good, _alive_for_good, _implementations):
        table.clear()


def _is_imported(package: str) -> bool:
    return package in sys.modules and not getattr(
        getattr(sys.modules[package], "__spec__", None), "_initializing", False
    )


def _load_rules() -> None:
    """Those for a package are imported once the user has imported it."""
    for package in filter(_is_imported, list(filter(sys.modules.__contains__, _pending))):
        with tape.lock, tape.Pause(), aside:
            if package in _pending:
                importlib.import_module(_pending[package])
                del _pending[package]
                _forget_choices()


def _bound(method: MethodType) -> Any:
    found = resolve(method.__func__)
    if type(found) is functools.partial and found.func is unseen.call_native:
        return functools.partial(unseen.call_native_method, method.__func__)
    return found


def with_handler(handler: Callable[..., Any] | None, function: Any) -> Any:
    return function if handler is None else functools.partial(resolve(handler), function)


@functools.cache
def _descriptor(kind: Any, name: str) -> Any:
    members = (vars(base).get(name) for base in kind.__mro__)
    return next((member for member in members if hasattr(member, "__objclass__")), None)


def _native_method(method: Any, receiver: Any) -> Any:
    key: Any = type(receiver), method.__name__
    if key in _left_alone or type(receiver) is tape.Bound:
        return method
    descriptor = _descriptor(key[0], method.__name__)
    if descriptor is None or type(descriptor).__name__ == "classmethod_descriptor":
        return with_handler(
            HANDLERS.get(
                method, BY_OWNER.get(receiver, unseen.call_native) if isinstance(receiver, type) else unseen.call_native
            ),
            method,
        )
    handler = _method_handler(descriptor)
    if handler is None:
        _left_alone.add(key)
    if handler is None or not tape.open_stretches:
        return method
    return functools.partial(resolve(handler), descriptor, receiver)


def _method_handler(descriptor: Any) -> Callable[..., Any] | None:
    if descriptor in HANDLERS:
        return HANDLERS[descriptor]
    owner = descriptor.__objclass__
    return BY_OWNER[owner] if owner in BY_OWNER else BY_OWNER.get(owner.__module__, unseen.call_native_method)


def _choose(function: Any) -> Any:
    kind = type(function)
    if kind is not FunctionType or not is_rewritten(function.__code__):
        _load_rules()
    may_be_listed = issubclass(kind, _LASTING) or hasattr(kind, "__get__")
    if may_be_listed and kind.__hash__ is not None and (function in HANDLERS or function in REPLACEMENTS):
        return REPLACEMENTS.get(function) or with_handler(HANDLERS[function], function)
    return without_handler(function)


def without_handler(function: Any) -> Any:
    kind = type(function)
    if kind is FunctionType:
        return _python_function(function)
    for base in kind.__mro__:
        if base in BY_TYPE:
            return BY_TYPE[base](function)
    if issubclass(kind, type):
        return _class(function)
    if issubclass(kind, Transformed) or not callable(function):
        return function
    if hasattr(function, "__objclass__"):
        return with_handler(_method_handler(function), function)
    if not hasattr(kind.__call__, "__objclass__"):
        meet_class(kind)
        return resolve(special_method(function, "__call__"))
    return with_handler(BY_OWNER.get(getattr(function, "__module__", None), unseen.call_native), function)


def _class(cls: Any) -> Any:
    meet(cls)
    if isinstance(type(cls).__call__, FunctionType) or issubclass(cls, BaseException):
        return cls
    methods = [cls.__new__, cls.__init__]
    if any(isinstance(method, FunctionType) and HANDLERS.get(method) for method in methods):
        return functools.partial(_construct, cls)
    if isinstance(cls.__init__, FunctionType) and package_of(cls.__init__) in _KEEP_CALLBACKS:
        return functools.partial(passing, cls)
    if isinstance(cls.__new__, FunctionType) and type.__subclasses__(cls):
        construct = functools.partial(_construct, cls)  # it may make one of those, whose `__init__` is yet to be met
        return _watching(cls, construct) if special_cases.is_numeric(cls) else construct
    if isinstance(cls.__new__, FunctionType) or (
        cls.__new__ is object.__new__ and isinstance(cls.__init__, FunctionType)
    ):
        return _watching(cls, cls) if special_cases.is_numeric(cls) else cls
    base = next(
        base
        for base in cls.__mro__
        if "__new__" in vars(base) or "__init__" in vars(base)
        if not _is_python_class(base)
    )
    if isinstance(cls.__init__, FunctionType):  # whose arguments are its own, and not for the base's handler
        return functools.partial(_construct, cls) if HANDLERS.get(base) else cls
    if base in HANDLERS:
        return with_handler(HANDLERS[base], cls)
    return with_handler(BY_OWNER.get(base.__module__, unseen.call_native), cls)


def _is_python_class(cls: type) -> bool:
    return isinstance(vars(cls).get("__init__"), FunctionType) and "__new__" not in vars(cls)


def _construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    made = object.__new__(cls) if cls.__new__ is object.__new__ else resolve(cls.__new__)(cls, *args, **kwargs)
    if cls in type(meet(made)).__mro__ and type(made).__init__ is not object.__init__:
        resolve(made.__init__)(*args, **kwargs)
    return made


def _python_function(function: FunctionType) -> Any:
    package = package_of(function)
    if is_ignored(function):
        if package == "tinyad":
            knows = function.__globals__["__name__"].startswith(_KNOW_OF_RECORDING)
            return function if knows else functools.partial(unseen.call_native, function)
        return functools.partial(BY_PACKAGE[package], function) if package in BY_PACKAGE else function
    if package == "logging" and not logs.are_read_back():
        return functools.partial(passing, function) if function.__name__ == "addFilter" else function
    if package in BY_PACKAGE or function.__name__ == "submit":  # it may be an executor's
        return functools.partial(BY_PACKAGE.get(package, BY_PACKAGE["concurrent"]), function)
    if package in ("numpy", "scipy") and not function.__name__.startswith("_"):
        return _watching(function, functools.partial(_call_numpy, function, function))
    if package in NUMERIC_LIBRARIES and _may_be_called_by_users(function):
        return _watching(function, functools.partial(_call_library, function))
    if (
        package in _MAY_BE_CONSTANT
        and not is_rewritten(function.__code__)
        and not function.__code__.co_flags & inspect.CO_GENERATOR
    ):
        return functools.partial(_call_library, function)
    follow(function)
    return function


def _watching(function: Any, run: Any) -> Any:
    return functools.partial(special_cases.watched, function, run)


def _may_be_called_by_users(function: FunctionType) -> bool:
    is_named = function.__name__ == "__call__" or not function.__name__.startswith("_")
    return is_named and not function.__code__.co_flags & inspect.CO_GENERATOR


def passing(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that moves references and may call what it is given, but makes no number."""
    return function(*map(given_away, args), **{name: given_away(value) for name, value in kwargs.items()})


def given_away(value: Any) -> Any:
    """Prepares a value for native code that may call its methods, or await it."""
    if type(value) in iterators.RESUMABLE:
        iterators.watch_awaited(value)
    return meet(value)


def _is_surely_constant(*roots: Any) -> bool:
    """Whether a library's function may run unfollowed on these. In doubt it may not, since following is never wrong."""
    if files.maps or files.any_cause():  # it may read the file
        return False
    for count, item in enumerate(reach.walk(roots, reach.nowhere)):
        is_users = type(item) is FunctionType and reach.is_foreign(package_of(item))
        is_users = is_users or reach.is_users(type(item))
        owner = memory.owner_of(item) if type(item) is np.ndarray else None
        is_guarded = owner is not None and owner.size > 1000 and id(owner) in memory.guards  # against unseen writes
        if count > 200 or is_users or is_guarded or reach.is_active(item):
            return False
    return True


def _call_library(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if not is_rewritten(function.__code__) and not _is_surely_constant(function, args, kwargs):
        follow(function)
        if type(found := resolved.get(id(function))) is functools.partial and found.func is _call_library:
            resolved[id(function)] = function
    return function(*args, **kwargs)


def _call_numpy(public: Any, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Follows a function of NumPy or SciPy. If that runs into native code, the compiler may have a rule for it."""
    if public in _kernels:
        return special_cases.ruled(compiled.call_kernel(public, *args, **kwargs))
    if "out" in kwargs or function.__code__.co_flags & inspect.CO_GENERATOR:
        follow(function)
    count = len(poison.unexplained)
    if any(name.startswith("overwrite") for name in kwargs):
        kwargs |= {name: False for name in kwargs if name.startswith("overwrite")}
    result = _call_library(function, *args, **kwargs)
    if len(poison.unexplained) > count and compiled.attach(public, args, kwargs, result):
        if function.__globals__["__name__"].startswith(("numpy.linalg", "numpy.fft")):
            _kernels.add(public)
        del poison.unexplained[count:]
        special_cases.ruled(result)
    elif poison.unexplained[count:] and type(out := kwargs.get("out")) is np.ndarray and not memory.is_active(out):
        poison.poison(out, poison.unexplained[-1].cause)  # it held the same numbers already, so no change was seen
    return last_results.note_call(args, result)


def _dispatch(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One of NumPy's functions that an argument's class may take over."""
    for arg in (
        arg for arg in (*args, *kwargs.values()) if type(arg) is not np.ndarray and type(arg) not in reach.ATOMS
    ):
        for item in arg if type(arg) in (list, tuple) and len(arg) and type(arg[0]) not in reach.ATOMS else (arg,):
            if overrides(item, "__array_function__"):
                meet(item)
                return function(*args, **kwargs)
    found = _implementations.get(function) or _implementations.setdefault(function, implementation_of(function))
    return found(*args, **kwargs)


def implementation_of(function: Any) -> Any:
    implementation = getattr(function, "_implementation", function)
    if implementation in HANDLERS:
        return with_handler(HANDLERS[implementation], implementation)
    if isinstance(implementation, FunctionType):
        return _watching(function, functools.partial(_call_numpy, function, implementation))
    return functools.partial(compiled.call_kernel, function)


def _partial(function: Any) -> Any:
    found = resolve(function.func)
    return function if found is function.func else functools.partial(found, *function.args, **function.keywords)


HANDLERS[vars(type)["__call__"]] = lambda _, /, *args, **kwargs: _construct(*args, **kwargs)  # a metaclass's `super()`
BY_TYPE[_DISPATCHER] = lambda function: functools.partial(_dispatch, function)
BY_TYPE[np.ufunc] = lambda ufunc: functools.partial(call_ufunc, ufunc)
BY_TYPE[functools.partial] = _partial
BY_TYPE[staticmethod] = lambda method: resolve(method.__func__)
