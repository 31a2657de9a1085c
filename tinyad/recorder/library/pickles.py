"""`pickle.loads(pickle.dumps(tree))` is a copy, and keeps the derivative. Bytes that go any other way are tainted."""

from __future__ import annotations

import pickle
from types import FunctionType
from typing import Any

import numpy as np

from tinyad.recorder import moves, poison, reach, tape, trees, unseen
from tinyad.recorder.calls import handles

_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def _pickles_itself(kind: type) -> bool:
    """Then it may save other numbers than those that it has."""
    return any(isinstance(getattr(kind, name, None), FunctionType) for name in _HOOKS)


@handles(pickle.dumps)
def _dumps(function: Any, obj: Any, *args: Any, **kwargs: Any) -> Any:
    data = unseen.call_native(function, obj, *args, **kwargs)
    if cause := tape.taints.get(id(data)):
        leaves, found = trees.floats(obj), list(reach.walk([obj], reach.nowhere))
        has_all = set(map(id, leaves)).issuperset(map(id, filter(reach.is_active, found)))
        if has_all and not any(map(_pickles_itself, set(map(type, found)))):
            cause.pickled = data, list(map(moves.copied, leaves))
    return data


@handles(pickle.loads)
def _loads(function: Any, data: Any, /, **kwargs: Any) -> Any:
    result, cause = unseen.run_unseen(function, (data,), kwargs)
    if cause is None:
        return result
    made, originals = getattr(tape.taints.get(id(data)), "pickled", None) or (None, [])
    leaves = trees.floats(result)
    with tape.Pause():  # `copyreg` may have had other numbers saved
        is_copy = made is data and len(leaves) == len(originals) and all(map(_is_equal, leaves, originals))
    if not is_copy:
        return poison.spoiled(result, cause)
    for leaf, original in zip(leaves, originals, strict=True):
        moves.like(leaf, original)
    return result


def _is_equal(leaf: Any, original: Any) -> bool:
    return type(leaf) is type(original) and np.array_equal(leaf, original, equal_nan=True)
