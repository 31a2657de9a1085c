"""Lists whose length is known only at run time.

All items have one kind, and each of its lanes is a column. Numbers go in an array that doubles as it fills. Arrays go
on a cache, by reference, so that later writes to them show through, as in Python.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tinyad.frontend import kinds
from tinyad.frontend.containers import NODES, List, Node, Structure, settled
from tinyad.frontend.control import Loop, branch
from tinyad.frontend.heap import Mutable, control_regions_since
from tinyad.frontend.kinds import Ephemeral, Kind
from tinyad.frontend.stage import Restart, builder, current, refuse
from tinyad.frontend.values import Array, Size, Staged, integer, ir_value
from tinyad.ir.core import Constant, Value
from tinyad.ir.linear import MAX_EXTENT
from tinyad.ir.ops import arith, cache
from tinyad.ir.types import CacheType, MemRefType, ScalarType

_FIRST_CAPACITY = 32


class RunTimeList(Mutable, Staged):
    def __init__(self, kind: Kind, length: Size, columns: Sequence[Array | Value], site: Hashable) -> None:
        self.kind, self.length, self.columns, self.site = kind, length, tuple(columns), site
        self.born = current().clock

    @staticmethod
    def empty(kind: Kind, site: Hashable, capacity: Size = _FIRST_CAPACITY) -> RunTimeList:
        columns: list[Array | Value] = []
        for type in kind.types():
            if isinstance(type, ScalarType):
                columns.append(Array.allocate([capacity], type.dtype, zeroed=True))
            else:
                assert isinstance(type, MemRefType)
                columns += builder().create(cache.init, [], [CacheType(type)])
        has_caches = any(isinstance(column, Value) for column in columns)
        return (ListOfArrays if has_caches else RunTimeList)(kind, 0, columns, site)

    def get_state(self) -> Any:
        return self.length, *self.columns

    def set_state(self, state: Any) -> None:
        self.length, self.columns = state[0], state[1:]

    def size(self) -> Any:
        return integer(builder().emit(arith.assume_range, ir_value(self.length), low=0, high=MAX_EXTENT))

    def item(self, position: Value) -> Any:
        emit = builder()
        lanes = [
            emit.load(column.buffer, [position]) if isinstance(column, Array) else emit.emit(cache.at, column, position)
            for column in self.columns
        ]
        return self.kind.rebuild(iter(lanes))

    def set_item(self, position: Value, item: Any) -> None:
        lanes = self._lanes(item)
        self.before_write()
        current().writes += 1
        for column, lane in zip(self.columns, lanes, strict=True):
            if not isinstance(column, Array):
                refuse("an array in a list of run-time length cannot be replaced", "Write into it: items[i][...] = ...")
            builder().store(lane, column.buffer, [position])

    def append(self, item: Any) -> None:
        emit, lanes, length = builder(), self._lanes(item), self.size()
        columns = []
        for column, lane in zip(self.columns, lanes, strict=True):
            if isinstance(column, Array):
                column = branch(length < column.shape[0], lambda: column, lambda: _doubled(column))  # noqa: B023
                emit.store(lane, column.buffer, [ir_value(length)])
            else:
                emit.create(cache.push, [column, lane])
            columns.append(column)
        current().writes += 1
        self.assign((integer(emit.add(ir_value(length), 1)), *columns))

    def pop(self) -> Any:
        emit, length = builder(), ir_value(self.size())
        emit.check(emit.compare(operator.gt, length, 0), IndexError, "pop from empty list")
        last = self.item(emit.sub(length, 1))
        for column in self.columns:
            if isinstance(column, Value):
                emit.emit(cache.pop, column)
        self.assign((integer(emit.sub(length, 1)), *self.columns))
        return last

    def _lanes(self, item: Any) -> list[Value]:
        if (wider := kinds.widen(self.kind, item, _is_constant)) is not self.kind:
            restart_with_run_time_list(self.site, wider)
        return self.kind.flatten(item)


class ListOfArrays(RunTimeList, Ephemeral):
    """Caches cannot travel in lanes, so this list stays in the region that made it."""


def _doubled(column: Array) -> Array:
    emit = builder()
    capacity = ir_value(column.shape[0])
    larger = Array.allocate([integer(emit.add(emit.mul(capacity, 2), _FIRST_CAPACITY))], column.dtype, zeroed=True)
    emit.for_each([capacity], lambda at: emit.store(emit.load(column.buffer, at), larger.buffer, at))
    return larger


def _is_constant(thing: Any) -> bool:
    return isinstance(thing, Constant)


def kind_of_items(items: Iterable[Any]) -> Kind:
    kind = kinds.NOTHING
    for item in items:
        kind = kinds.widen(kind, item, _is_constant)
    return kind


def _detached(kind: Kind) -> Kind:
    """The kind, free of this attempt's objects, and with lanes for all its numbers."""
    if isinstance(kind, kinds.Compound):
        return replace(kind, children=tuple(map(_detached, kind.children)), originals=[])
    if isinstance(kind, kinds.OneOf):
        return kinds.OneOf(tuple(map(_detached, kind.options)))
    return kinds.generalise(kind.value, _is_constant) if isinstance(kind, kinds.Fixed) else kind


