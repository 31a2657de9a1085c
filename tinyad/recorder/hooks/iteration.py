"""The hook for whatever is iterated over. Native iterators would give an array's elements as constants."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np
from numpy import ndarray

from tinyad.recorder import iterators, moves, poison, reach
from tinyad.recorder.causes import Cause
from tinyad.recorder.tape import is_recording, taint, taints
from tinyad.recorder.watching.following import meet

_PLAIN_ITERABLES = frozenset({list, tuple, range, dict, set})
_ITERATORS = frozenset({zip, enumerate, map, GeneratorType})


def elements(iterable: Any) -> Any:
    if type(iterable) in _PLAIN_ITERABLES or not is_recording():
        return iterable
    if iterators.is_unseen(iterable):
        return iterators.Watched(iterable)
    if type(iterable) in _ITERATORS and id(iterable) not in taints:
        return iterable
    kind = type(meet(iterable))
    is_python = isinstance(getattr(kind, "__iter__", None), FunctionType)
    if iterators.earlier and is_python:  # it may hand one of them out
        return iterators.Watched(iter(iterable))
    if cause := taints.get(id(iterable)):
        if kind in (bytes, bytearray):
            return (_tainted(poison.ExactInt(byte), cause) for byte in iterable)
        if not is_python or kind.__module__ == "multiprocessing.pool":  # a pool's own thread fills its iterator, unseen
            return _spoiling(iter(iterable), cause)
    if issubclass(kind, ndarray) and kind.__iter__ is ndarray.__iter__:
        return moves.elements(iterable) if iterable.ndim == 1 and iterable.dtype.kind in "fc" else iterable
    if kind is np.flatiter:
        return (moves.subscript(iterable, index) for index in iter(lambda: _advance(iterable), None))
    if kind is np.void or kind is np.record:
        return moves.elements(iterable)
    return (
        zip(*map(elements, iterable.iters), strict=True)
        if kind is np.broadcast and reach.holds_active(iterable.iters)
        else iterable
    )


def _advance(flat: Any) -> int | None:
    index = flat.index
    return None if next(flat, None) is None and index >= len(flat) else index


def _tainted(value: Any, cause: Cause) -> Any:
    taint(value, cause)
    return value


def _spoiling(items: Iterator[Any], cause: Cause) -> Iterator[Any]:
    return (
        poison.spoiled(poison.Letter(item) if type(item) is str and len(item) == 1 else item, cause) for item in items
    )
