"""The three ways in which something can be iterated: item by item at compile time, by index, or by callback."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tinyad.frontend.containers import Instance, List, split
from tinyad.frontend.control import Loop, distribute, usable
from tinyad.frontend.heap import control_regions_since
from tinyad.frontend.kinds import Choice, Ephemeral
from tinyad.frontend.lists import RunTimeList, append, make_list, tabulate
from tinyad.frontend.specialise import static
from tinyad.frontend.stage import builder, current, fail, refuse
from tinyad.frontend.values import Array, Scalar, Size, Staged, integer, ir_value, scalar
from tinyad.ir.linear import linear

MAX_UNROLLED = 2000
SHORT = 16
"""A comprehension over at most this many items gives a list of known length."""


class Indexed(Ephemeral, Staged):
    """The items `item(k)` for `lower <= k < upper`. A loop over it stays a loop."""

    def __init__(self, lower: Size, upper: Size, item: Callable[[Any], Any], parallel: bool = False) -> None:
        self.lower, self.upper, self.item, self.parallel = lower, upper, item, parallel
        self.born = current().clock

    def length(self) -> Any:
        return integer(builder().trip_count(ir_value(self.lower), ir_value(self.upper)))

    def nth(self, position: Size) -> Any:
        return self.item(integer(builder().add(ir_value(self.lower), ir_value(position))))


class Generated(Ephemeral):
    """A generator, which is run by handing it the code that consumes each item."""

    def __init__(self, run: Callable[[Callable[[Any], object]], object]) -> None:
        self._run: Callable[[Callable[[Any], object]], object] | None = run
        self.is_done: Callable[[], Any] = bool
        self.born = current().clock

    def each(self, consume: Callable[[Any], object], unless: Callable[[], Any] = bool) -> None:
        """`unless()` is true once the consumer wants no more items."""
        self.is_done = unless
        run, self._run = self._run, None
        if run is None or control_regions_since(self):
            refuse("a generator can be consumed only once, where it was made", "Make a list of it first.")
        run(consume)

    def __iter__(self) -> Any:
        return iter(static_items(self))


def from_range(start: Size, stop: Size, step: Size = 1, parallel: bool = False) -> Indexed:
    if isinstance(step, int) and step == 1:
        return Indexed(start, stop, lambda index: index, parallel)
    emit = builder()
    emit.check(emit.compare(operator.ne, ir_value(step), 0), ValueError, "range() arg 3 must not be zero")
    count = -((start - stop) // step)

    def item(k: Size) -> Any:
        emit = builder()
        index = emit.add(ir_value(start), emit.mul(ir_value(k), ir_value(step)))
        if isinstance(step, int):
            emit.assume_nonnegative((linear(ir_value(stop)) - linear(index)) * (1 if step > 0 else -1) - 1)
        return integer(index)

    return Indexed(0, count, item, parallel)


def iterable(value: Any) -> Indexed | Generated | list[Any]:
    value = usable(value)
    if isinstance(value, Choice):
        value = distribute(value, _if_iterable)
        if isinstance(value, Choice):
            refuse("a run-time branch chose between sequences of different structure", "Iterate inside each arm.")
    if isinstance(value, Indexed | Generated):
        return value
    if isinstance(value, range):
        return from_range(value.start, value.stop, value.step)
    if isinstance(value, RunTimeList):
        return Indexed(0, value.size(), lambda k: value.item(ir_value(k)))
    if isinstance(value, Array) and value.ndim:
        return Indexed(0, value.shape[0], lambda k: _row(value, k))
    if isinstance(value, Instance):
        return _instance_items(value)
    if isinstance(value, Scalar | Array):
        fail(TypeError, "iteration over a number or a 0-d array")
    if isinstance(value, Staged):
        return Indexed(0, value.shape[0], lambda k: value[k])
    return list(value)


def _if_iterable(value: Any) -> Any:
    if not isinstance(value, Array | RunTimeList) and split(value) is None:
        fail(TypeError, f"'{type(value).__name__}' object is not iterable")
    return value


def _instance_items(instance: Instance) -> Indexed | Generated | list[Any]:
    from tinyad.frontend.objects import get_attribute

    return iterable(get_attribute(instance, "__iter__")())


def _row(array: Array, position: Size) -> Any:
    row = Array(array.shape[1:], array.dtype, builder().subview(array.buffer, [ir_value(position)]), array.writable)
    return row if row.ndim else scalar(row.reader()([]), array.dtype)


def static_items(value: Any) -> list[Any]:
    """All the items, whose number must be static or be made so."""
    items = iterable(value)
    if isinstance(items, Generated):
        items = iterable(to_list(items))
    if not isinstance(items, Indexed):
        return list(items)
    count = static(items.length(), "the number of items")
    if count > MAX_UNROLLED:
        refuse(
            f"{count} items would have to be handled one by one, and the limit is {MAX_UNROLLED}",
            "Hold the data in arrays, so that the loop can stay a loop.",
        )
    return [items.nth(k) for k in range(count)]


def unpack(value: Any, count: int) -> list[Any]:
    """Exactly `count` items."""
    items = iterable(value)
    if isinstance(items, Indexed):
        length = ir_value(items.length())
        matches = builder().compare(operator.eq, length, count)
        builder().check(matches, ValueError, f"expected {count} values to unpack, got {{}}", length)
        if isinstance(items.length(), int) and items.length() != count:
            fail(ValueError, "")
        return [items.nth(k) for k in range(count)]
    found = static_items(items)
    if len(found) != count:
        fail(ValueError, f"expected {count} values to unpack, got {len(found)}")
    return found


def is_short(items: Indexed) -> bool:
    length = items.length()
    return (isinstance(length, int) and length <= SHORT) or builder().location in current().decisions.unrolled_loops


def for_each(value: Any, consume: Callable[[Any], object]) -> None:
    """Stages `consume` on every item. It may change variables and containers, but cannot end the loop."""
    items = iterable(value)
    if isinstance(items, Generated):
        items.each(consume)
    elif isinstance(items, Indexed) and not is_short(items):
        Loop(site=builder().location).counted(items.lower, items.upper, lambda k: consume(items.item(k)))
    else:
        for item in static_items(items):
            consume(item)


def to_list(value: Any) -> List | RunTimeList:
    items = iterable(value)
    if isinstance(items, Indexed) and not is_short(items):
        return tabulate(items.length(), items.nth)
    collected = make_list([])
    for_each(items, lambda item: append(collected, item))
    return collected