def restart_with_run_time_list(site: Hashable, kind: Kind) -> None:
    if site is None:
        refuse("this list cannot take an item of another type", "Convert it to an array, or copy it with list().")
    current().decisions.run_time_lists[site] = _detached(kind)
    raise Restart


def make_list(items: Iterable[Any], site: Hashable = None) -> List | RunTimeList:
    """A new list, which is a run-time one if an earlier attempt found that lists made here must be."""
    site = site or builder().location
    items = [settled(item) for item in items]
    kind = current().decisions.run_time_lists.get(site)
    if kind is None:
        return List(items, site)
    made = RunTimeList.empty(kind, site, max(len(items), _FIRST_CAPACITY))
    for item in items:
        made.append(item)
    return made


def require_run_time(items: List, new_items: Sequence[Any] = ()) -> None:
    """Restarts, so that the list is a run-time one from its creation."""
    items.before_write()
    if items.site in current().decisions.run_time_lists:
        refuse("this list cannot grow or be indexed at run time", "Copy it with list() before the loop.")
    restart_with_run_time_list(items.site, kind_of_items([*items, *new_items]))


def append(items: List | RunTimeList, item: Any) -> None:
    if isinstance(items, List):
        if control_regions_since(items):
            require_run_time(items, [item])
        items.before_write()
    items.append(settled(item))


def tabulate(length: Size, item: Any, site: Hashable = None) -> RunTimeList:
    """`[item(k) for k in range(length)]`, for a length known at run time."""
    site = site or builder().location
    made = RunTimeList.empty(current().decisions.run_time_lists.get(site, kinds.NOTHING), site, length)
    if isinstance(made, ListOfArrays):
        Loop(site=site).counted(0, length, lambda k: made.append(item(k)))
    else:
        Loop(site=site).counted(0, length, lambda k: made.set_item(ir_value(k), item(k)))
    made.length = length
    return made


def _build(structure: Structure, children: Sequence[Any]) -> RunTimeList:
    assert isinstance(structure.keys, _Items)
    return RunTimeList(structure.keys.kind, children[0], children[1:], None)


def _export(structure: Structure, children: Sequence[Any]) -> list[Any]:
    assert isinstance(structure.keys, _Items)
    length, *columns = children
    kind = structure.keys.kind
    return [_export_item(kind, iter([column[k] for column in columns])) for k in range(length)]


def _export_item(kind: Kind, numbers: Any) -> Any:
    if isinstance(kind, kinds.Compound):
        children = [_export_item(child, numbers) for child in kind.children]
        return NODES[kind.structure.type].export(kind.structure, children)
    if isinstance(kind, kinds.OneOf):
        tag = next(numbers)
        return [_export_item(option, numbers) for option in kind.options][int(tag)]
    if isinstance(kind, kinds.Number):
        return next(numbers).item() if kind.type.weak else kind.type.dtype.type(next(numbers))
    return kind.rebuild(numbers)


class _Items:
    """An item kind as part of a structure, compared by what it holds."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Items) and repr(other.kind) == repr(self.kind)

    def __hash__(self) -> int:
        return hash(repr(self.kind))

    def __repr__(self) -> str:
        return repr(self.kind)


NODES[RunTimeList] = Node(lambda items: (_Items(items.kind), list, items.get_state()), _build, _export)
