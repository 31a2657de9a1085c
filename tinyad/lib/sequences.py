"""Tuples, lists, dicts and strings: their subscripts, operators and methods."""

from __future__ import annotations

import functools
import itertools
import operator
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

from tinyad.frontend import iteration, kinds, lists, registry
from tinyad.frontend.calls import call, takes_choices, truth
from tinyad.frontend.containers import Dict, Instance, List, leaves, settled
from tinyad.frontend.control import branch
from tinyad.frontend.functions import Native, Partial
from tinyad.frontend.heap import Cell, control_regions_since
from tinyad.frontend.iteration import Indexed
from tinyad.frontend.lists import RunTimeList, make_list
from tinyad.frontend.objects import get_attribute
from tinyad.frontend.registry import implements
from tinyad.frontend.specialise import static, try_to_make_static
from tinyad.frontend.stage import builder, fail, refuse
from tinyad.frontend.text import Text, formatted, joined
from tinyad.frontend.values import Array, Scalar, Staged, integer, ir_value, is_integer, number_type, scalar
from tinyad.ir.core import Value

_OUT_OF_RANGE = "index {} is out of range for a sequence of length {}"


def is_list(value: Any) -> bool:
    return isinstance(value, list | RunTimeList)


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | str | RunTimeList)


def is_static(value: Any) -> bool:
    return not isinstance(value, Staged) and not any(isinstance(leaf, Staged | Text) for leaf in leaves(value))


def _position(key: Any, length: Any) -> Value:
    from tinyad.lib.indexing import checked_index

    given = number_type(key)
    if given is None or given.dtype.kind == "f":
        fail(TypeError, "indices of a sequence must be integers or slices")
    return checked_index(ir_value(key), length, _OUT_OF_RANGE)


def _static_key(key: Any) -> Any:
    if isinstance(key, slice):
        return slice(*static((key.start, key.stop, key.step), "a slice of a list or tuple"))
    return static(key, "this key")


def getitem(container: Any, key: Any) -> Any:
    if isinstance(container, RunTimeList | Indexed) or (isinstance(container, range) and not is_static(key)):
        items = iteration.iterable(container)
        assert isinstance(items, Indexed)
        if not isinstance(key, slice):
            return items.nth(integer(_position(key, items.length())))
        from tinyad.lib.indexing import slice_parts

        first, count, step = slice_parts(key, items.length())
        part = Indexed(0, count, lambda k: items.nth(first + k * step))
        return iteration.to_list(part) if is_list(container) else part
    if isinstance(container, tuple | list) and isinstance(key, Scalar):
        return _pick(container, key)
    if isinstance(container, tuple | list | dict | str | range):
        return container[_static_key(key)]
    fail(TypeError, f"'{type(container).__name__}' object is not subscriptable")


def _pick(items: Sequence[Any], key: Scalar) -> Any:
    """An item at a run-time position: from a table if all are numbers of one type, else by a tree of branches."""
    types = {number_type(item) for item in items}
    if len(types) == 1 and (shared := types.pop()):
        table = Array.allocate([len(items)], shared.dtype)
        for k, item in enumerate(items):
            builder().store(
                builder().cast(ir_value(item, shared.dtype), table.buffer.memref.element), table.buffer, [k]
            )
        return scalar(table.reader()([_position(key, len(items))]), *shared)
    if not all(map(number_type, items)) and _are_ragged(items):
        try_to_make_static(key)
    position = integer(_position(key, len(items)))

    def among(low: int, high: int) -> Any:
        middle = (low + high) // 2
        return (
            items[low]
            if high - low == 1
            else branch(position < middle, lambda: among(low, middle), lambda: among(middle, high))
        )

    return among(0, len(items))


def _are_ragged(items: Sequence[Any]) -> bool:
    return not all(isinstance(item, Array) for item in items) or isinstance(lists.kind_of_items(items), kinds.OneOf)


def setitem(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Instance):
        call(get_attribute(container, "__setitem__"), key, value)
    elif isinstance(container, RunTimeList):
        if isinstance(key, slice):
            refuse("a slice of a list of run-time length cannot be assigned")
        container.set_item(_position(key, container.size()), value)
    elif isinstance(container, List | Dict):
        if isinstance(container, List) and isinstance(key, Scalar) and all(map(number_type, [*container, value])):
            if container.origin is None:
                lists.require_run_time(container, [value])
        key = _static_key(key)
        container.before_write()
        container[key] = iteration.static_items(value) if isinstance(key, slice) else settled(value)
    else:
        fail(TypeError, f"'{type(container).__name__}' object does not support item assignment")


@implements(operator.delitem)
def delitem(container: Any, key: Any) -> None:
    if not isinstance(container, List | Dict):
        refuse("`del` needs a list of known length, or a dict")
    container.before_write()
    del container[_static_key(key)]


def extend(items: Any, more: Any) -> None:
    iteration.for_each(iteration.to_list(more) if more is items else more, lambda item: lists.append(items, item))


def _equal(first: Any, second: Any) -> Any:
    if isinstance(first, tuple) != isinstance(second, tuple) or len(first) != len(second):
        return False
    matches = [truth(call(operator.eq, a, b)) for a, b in zip(first, second, strict=True)]
    return functools.reduce(operator.and_, matches, True)


