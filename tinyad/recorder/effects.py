"""Keeps the promise that a derivative changes neither its arguments nor the arrays that its function captures.

The function is given the caller's own objects, and what it does to them is undone afterwards. An array is copied only
when it is first written.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from tinyad.driver.dispatch import CannotRecord
from tinyad.driver.overlap import share_memory
from tinyad.frontend.values.dtypes import is_on_gpu
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import introspection, memory, moves, reach, trees
from tinyad.recorder.snapshots import Snapshot
from tinyad.recorder.watching.following import package_of

_STREAMS = ("__next__", "close", "write", "flush")


class Undo:
    def __init__(self, function: Any, constants: Any, point: Any) -> None:
        is_bare = type(function) is FunctionType and not function.__closure__ and not function.__defaults__
        parts = [function] if is_bare else reach.walk([function], reach.nowhere)
        homes = {package_of(item) for item in parts if type(item) is FunctionType}
        homes |= {str(type(getattr(function, "__self__", function)).__module__).partition(".")[0], "__main__"}
        found = list(reach.walk([function, constants], lambda package: package in homes and reach.is_foreign(package)))
        if "cupy" in sys.modules and any(map(is_on_gpu, [*found, *trees.leaves(point)])):
            raise CannotRecord("CuPy arrays cannot be recorded")
        self.reached = found
        self._found = {id(item) for item in found}
        self.arrays = [item for item in found if issubclass(type(item), np.ndarray)]
        self._guards: list[tuple[int, Callable[[], None]]] = []
        self._copies: list[tuple[Any, Any]] = []
        self._containers: dict[int, Any] = {}
        self._shared: list[Snapshot] = []
        for array in self.arrays:
            if memory.is_writable(array):
                self._guard(array, functools.partial(self._keep, memory.plain(array)))
        self._remember(constants)
        self._arguments = Snapshot(holder for node in self._containers.values() for holder in _holders(node))

    def _guard(self, array: Any, guard: Callable[[], None]) -> None:
        key = id(memory.owner_of(array))
        memory.guards.setdefault(key, []).append(guard)
        self._guards.append((key, guard))

    def _keep(self, array: Any) -> None:
        self._copies.append((array, array.copy() if array.dtype == object else moves.copied(array)))

    def _remember(self, node: Any) -> None:
        is_stream = type(node) not in (list, tuple, dict) and any(hasattr(type(node), name) for name in _STREAMS)
        if is_stream or id(node) in self._containers:
            return
        if (parts := trees.state_of(node)) is not None:
            self._containers[id(node)] = node
            for part in () if trees.LEAVES.issuperset(map(type, parts.values())) else parts.values():
                self._remember(part)

    def forbid_sharing(self, point: Any, own: Any) -> None:
        """A derivative is partial. So the function gets copies, and must not change what it could also reach itself."""
        pairs = zip(trees.leaves(point), trees.leaves(own), strict=True)
        arrays = [(given, copy) for given, copy in pairs if isinstance(given, np.ndarray) and copy is not given]
        by_owner: dict[int, list[tuple[Any, Any]]] = {}
        for given, copy in [*arrays, *((array, array) for array in self.arrays)]:
            by_owner.setdefault(id(memory.owner_of(given)), []).append((given, copy))
        for given, copy in arrays:
            for other, other_copy in by_owner[id(memory.owner_of(given))]:
                if other_copy is not copy and share_memory(given, other):
                    self._guard(copy, memory.refuse_write)
                    self._guard(other_copy, memory.refuse_write)
        self._watch_containers(point, own, set())

    def _watch_containers(self, given: Any, own: Any, seen: set[int]) -> None:
        if (parts := trees.children(given)) is None or (own_parts := trees.children(own)) is None:
            return
        if not isinstance(given, tuple) and (id(given) in self._found or id(given) in seen):
            self._shared.append(Snapshot([*_holders(given), *_holders(own)]))
        if id(given) not in seen:
            seen.add(id(given))
            for key, part in parts.items():
                self._watch_containers(part, own_parts[key], seen)

    def check(self) -> None:
        if any(snapshot.changed() for snapshot in self._shared):
            raise UnsupportedError(
                "this changes a container that is also reached through another argument or captured variable, "
                "so the function has no partial derivatives",
                "Pass a copy.",
            )

    def undo(self) -> None:
        for key, guard in self._guards:
            if guard in (guards := memory.guards.get(key, [])):
                guards.remove(guard)
            if not guards:
                memory.guards.pop(key, None)
        for array, copy in reversed(self._copies):
            moves.assign(array, copy)
        for snapshot in (self._arguments, *self._shared):
            snapshot.restore()


def _holders(node: Any) -> list[Any]:
    """An object's attributes are in a dict of their own."""
    return [node] if isinstance(node, list | tuple | dict) else [node, introspection.attributes_of(node)]
