"""Python's builtins."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.frontend import dtypes, iteration
from tinyad.frontend.calls import call, takes_choices, truth
from tinyad.frontend.containers import Dict, Instance, List, settled
from tinyad.frontend.control import branch, distribute
from tinyad.frontend.functions import Native, Partial, Transformed
from tinyad.frontend.heap import UNBOUND, Cell
from tinyad.frontend.iteration import Generated, Indexed
from tinyad.frontend.kinds import Choice
from tinyad.frontend.lists import RunTimeList
from tinyad.frontend.objects import get_attribute, set_attribute
from tinyad.frontend.registry import implements
from tinyad.frontend.specialise import static
from tinyad.frontend.stage import builder, current, fail, refuse
from tinyad.frontend.text import Text, as_text, formatted, joined
from tinyad.frontend.values import Array, Scalar, Staged, integer, ir_value, is_integer, number_type, scalar
from tinyad.ir.ops import arith, func, math
from tinyad.lib import arrays, ufuncs
from tinyad.lib.sequences import is_static

_INT_LIMIT = 2.0**63


# Conversions


def only_element(value: Any, error: type[Exception] = TypeError) -> Any:
    """A number, or the one element of an array."""
    if not isinstance(value, Array):
        return value
    emit = builder()
    message = "only an array of one element can be used as a number or a condition, and this has {}"
    size = ir_value(arrays.size_of(value.shape))
    emit.check(emit.compare(operator.eq, size, 1), error, message, size)
    return scalar(value.reader()([ir_value(0)] * value.ndim), value.dtype)


@implements(bool, operator.truth)
def bool_(value: Any = False) -> Any:
    if isinstance(value, RunTimeList | Indexed):
        return len_(value) > 0
    if isinstance(value, Instance):
        return not hasattr(value.cls_, "__len__") or truth(call(len, value))
    value = only_element(value, ValueError)
    return scalar(ir_value(value, dtypes.BOOL), weak=True) if isinstance(value, Scalar) else bool(value)


@implements(float)
def float_(value: Any = 0.0) -> Any:
    value = only_element(value)
    return scalar(ir_value(value, dtypes.FLOAT), weak=True) if isinstance(value, Scalar) else float(value)


@implements(int)
def int_(value: Any = 0) -> Any:
    value, emit = only_element(value), builder()
    if not isinstance(value, Scalar):
        return int(value)
    if value.dtype.kind == "f":
        x = ir_value(value, dtypes.FLOAT)
        emit.check(ufuncs.equal(x, x), ValueError, "cannot convert float NaN to integer")
        fits = ufuncs.less(emit.emit(math.absf, x), ufuncs.like(x, _INT_LIMIT))
        emit.check(fits, OverflowError, "cannot convert {} to a 64-bit integer", x)
    return integer(ir_value(value))


@implements(operator.index)
def index(value: Any) -> Any:
    given = number_type(value)
    if given is None or given.dtype.kind == "f":
        fail(TypeError, f"'{type_(value).__name__}' object cannot be interpreted as an integer")
    return int_(value)


@implements(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Staged):
        return round(number, static(ndigits, "the number of digits"))
    if ndigits is None:
        return int_(number if is_integer(number) else ufuncs.apply(np.rint, number))
    rounded = call(np.round, number, ndigits)
    return Scalar(rounded.value, rounded.dtype, number.weak)


@implements(type)
def type_(value: Any) -> type:
    if isinstance(value, Scalar):
        return {"f": float, "i": int, "b": bool}[value.dtype.kind] if value.weak else value.dtype.type
    for staged, plain in ((Array, np.ndarray), (List | RunTimeList, list), (Dict, dict), (Text, str)):
        if isinstance(value, staged):
            return plain
    return value.cls_ if isinstance(value, Instance) else type(value)


@implements(isinstance)
def isinstance_(value: Any, classes: Any) -> bool:
    return issubclass(type_(value), classes)


@implements(callable)
def callable_(value: Any) -> bool:
    return isinstance(value, Transformed) or any("__call__" in vars(cls) for cls in type_(value).__mro__)


@implements(hasattr)
def hasattr_(value: Any, name: str) -> bool:
    if isinstance(value, Instance):
        inputs = current().inputs
        own = value.fields_.get(name, inputs.field(value.source_, name) if value.source_ else UNBOUND)
        return own is not UNBOUND or inputs.defining_class(value.cls_.__mro__, name) is not None
    return hasattr(type_(value) if isinstance(value, Staged) else value, name)


@implements(getattr)
def getattr_(value: Any, name: str, default: Any = UNBOUND) -> Any:
    return default if default is not UNBOUND and not hasattr_(value, name) else get_attribute(value, name)


implements(setattr)(set_attribute)
implements(abs)(lambda x: call(operator.abs, x))
implements(operator.not_)(lambda x: truth(x) ^ True)
implements(divmod)(lambda a, b: (call(operator.floordiv, a, b), call(operator.mod, a, b)))
implements(pow)(lambda base, exp: call(operator.pow, base, exp))
implements(slice)(lambda *bounds: slice(*bounds))
implements(str, repr)(lambda value="": formatted(value))
implements(format)(formatted)
implements(tuple)(lambda items=(): tuple(iteration.static_items(items)))
implements(list)(lambda items=(): iteration.to_list(items))
implements(functools.partial)(
    takes_choices(lambda function, /, *args, **kwargs: Partial(function, settled(args), kwargs))
)


@implements(dict)
def dict_(items: Any = (), /, **entries: Any) -> Dict:
    pairs = items.items() if isinstance(items, dict) else map(tuple, iteration.static_items(items))
    return Dict((static(key, "the key of a dict"), settled(value)) for key, value in [*pairs, *entries.items()])


# Iteration


@implements(len)
def len_(value: Any) -> Any:
    if isinstance(value, Scalar) or (isinstance(value, Array) and not value.ndim):
        fail(TypeError, "len() of unsized object")
    if isinstance(value, Staged):
        items = iteration.iterable(value)
        assert isinstance(items, Indexed)
        return items.length()
    return len(value)


@implements(range)
def range_(*bounds: Any, parallel: bool = False) -> Any:
    integers = [index(only_element(bound)) for bound in bounds]
    if is_static(integers) and not parallel:
        return range(*integers)
    return iteration.from_range(*(integers if len(integers) > 1 else [0, *integers]), parallel=parallel)


def _sized(value: Any) -> Indexed | list[Any]:
    items = iteration.iterable(value)
    return _sized(iteration.to_list(items)) if isinstance(items, Generated) else items


@implements(zip)
def zip_(*iterables: Any, strict: bool = False) -> Any:
    columns, emit = [_sized(value) for value in iterables], builder()
    lengths = [ir_value(len(column) if isinstance(column, list) else column.length()) for column in columns]
    for length in lengths if strict else ():
        emit.check(emit.compare(operator.eq, length, lengths[0]), ValueError, "zip() arguments differ in length")
    count = integer(functools.reduce(lambda a, b: emit.emit(arith.minsi, a, b), lengths)) if lengths else 0

    def row(k: Any) -> tuple[Any, ...]:
        return tuple(column[k] if isinstance(column, list) else column.nth(k) for column in columns)

    if all(isinstance(column, Indexed) for column in columns):
        return Indexed(0, count, row)
    return tuple(row(k) for k in range(static(count, "the length of a zip with a tuple or list")))


@implements(enumerate)
def enumerate_(iterable: Any, start: Any = 0) -> Any:
    items = _sized(iterable)
    if isinstance(items, Indexed):
        return Indexed(0, items.length(), lambda k: (k + start, items.nth(k)))
    return tuple((k + start, item) for k, item in enumerate(items))


@implements(reversed)
def reversed_(sequence: Any) -> Any:
    items = _sized(sequence)
    if isinstance(items, list):
        return tuple(items[::-1])
    length = items.length()
    return Indexed(0, length, lambda k: items.nth(length - 1 - k))


@implements(map)
def map_(function: Any, *iterables: Any) -> Generated:
    rows = zip_(*iterables)
    return Generated(lambda consume: iteration.for_each(rows, lambda row: consume(call(function, *row))))


@implements(filter)
def filter_(function: Any, iterable: Any) -> Generated:
    def run(consume: Any) -> None:
        iteration.for_each(iterable, lambda x: branch(truth(call(function or bool, x)), lambda: consume(x)))

    return Generated(run)


@implements(sorted)
def sorted_(iterable: Any, *, key: Any = None, reverse: bool = False) -> Any:
    items = _sized(iterable)
    if isinstance(items, list) and is_static(keys := [call(key, item) if key else item for item in items]):
        return [items[k] for k in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    if key is not None:
        refuse("sorted with a key on run-time values is not supported", "Use np.argsort.")
    ordered = call(np.sort, arrays.as_array(iteration.to_list(items)))
    return iteration.to_list(ordered[::-1] if reverse else ordered)


# Folds


def fold(function: Any, iterable: Any, start: Any) -> Any:
    total = Cell(start)
    iteration.for_each(iterable, lambda item: total.assign(call(function, total.value, item)))
    return total.value


@implements(sum)
def sum_(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Array) and iterable.ndim and iterable.dtype.kind == "f":
        return call(operator.add, start, call(np.sum, iterable, axis=0))
    return fold(operator.add, iterable, start)


@implements(functools.reduce)
def reduce(function: Any, iterable: Any, initial: Any = UNBOUND) -> Any:
    if initial is not UNBOUND:
        return fold(function, iterable, initial)
    items = _sized(iterable)
    if isinstance(items, list):
        if not items:
            fail(ValueError, "the sequence is empty")
        return fold(function, items[1:], items[0])
    builder().check(ir_value(items.length() > 0, dtypes.BOOL), ValueError, "the sequence is empty")
    return fold(function, Indexed(items.lower + 1, items.upper, items.item), items.nth(0))


def _extreme(beats: Any, args: Sequence[Any], key: Any, default: Any) -> Any:
    """Follows the argument that Python returns: the first of those that tie."""

    def better(best: Any, item: Any) -> Any:
        if key is None and all(is_integer(x) and (number_type(x) or x).weak for x in (best, item)):
            kind = arith.maxsi if beats is operator.gt else arith.minsi
            return integer(builder().emit(kind, ir_value(best), ir_value(item)))
        wins = truth(call(beats, *(call(key, x) if key else x for x in (item, best))))
        types = [number_type(best), number_type(item)]
        if isinstance(wins, Scalar) and types[0] and types[1]:
            dtype, weak = dtypes.promote(types[0], types[1])
            return scalar(builder().select(wins.value, ir_value(item, dtype), ir_value(best, dtype)), dtype, weak)
        return branch(wins, lambda: item, lambda: best)

    items = _sized(args[0] if len(args) == 1 else args)
    is_empty = default is not UNBOUND and len_(items) == 0
    return branch(is_empty, lambda: default, lambda: reduce(Native(takes_choices(better)), items))


implements(max)(lambda *args, key=None, default=UNBOUND: _extreme(operator.gt, args, key, default))
implements(min)(lambda *args, key=None, default=UNBOUND: _extreme(operator.lt, args, key, default))


def _search(iterable: Any, wanted: bool) -> Any:
    """Whether any item has the wanted truth. A generator's later items are not evaluated once one has."""
    found = Cell(False)

    def visit(item: Any) -> None:
        branch(found.value, lambda: None, lambda: found.assign(truth(item) == wanted))

    items = iteration.iterable(iterable)
    if isinstance(items, Generated):
        items.each(visit, unless=lambda: found.value)
    else:
        iteration.for_each(items, visit)
    return found.value


implements(any)(lambda iterable: _search(iterable, True))
implements(all)(lambda iterable: _search(iterable, False) ^ True)


@implements(print)
@takes_choices
def print_(*values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    for k, value in enumerate(values):
        if isinstance(value, Choice):
            distribute(value, lambda one: print_(*values[:k], one, *values[k + 1 :], sep=sep, end=end, flush=flush))  # noqa: B023
            return
    text = as_text(joined([part for value in values for part in (sep, formatted(value))][1:]))
    operands = [arrays.as_array(detail).buffer for detail in text.details]
    plain = [detail.weak if isinstance(detail, Scalar) else False for detail in text.details]

    def run(xp: Any, *held: Any) -> Sequence[Any]:
        shown = [array.item() if is_plain else array[()] for array, is_plain in zip(held, plain, strict=True)]
        print(text.template.format(*shown), end=end, flush=flush)
        return ()

    if not current().silent:
        builder().create(func.call, operands, callee=func.Routine("print", run, visible=True), inputs=len(operands))