def _repeat(items: Any, count: Any) -> Any:
    if not is_integer(count):
        fail(TypeError, "can't multiply sequence by non-int")
    if isinstance(items, list) and len(items) == 1 and number_type(items[0]):
        return iteration.to_list(Indexed(0, count, lambda _: items[0]))
    return items * static(count, "the number of repeats")


def operate(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    """An operator on operands that are not all numbers or arrays."""
    first, second = operands[0], operands[-1]
    if function is operator.mul and is_sequence(first) != is_sequence(second):
        return _repeat(*(operands if is_sequence(first) else operands[::-1]))
    if function is operator.add and is_list(first) and is_list(second):
        together = make_list([])
        for part in operands:
            extend(together, part)
        return together
    if function is operator.add and all(isinstance(part, str | Text) for part in operands):
        return joined(operands)
    if all(map(is_static, operands)) or (function in (operator.add, operator.or_) and type(first) is type(second)):
        return function(*operands)
    if function is operator.mod and isinstance(first, str):
        return _percent_format(first, second if isinstance(second, tuple) else (second,))
    if function in (operator.eq, operator.ne):
        same = all(isinstance(part, tuple | list) for part in operands) and _equal(first, second)
        if same is False and not any(part is None or isinstance(part, str | tuple | list) for part in operands):
            refuse("these values cannot be compared at run time", "Compare their numbers one by one.")
        return same if function is operator.eq else same ^ True
    if function is operator.add and isinstance(first, tuple) and isinstance(second, tuple):
        return (*first, *second)
    raise TypeError(
        f"unsupported operand types for {function.__name__}: {', '.join(type(x).__name__ for x in operands)}"
    )


def _percent_format(template: str, values: Sequence[Any]) -> str | Text:
    pieces = re.split(r"(%[-+ #0-9.]*[a-zA-Z%])", template)
    remaining = iter(values)

    def fill(field: str) -> Any:
        if field == "%%":
            return "%"
        value = next(remaining)
        return field % (value,) if is_static(value) else formatted(value, "" if field[-1] in "srdi" else field[1:])

    return joined([fill(piece) if k % 2 else piece for k, piece in enumerate(pieces)])


def _format(template: str, *args: Any, **kwargs: Any) -> str | Text:
    parts: list[Any] = []
    counter = itertools.count()
    for literal, name, specification, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            value = kwargs[name] if name.isidentifier() else args[int(name) if name else next(counter)]
            parts.append(formatted(value, specification or "", conversion))
    return joined(parts)


@implements(operator.contains)
def contains(container: Any, item: Any) -> Any:
    if is_static(item) and (isinstance(container, dict) or is_static(container)):
        return item in container
    if isinstance(container, Array):
        return (container == item).any()
    found = Cell(False)
    iteration.for_each(container, lambda member: found.assign(found.value | truth(call(operator.eq, member, item))))
    return found.value


def _pop(items: List | RunTimeList, index: Any = -1) -> Any:
    if isinstance(items, List) and not control_regions_since(items):
        items.before_write()
        return list.pop(items, static(index, "the position to pop"))
    if static(index, "the position to pop") != -1:
        refuse("only the last item can be popped from a list in a run-time loop", "Keep an index to the first instead.")
    if isinstance(items, List):
        lists.require_run_time(items)
    return items.pop()


_LIST_METHODS: dict[str, Callable[..., Any]] = {
    "append": takes_choices(lambda items, item: lists.append(items, item)),
    "extend": extend,
    "pop": _pop,
    "copy": iteration.to_list,
}
_MUTATORS = {"insert", "reverse", "clear", "update", "setdefault", "pop", "popitem", "remove", "sort"}
_COMPARING = {"index", "count", "remove", "sort"}


def _container_method(owner: Any, name: str) -> Any:
    if is_list(owner) and name in _LIST_METHODS:
        return Partial(Native(_LIST_METHODS[name], f"list.{name}"), (owner,))
    if isinstance(owner, str) and name == "format":
        return Partial(Native(_format, "str.format"), (owner,))
    if isinstance(owner, RunTimeList):
        refuse(f"list.{name} is not supported on a list of run-time length", "Convert it to an array first.")
    if not isinstance(owner, list | dict | tuple) or not callable(getattr(type(owner), name, None)):
        return NotImplemented
    if isinstance(owner, tuple) and name not in ("index", "count", "_replace", "_asdict"):
        return NotImplemented

    @takes_choices
    def run(*args: Any, **kwargs: Any) -> Any:
        if name in _COMPARING and not is_static((owner, args)):
            refuse(f"{name} would compare run-time values", "Use an array, and NumPy's functions for it.")
        if name in _MUTATORS and isinstance(owner, List | Dict):
            owner.before_write()
        result = getattr(owner, name)(*map(settled, args), **{key: settled(value) for key, value in kwargs.items()})
        return tuple(result) if name in ("keys", "values", "items") else result

    return Native(run, name)


registry.OBJECT_ATTRIBUTES.append(_container_method)
