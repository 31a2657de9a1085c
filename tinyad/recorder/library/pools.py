"""Threads are followed as they are given work. What goes to another process comes back without a derivative."""

from __future__ import annotations

import mmap
import threading
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from tinyad.recorder import files, memory, poison, reach, tape, unseen
from tinyad.recorder.calls import BY_PACKAGE, resolve
from tinyad.recorder.causes import Cause
from tinyad.recorder.hooks.iteration import elements
from tinyad.recorder.watching.following import follow, meet, package_of

_REMOTE = ("multiprocessing", "concurrent.futures._base.Executor")
_ANSWERS = ("multiprocessing.pool.ApplyResult", "multiprocessing.pool.IMapIterator")  # tainted if they are remote


def _call(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    kinds = {f"{kind.__module__}.{kind.__name__}" for kind in type(args[0]).__mro__} if args else set()
    is_local = any("Thread" in kind or "Dummy" in kind or kind in _ANSWERS for kind in kinds)
    if args and (id(args[0]) in tape.taints or (not is_local and any(kind.startswith(_REMOTE) for kind in kinds))):
        return _in_another_process(function, *args, **kwargs)
    if reach.is_foreign(package_of(function)):
        follow(function)
        return function(*args, **kwargs)
    return _in_threads(function, *args, **kwargs)


def _in_threads(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    given = [resolve(arg) if k and callable(arg) else meet(arg) for k, arg in enumerate(args)]
    named = {name: resolve(arg) if callable(arg) else meet(arg) for name, arg in kwargs.items()}
    if "map" in function.__name__ or "apply" in function.__name__:
        has_rows = function.__name__.startswith("starmap")
        given[2:] = (_unpacked(arg, has_rows) for arg in given[2:])
        named = {name: _unpacked(arg, has_rows) for name, arg in named.items()}
    if args and isinstance(args[0], threading.Thread):
        meet(args[0].run)
        if function.__name__ == "start" and (target := (state := vars(args[0])).get("_target")):
            state.update(_target=resolve(target), _args=_unpacked(state["_args"]))
    return function(*given, **named)


def _unpacked(items: Any, has_rows: bool = False) -> Any:
    """A pool would take the elements out of an array without hooks."""
    if has_rows and isinstance(items, Iterable):
        return [_unpacked(row) for row in elements(items)]
    return list(elements(items)) if isinstance(items, np.ndarray) else items


def _in_another_process(function: FunctionType, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Once it has an active value, it may answer through any file, pipe or shared memory."""
    if function.__name__ == "add_done_callback":
        meet(*args, *kwargs.values())
    result, cause = unseen.run_unseen(function, (receiver, *args), kwargs)
    if cause:
        files.note(None, cause)
        _spoil_shared_memory(cause)
    elif not (cause := files.cause_for_all()):
        return result
    tape.taint(receiver, cause)
    return poison.spoiled(result, cause)


def _spoil_shared_memory(cause: Cause) -> None:
    """A process needs only the name of a block, so all that the callers hold is searched."""
    for item in [*reach.of_callers(), *cause.given.values()]:
        if not isinstance(item, np.ndarray):
            if _is_shared(item) or str(type(item).__module__).startswith("multiprocessing"):
                tape.taint(item, cause)
        elif item.dtype.kind in "fc" and item.flags.writeable and _is_shared(memory.lender_of(item)):
            memory.before_write(item)
            poison.poison(item, cause)


def _is_shared(buffer: Any) -> bool:
    is_from_heap = isinstance(buffer, poison.BUFFERS) and hasattr(buffer, "_wrapper")  # as a `RawArray` is
    return _is_shared(buffer.obj) if type(buffer) is memoryview else is_from_heap or type(buffer) is mmap.mmap


BY_PACKAGE.update(dict.fromkeys(["threading", "concurrent", "multiprocessing"], _call))
