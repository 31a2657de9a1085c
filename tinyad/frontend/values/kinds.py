"""How Python values are carried through branches and loops.

A kind is an abstract value: it describes every value that can reach a point where control flow joins. It grows with
`widen`, takes a value apart into IR values with `flatten`, and puts one together again with `rebuild`. Values that have
nothing in common, such as None and an array, meet in a `Choice`, which remembers at run time which it holds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tinyad.frontend.stage import Restart, builder, current
from tinyad.frontend.values import complexes, dtypes
from tinyad.frontend.values.complexes import as_pair, is_complex, is_complex_number
from tinyad.frontend.values.containers import Structure, split
from tinyad.frontend.values.dtypes import DType, NumberType
from tinyad.frontend.values.heap import IRRELEVANT, Mutable
from tinyad.frontend.values.staged import (
    Array,
    Scalar,
    Size,
    Staged,
    Widened,
    cases_of,
    integer,
    ir_value,
    number_type,
    widened,
)
from tinyad.ir.core import FALSE, Value, constant
from tinyad.ir.ops import arith, memref
from tinyad.ir.types import MemRefType, Type, i1, i64, join

Outlives = Callable[[Any], bool]
"""Whether an IR value or an object, met inside a region, is still valid after it."""
_PYTHON_FLOAT = NumberType(np.dtype(float), True)


class Choice(Staged):
    """`options[tag]`. An operation on it is staged once for each option."""

    def __init__(self, tag: Value, options: list[Any]) -> None:
        self.tag, self.options = tag, options

    def deciding(self) -> list[Value]:
        return [self.tag]


class Ephemeral:
    """A compile-time object that refers to staged values, and so cannot leave the region in which it was made."""

    born: int


@dataclass(frozen=True)
class Refused:
    """Stands for something unsupported, and is harmless until it is used."""

    cause: str
    advice: str = ""


@dataclass(frozen=True)
class Escaped(Refused):
    """What is left of an ephemeral object after the region that made it."""

    list_site: Hashable = None  # for a list, its site: staging again with a known length lets it outlive the region


def _escaped(value: Any) -> Escaped:
    return Escaped(
        "this function, iterator, string or list was made inside a run-time branch or loop, and cannot outlive it",
        "Make it before the branch or loop.",
        vars(value).get("site"),
    )


class Kind:
    """The base class. Its own instance, `NOTHING`, is the kind of a point that no value has reached yet."""

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        """A kind that also covers `value`, or None if only a choice would. It is `self` if nothing changed."""
        return describe(value, outlives)

    def types(self) -> list[Type]:
        return []

    def parts(self, value: Any) -> list[Value]:
        return []

    def rebuild(self, values: Iterator[Value]) -> Any:
        return IRRELEVANT

    def flatten(self, value: Any) -> list[Value]:
        return self.placeholders() if value is IRRELEVANT else self.parts(value)

    def placeholders(self) -> list[Value]:
        return [builder().placeholder(type) for type in self.types()]


NOTHING = Kind()


@dataclass(frozen=True, eq=False)
class Fixed(Kind):
    """One value, from before the region or static, so nothing is carried."""

    value: Any

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        if _identical(self.value, value) or (isinstance(self.value, Escaped) and isinstance(value, Ephemeral)):
            return self
        general = generalise(self.value, outlives)
        if type(self.value) is float and (given := number_type(value)) and given.dtype.kind == "f" and not given.weak:
            return Number.of(value, given).merge(self.value, outlives)  # in this order, the constant may prove to fit
        merged = None if isinstance(general, Fixed) else general.merge(value, outlives)
        return None if isinstance(merged, Number) and _is_rounded(self.value, merged.type) else merged

    def rebuild(self, values: Iterator[Value]) -> Any:
        return self.value


@dataclass(frozen=True)
class Number(Kind):
    type: NumberType  # the type that the IR value has
    cases: tuple[NumberType, ...] = field(default=(), repr=False)  # those that it may have in Python, if not just that
    is_tracked: bool = field(default=False, repr=False)  # a flag for each case is carried too

    @staticmethod
    def of(number: Any, given: NumberType) -> Number:
        cases = cases_of(number)
        is_tracked = current().decisions.tracks_types and None not in cases.values()
        return Number(given, tuple(cases) if isinstance(number, Widened) else (), is_tracked)

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        if is_complex_number(value):
            return Pair(complexes.STRUCTURE, (self, Fixed(0.0))).merge(value, outlives)
        given = number_type(value)
        if given is None or (given != self.type and (_wraps_early(given) or _wraps_early(self.type))):
            return None
        promoted, added = dtypes.promote(self.type, given), cases_of(value)
        if _is_rounded(value, promoted):
            return None
        if self.type == _PYTHON_FLOAT or (given == _PYTHON_FLOAT and not _fits(value, promoted)):
            promoted = _holding_python_floats(promoted)
        cases = tuple(dict.fromkeys([*(self.cases or [self.type]), *added]))
        merged = Number(promoted, () if cases == (promoted,) else cases, self.is_tracked and None not in added.values())
        return self if merged == self else merged

    def types(self) -> list[Type]:
        return [dtypes.register_type(self.type.dtype), *[i1] * (len(self.cases) * self.is_tracked)]

    def parts(self, value: Any) -> list[Value]:
        flags = [cases_of(value).get(case) or FALSE for case in self.cases if self.is_tracked]
        return [ir_value(value, self.type.dtype), *flags]

    def rebuild(self, values: Iterator[Value]) -> Any:
        return widened(
            next(values), self.type, {case: next(values) if self.is_tracked else None for case in self.cases}
        )


def _is_rounded(number: Any, type: NumberType) -> bool:
    return isinstance(number, int) and type.dtype.kind == "f" and abs(number) > 2 ** (np.finfo(type.dtype).nmant + 1)


def _fits(number: Any, type: NumberType) -> bool:
    with np.errstate(all="ignore"):
        return isinstance(number, float) and repr(float(type.dtype.type(number))) == repr(number)


def _holding_python_floats(type: NumberType) -> NumberType:
    """A float32 would round them. A Python float holds one exactly, and gives the same dtype beside a float32 array."""
    if type.dtype.itemsize >= _PYTHON_FLOAT.dtype.itemsize:
        return type
    if not current().decisions.tracks_types:
        current().decisions.tracks_types = True
        raise Restart
    return _PYTHON_FLOAT


def _wraps_early(type: NumberType) -> bool:
    """Arithmetic in such a type differs too much from that of any other for one IR value to serve both."""
    return type.dtype.kind in "iu" and type.dtype.itemsize < 4


@dataclass(frozen=True, eq=False)
class Buffer(Kind):
    dtype: DType
    type: MemRefType
    shape: tuple[Size | None, ...]  # the extents on which all arrays agree
    writable: bool

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        if not isinstance(value, Array) or value.dtype != self.dtype or value.ndim != len(self.shape):
            return None
        pairs = zip(self.shape, value.shape, strict=True)
        shape = tuple(a if a is not None and builder().same(ir_value(a), ir_value(b)) else None for a, b in pairs)
        type, writable = join(self.type, value.buffer.memref), self.writable and value.writable
        if (
            type == self.type
            and writable == self.writable
            and all(a is b for a, b in zip(shape, self.shape, strict=True))
        ):
            return self
        return replace(self, type=type, shape=shape, writable=writable)

    def types(self) -> list[Type]:
        return [self.type]

    def parts(self, value: Any) -> list[Value]:
        return [value.buffer]

    def placeholders(self) -> list[Value]:
        sizes = [0 if size is None else ir_value(size) for size in self.shape]
        return [
            builder().alloc(self.type.element, [builder().emit(arith.maxsi, size, 0) for size in sizes], zeroed=True)
        ]

    def rebuild(self, values: Iterator[Value]) -> Any:
        buffer, emit = next(values), builder()
        shape = [
            integer(emit.emit(memref.dim, buffer, axis=axis)) if size is None else size
            for axis, size in enumerate(self.shape)
        ]
        if any(isinstance(size, Scalar) for size in self.shape):
            emit.create(memref.assume_shape, [buffer, *map(ir_value, shape)])
        return Array(shape, self.dtype, buffer, self.writable)


@dataclass(frozen=True, eq=False)
class Compound(Kind):
    structure: Structure
    children: tuple[Kind, ...]
    originals: list[Mutable] = field(default_factory=list)

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        parts = split(value)
        if parts is None or parts[0] != self.structure or repr(parts[0].keys) != repr(self.structure.keys):
            return None
        if isinstance(value, Mutable):
            self.originals.append(value)
        children = tuple(widen(kind, child, outlives) for kind, child in zip(self.children, parts[1], strict=True))
        changed = any(new is not old for new, old in zip(children, self.children, strict=True))
        return replace(self, children=children) if changed else self

    def types(self) -> list[Type]:
        return [type for child in self.children for type in child.types()]

    def parts(self, value: Any) -> list[Value]:
        parts = split(value)
        assert parts is not None
        return [part for kind, child in zip(self.children, parts[1], strict=True) for part in kind.flatten(child)]

    def placeholders(self) -> list[Value]:
        return [part for child in self.children for part in child.placeholders()]

    def rebuild(self, values: Iterator[Value]) -> Any:
        rebuilt = self.structure.build([child.rebuild(values) for child in self.children])
        for original in self.originals:
            rebuilt.may_be(original)
            rebuilt.merged_at = current().regions[-1].site if current().regions else None
        return rebuilt


class Pair(Compound):
    """A complex number or array. A real number widens to one, as an int does to a float."""

    def merge(self, value: Any, outlives: Outlives) -> Kind | None:
        merged = super().merge(as_pair(value), outlives)
        return merged if isinstance(merged, Pair) and not isinstance(merged.children[0], OneOf) else None

    def parts(self, value: Any) -> list[Value]:
        return super().parts(as_pair(value))


@dataclass(frozen=True, eq=False)
class OneOf(Kind):
    options: tuple[Kind, ...]

    def merge(self, value: Any, outlives: Outlives) -> Kind:
        if isinstance(value, Choice):
            kind: Kind = self
            for option in value.options:
                kind = kind.merge(option, outlives) or kind
            return kind
        current().count_step(len(self.options) / 8)
        for position, option in enumerate(self.options):
            if merged := option.merge(value, outlives):
                options = (*self.options[:position], merged, *self.options[position + 1 :])
                return self if merged is option else OneOf(options)
        return OneOf((*self.options, describe(value, outlives)))

    def types(self) -> list[Type]:
        return [i64, *(type for option in self.options for type in option.types())]

    def parts(self, value: Any) -> list[Value]:
        if isinstance(value, Choice):
            return self._parts_of_choice(value.tag, value.options)
        current().count_step(len(self.options) / 8)
        chosen = next(k for k, option in enumerate(self.options) if option.merge(value, lambda _: True) is option)
        values = [option.flatten(value if k == chosen else IRRELEVANT) for k, option in enumerate(self.options)]
        return [constant(chosen), *(part for group in values for part in group)]

    def placeholders(self) -> list[Value]:
        return [constant(0), *(part for option in self.options for part in option.placeholders())]

    def _parts_of_choice(self, tag: Value, options: list[Any]) -> list[Value]:
        *others, last = options
        if not others:
            return self.parts(last)
        is_last = holds(tag, len(others))
        return builder().branch(is_last, lambda: self.parts(last), lambda: self._parts_of_choice(tag, others))

    def rebuild(self, values: Iterator[Value]) -> Any:
        return Choice(next(values), [option.rebuild(values) for option in self.options])


def walk(kind: Kind) -> Iterator[Kind]:
    yield kind
    for part in kind.children if isinstance(kind, Compound) else kind.options if isinstance(kind, OneOf) else ():
        yield from walk(part)


def holds(tag: Value, position: int) -> Value:
    return builder().compare(operator.eq, tag, position)


def widen(kind: Kind, value: Any, outlives: Outlives) -> Kind:
    if value is IRRELEVANT:
        return kind
    if isinstance(kind, Fixed) and isinstance(kind.value, Choice) and value is not kind.value:
        kind = generalise(kind.value, outlives)
    return kind.merge(value, outlives) or OneOf((kind,)).merge(value, outlives)


def describe(value: Any, outlives: Outlives) -> Kind:
    """The narrowest kind of one value."""
    if value is IRRELEVANT:
        return NOTHING
    if isinstance(value, Mutable | Ephemeral):
        is_fixed = outlives(value)
    elif isinstance(value, Scalar):
        is_fixed = all(outlives(part) for part in (value.value, *cases_of(value).values()) if part is not None)
    elif isinstance(value, Array):
        is_fixed = all(map(outlives, [value.buffer, *map(ir_value, value.shape)]))
    else:
        is_fixed = not isinstance(value, Choice) and split(value) is None
    if is_fixed:
        return Fixed(value)
    general = generalise(value, outlives)
    return Fixed(_escaped(value)) if isinstance(general, Fixed) else general


def generalise(value: Any, outlives: Outlives) -> Kind:
    """The kind of all values like this one."""
    if given := number_type(value):
        return Number.of(value, given)
    if isinstance(value, Array):
        shape = tuple(size if outlives(ir_value(size)) else None for size in value.shape)
        return Buffer(value.dtype, value.buffer.memref, shape, value.writable)
    if isinstance(value, Choice):
        return OneOf(()).merge(value, outlives)
    if is_complex(value):
        return Pair(complexes.STRUCTURE, (describe(value.real, outlives), describe(value.imag, outlives)))
    if parts := split(value):
        children = tuple(describe(child, outlives) for child in parts[1])
        return Compound(parts[0], children, [value] if isinstance(value, Mutable) else [])
    return Fixed(value)


def _identical(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Scalar):
        return first.value is second.value and (number_type(first), cases_of(first)) == (
            number_type(second),
            cases_of(second),
        )
    if isinstance(first, Array):
        return first.buffer is second.buffer and first.writable == second.writable
    return (isinstance(first, str | Escaped) and first == second) or (
        (number_type(first) is not None or isinstance(first, range | complex | set | frozenset))
        and repr(first) == repr(second)
    )
