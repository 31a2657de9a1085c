"""The hooks for `a[k]` and `a[k] = v`. They do the commonest cases themselves, since they run so often."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np
from numpy import float64, ndarray

from tinyad.recorder import memory, memos, moves, tape
from tinyad.recorder.last_results import rounded
from tinyad.recorder.memory import guards, shadows, views
from tinyad.recorder.tape import is_recording, paused, positions, taints
from tinyad.recorder.watching.calling import call, special_method
from tinyad.recorder.watching.following import meet

REALS = frozenset({float, float64, int, bool, np.int64})
_SEQUENCES = frozenset({list, tuple})
position_of = positions.get


def subscript(container: Any, key: Any) -> Any:
    kind = type(container)
    if kind in _SEQUENCES:
        return container[key]
    if kind is ndarray:
        result = container[key]
        if type(result) is float64:
            if (view := views.get(id(container))) is None:
                if (shadow := memory.shadow_of(container)) is None:
                    return result
                view = memory.view_of(container, shadow)
            if (position := view.positions[key]) and (not paused or is_recording()):
                tape.activate(result, int(position))
            return result
        if (
            type(result) is ndarray
            and (type(key) is slice or result.base is container)
            and not (taints and id(container) in taints)
        ):
            return result
        return moves.subscripted(container, key, result) if is_recording() else result
    if kind is dict and type(key) in (str, int) and id(key) not in taints and key not in rounded:
        return container[key]
    return _other_subscript(container, key) if is_recording() else container[key]


def _other_subscript(container: Any, key: Any) -> Any:
    if (container if type(container) is type else type(container)).__module__ == "typing" and memos.is_value(key):
        for clear_cache in vars(typing)["_cleanups"]:  # or `Annotated[float, x]` would hold an earlier call's `x`
            clear_cache()
    method = special_method(meet(container), "__getitem__")
    return container[key] if method is None else call(method, key)


def store(value: Any, container: Any, key: Any) -> None:
    kind = type(container)
    if (kind is list and type(key) is int) or kind is dict or not is_recording():
        container[key] = value
    elif kind is ndarray and type(value) in REALS and container.dtype.kind == "f":
        view, position = views.get(id(container)), position_of(id(value), 0)
        if view is not None and not view.shadow.first and not (guards and view.shadow.key in guards):
            container[key], view.positions[key] = value, position
        elif position or container.base is not None or id(container) in shadows or id(container) in guards:
            moves.store(container, key, value)
        else:
            container[key] = value
    elif method := special_method(meet(container), "__setitem__"):
        call(method, key, value)
    else:
        container[key] = value
