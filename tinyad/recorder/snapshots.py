"""What some objects hold at one moment, so that a change can be noticed or taken back."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tinyad.recorder import introspection, memory, reach


class Snapshot:
    """`holders` come from a walk. A function stands for the globals that it names. Active arrays are left out."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._states = [(item, state) for item in holders if (state := held_by(item)) is not None]

    def changed(self) -> list[Any]:
        return [item for item, state in self._states if not _is_same(held_by(item), state)]

    def substitute(self, function: Callable[[Any], Any]) -> None:
        """Puts `function(value)` in the place of each value that they hold."""
        for item, state in self._states:
            if isinstance(state, dict) and not _is_same(new := {k: function(x) for k, x in state.items()}, state):
                _reset(item, state, new)

    def restore(self) -> None:
        for item, state in self._states:
            if not _is_same(now := held_by(item), state) and now is not None:
                _reset(item, now, state)


def held_by(item: Any) -> Any:
    """By key, or for an array as bytes. None if it has none that can change."""
    kind = type(item)
    if kind is tuple or kind in reach.ATOMS:
        return None
    if issubclass(kind, np.ndarray):
        is_constant = memory.is_writable(item) and not item.dtype.hasobject and not memory.is_active(item)
        return memory.plain(item).tobytes() if is_constant else None
    if issubclass(kind, type):
        return dict(vars(item)) if reach.is_users(item) else None
    if issubclass(kind, reach.CODE):
        namespace = getattr(item, "__globals__", None) or introspection.attributes_of(item)
        is_foreign = reach.is_foreign(str(namespace.get("__name__")).partition(".")[0])
        return (introspection.contents(item) if callable(item) else dict(namespace)) if is_foreign else None
    if kind is set:
        return {id(member): member for member in item}
    can_change = issubclass(kind, (list, dict, collections.deque, CellType)) or introspection.slots_of(kind)
    return introspection.contents(item) if can_change else None


def _is_same(now: Any, before: Any) -> bool:
    if not isinstance(now, dict) or not isinstance(before, dict):
        return bool(now == before)
    return list(now) == list(before) and all(map(operator.is_, now.values(), before.values()))


def _reset(item: Any, now: Any, before: Any) -> None:
    if isinstance(item, np.ndarray):
        memory.plain(item)[...] = np.frombuffer(before, item.dtype).reshape(item.shape)
    elif isinstance(item, list | collections.deque | set | dict):
        item.clear()
        refill = item.extend if isinstance(item, list | collections.deque) else item.update
        refill(before if isinstance(item, dict) else before.values())
    else:  # a new name in a class or a module stays, since it may be something that has been imported
        for slot in (key for key in now.keys() - before.keys() if type(key) is MemberDescriptorType):
            slot.__delete__(item)
        for key in [key for key, value in before.items() if now.get(key, before) is not value]:
            (setattr if isinstance(item, type | ModuleType) else introspection.put)(item, key, before[key])
