"""Numba's functions, which are followed through their Python originals."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc

from tinyad.recorder import calls, memory, moves, poison, reach, tape, unseen
from tinyad.recorder.calls import BY_TYPE, HANDLERS
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import package_of


def _own_copy(function: FunctionType) -> FunctionType:
    """Numba may yet compile the original, so that must keep its bytecode."""
    made = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, f"<locals>.{function.__name__}"
    return made


def _through(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_frozen = getattr(function, "signatures", True) and id(function) not in tape.taints  # with what it captures
    if reach.holds_active(args, kwargs) or (not is_frozen and reach.holds_active(original)):
        return call(original, *args, **kwargs)
    for array in (item for item in args if isinstance(item, np.ndarray)):
        memory.before_write(array)
    with tape.Pause():
        return function(*args, **kwargs)


def _elementwise(function: Any, /, *args: Any, out: Any = None) -> Any:
    arrays = [moves.converted(np.asarray, x, object) for x in args[: function.nin]]
    found = np.frompyfunc(calls.resolve(_own_copy(function._dispatcher.py_func)), function.nin, 1)(*arrays)
    result = call(np.asarray, found, np.result_type(*args[: function.nin], 1.0))
    for target in args[function.nin :] if out is None else (out,):
        moves.assign(target, result)
        return target
    return result if result.ndim else moves.subscript(result, ())


def _natively(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It may compile, and hooks would spread through all of Numba's compiler."""
    with tape.Pause():
        return (unseen.call_native_method if args else unseen.call_native)(function, *args, **kwargs)


@calls.handles(Dispatcher.compile, CFunc.compile, DUFunc.add)
def _compile(method: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if cause := poison.cause_for(method, list(reach.walk([getattr(kernel, "__wrapped__", None)]))):
        tape.taint(kernel, cause)
    with tape.Pause():
        return method(kernel, *args, **kwargs)


def _dispatched(function: Any) -> Callable[..., Any]:
    """The originals of Numba's own functions are stubs, such as those behind its typed lists."""
    if package_of(function.py_func) == "numba":
        return functools.partial(_natively, function)
    return functools.partial(_through, _own_copy(function.py_func), function)


BY_TYPE[Dispatcher] = _dispatched
BY_TYPE[DUFunc] = lambda function: functools.partial(_through, functools.partial(_elementwise, function), function)


def _as_dtype(value: Any) -> Any:
    return np.dtype(value.name) if isinstance(value, numba.types.Number | numba.types.Boolean) else value


def _taking_types(usual: Callable[[Any], Any]) -> Callable[..., Any]:
    """Under Numba, its own types serve as dtypes."""
    return lambda function, /, *args, **kwargs: usual(function)(
        *map(_as_dtype, args), **{k: _as_dtype(v) for k, v in kwargs.items()}
    )


_function: Any
for _function in (np.empty, np.zeros, np.array, np.asarray, np.arange, np.ndarray.astype):
    HANDLERS[_function] = _taking_types(functools.partial(calls.with_handler, HANDLERS[_function]))
for _function in (np.ones, np.full, np.eye, np.zeros_like, np.ones_like, np.full_like):
    HANDLERS[_function] = _taking_types(lambda function: calls.without_handler(function))
