"""Brings the caller's objects into staged code, and guards all that staging relies on.

Arguments and captured values are treated alike, except that a captured number stays static until it is seen to change.
"""

from __future__ import annotations

import builtins
import enum
import functools
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    EllipsisType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    NotImplementedType,
    UnionType,
)
from typing import Any

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.calls import call, takes_choices
from tinyad.frontend.control import usable
from tinyad.frontend.control.lists import RunTimeList
from tinyad.frontend.guards import Guards, Origin
from tinyad.frontend.inputs.arrays import ArrayInputs
from tinyad.frontend.inputs.parameters import Parameters
from tinyad.frontend.inputs.sequences import MAX_ITEMS, import_sequence, too_many_items
from tinyad.frontend.objects.attributes import class_lookup
from tinyad.frontend.objects.classes import is_plain_class, is_plain_tuple, slot_names
from tinyad.frontend.source import find_source, original_code
from tinyad.frontend.stage import Stage, fail
from tinyad.frontend.values import Array, Scalar, Staged, dtypes
from tinyad.frontend.values.complexes import from_parts
from tinyad.frontend.values.containers import Dict, Instance, leaves
from tinyad.frontend.values.dtypes import is_on_gpu
from tinyad.frontend.values.functions import Cached, Closure, Environment, Inlined, Method, Native, Partial, Transformed
from tinyad.frontend.values.heap import UNBOUND, Cell, Mutable
from tinyad.frontend.values.kinds import Ephemeral, Refused
from tinyad.frontend.values.literals import is_literal
from tinyad.ir.core import Value
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import memref
from tinyad.ir.types import TYPE_OF_DTYPE, i64, ui64

_SMALL = 1 << 31  # most integers are below this, and arithmetic on those needs few overflow checks
_FEW_KEYS = 16
_MODELLED = (np.ndarray, np.memmap, list, dict, OrderedDict, defaultdict, set, tuple)
_BY_IDENTITY = (
    NoneType,
    EllipsisType,
    NotImplementedType,
    bool,
    np.bool_,
    ModuleType,
    type,
    UnionType,
    enum.Enum,
    np.ufunc,
    np.finfo,
)
_TAINTED = Refused("text that was made from the argument has no derivative", "Pass the number itself.")
_CONVERSIONS = {
    "pandas": "Pass its .to_numpy() instead.",
    "xarray": "Pass its .to_numpy() instead.",
    "torch": "Pass its .detach().numpy() instead, or see tinyad.interop.",
    "jaxlib": "Pass np.asarray of it instead, or see tinyad.interop.",
    "MaskedArray": "Pass its .filled(...) and its .mask as plain arrays instead.",
}


class Inputs:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.guards = stage, Guards()
        self.parameters = Parameters(stage, self.guards)
        self.arrays = ArrayInputs(self.parameters)
        self.given_arrays = self.arrays.given
        self._values: dict[Origin, Any] = {}
        self._first: dict[int, Origin] = {}  # by the id of each of the caller's containers
        self._origins: dict[int, Origin] = {}  # by the id of the staged container made for each of those
        self._distinct: dict[Origin, None] = {}  # those that must stay different objects
        self._reached_twice: set[int] = set()
        # By id. An array that is captured twice is one input, but arguments stay separate: each has its own derivative.
        self._captured_arrays: dict[int, Origin] = {}
        self._imported: set[int] = set()
        self._cells: dict[Origin, Cell] = {}
        self._namespaces: dict[int, Origin] = {}

    def value(self, origin: Origin) -> Any:
        if origin not in self._values:
            self._values[origin] = self._shared(origin) if id(origin.value) in self._first else self._new(origin)
            self._imported.add(id(self._values[origin]))
        return self._values[origin]

    def is_imported(self, value: Any) -> bool:
        return id(value) in self._imported

    def floats_within(self, value: Any) -> Iterator[Value]:
        """The inputs that have been fetched so far from one of the caller's objects, or from a container of those."""
        if isinstance(value, Instance):
            fetched = [(origin.path, item) for origin, item in self._values.items() if not isinstance(item, Instance)]
            value = [item for path, item in fetched if value.source_ and _descends(path, value.source_.path)]
        if isinstance(value, Array):
            yield from () if value.is_lazy else [memref.viewed(value.buffer)]
        elif isinstance(value, Scalar):
            yield value.value
        elif isinstance(value, RunTimeList):
            yield from self.floats_within(value.columns)
        elif isinstance(value, tuple | list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self.floats_within(item)

    def expression_for(self, argument: Value) -> str:
        """By which the guard fetches an argument of the IR function."""
        return self.parameters.expressions[self.stage.body.args.index(argument)]

    def _new(self, origin: Origin) -> Any:
        try:
            _ = origin.value.__class__  # as `isinstance` does
        except Exception:
            self.guards.require(origin, "type({0}) is {1}", type(origin.value))
            return Refused(f"a {type(origin.value).__name__} raises an error for any attribute")
        if isinstance(origin.value, list | dict):
            self._first[id(origin.value)] = origin
            self._values[origin] = Refused("this container holds itself")
        made = self._import(origin, origin.value)
        if isinstance(made, Mutable | Ephemeral) and made is not origin.value:
            made.born = 0
        if isinstance(made, Mutable) and made is not origin.value:
            made.origin = "argument" if origin.is_argument else "captured"
            self._first[id(origin.value)] = self._origins[id(made)] = origin
        return made

    def _shared(self, origin: Origin) -> Any:
        """An object that has been reached along another path already."""
        first = self._first[id(origin.value)]
        self.same_object(origin, first)
        made = self._values[first]
        self._reached_twice.add(id(made))
        if isinstance(made, Mutable) and not origin.is_argument:
            made.origin = "captured"
        return made

    def guard_changed_objects(self) -> None:
        """Guards that each container which the function changed does not become an alias of another on a later call."""
        for mutable, location in self.stage.changed_inputs.values():
            original = mutable
            while original.copied_from is not None:
                original = original.copied_from
            if original is not mutable and id(original) in self._reached_twice:
                raise UnsupportedError(
                    "this changes a container that is also reached through another argument or captured variable, "
                    "so the function has no partial derivatives",
                    "Pass a copy.",
                    location,
                )
            if own := self._origins.get(id(original)):
                self._distinct |= {
                    other: None for other in self._first.values() if type(other.value) is type(own.value)
                }
        if len(self._distinct) > 1:
            identities = ", ".join(f"id({origin.variable})" for origin in self._distinct)
            self.guards.require(next(iter(self._distinct)), f"len({{{{{identities}}}}}) == {len(self._distinct)}")

    def guard_distinct(self, first: Mutable, second: Mutable) -> None:
        if id(first) in self._origins and id(second) in self._origins:
            self._distinct |= {self._origins[id(first)]: None, self._origins[id(second)]: None}

    def constant(self, fixed: Any) -> Any:
        return self.value(self.guards.fixed(fixed))

    def attribute(self, owner: Origin, name: str) -> Any:
        return self.value(self.guards.derive(owner, "getattr({0}, {1})", name))

    def same_object(self, first: Origin, second: Origin) -> bool:
        same = first.value is second.value
        self.guards.require(first, f"({{0}} is {second.variable}) == {same}")
        return same

    def global_variable(self, globals: dict[str, Any], name: str) -> Any:
        namespace = self._namespaces.get(id(globals)) or self.guards.fixed(globals)
        found = self.guards.entry(namespace, name) or self.guards.entry(self.guards.fixed(vars(builtins)), name)
        return self.value(found) if found else fail(NameError, f"name '{name}' is not defined")

    # Objects of the user's classes

    def field(self, instance: Origin, name: str) -> Any:
        """The object's own attribute, or UNBOUND."""
        cls = type(instance.value)
        if isinstance(slot := class_lookup(cls, name), MemberDescriptorType):
            found = self.guards.derive(instance, "{1}({0})", _slot_reader(slot))
            if found.value is not UNBOUND:
                return self.value(found)
            self.guards.require(found, "{0} is {1}", UNBOUND)
        elif cls.__dictoffset__ and (entry := self.guards.entry(self.guards.derive(instance, "{0}.__dict__"), name)):
            return self.value(entry)
        return UNBOUND

    def all_fields(self, instance: Origin) -> dict[str, Any]:
        names = slot_names(type(instance.value))
        if hasattr(instance.value, "__dict__"):
            self.guards.require(instance, "list({0}.__dict__) == {1}", list(vars(instance.value)))
            names += vars(instance.value)
        return {name: self.field(instance, name) for name in names}

    # By type

    def _import(self, origin: Origin, value: Any) -> Any:
        guards = self.guards
        if type(value) in (str, bytes) and id(value) in self.stage.history.tainted:
            return _TAINTED
        if isinstance(value, Staged | Ephemeral | Mutable):  # captured by a traced function
            return value
        if isinstance(value, _BY_IDENTITY) or value is sys.float_info or _is_library_function(value):
            is_bound = isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType)
            guards.require(origin, "{0} == {1}" if is_bound else "{0} is {1}", value)
            return value
        if origin.path not in ("args", "kwargs"):
            guards.require(origin, "type({0}) is {1}", type(value))
        if number_type := dtypes.static_number_type(value):
            if number_type.dtype in TYPE_OF_DTYPE and type(value).__module__ in ("builtins", "numpy"):
                return self._number(origin, number_type)
            return Refused(f"a {registry.display_name(type(value))} is not supported", "Convert it with float or int.")
        if is_complex_array := (type(value) is np.ndarray or is_on_gpu(value)) and value.dtype.kind == "c":
            guards.require(origin, "{0}.dtype == {1}", value.dtype)
        if is_complex_array or isinstance(value, complex | np.complexfloating):
            return from_parts(*(usable(self.attribute(origin, part)) for part in ("real", "imag")))
        if type(value) in (str, np.str_, bytes) or isinstance(value, np.dtype):
            guards.require(origin, "{0} == {1}", value)
            return value
        if type(value) in (range, slice, set, frozenset):
            if not is_literal(tuple(value) if type(value) is set else value):
                return Refused(f"a {type(value).__name__} can hold only numbers, strings and tuples", "Use a list.")
            guards.require_alike(origin)
            return self._fixed_floats(() if type(value) in (range, slice) else value) or value
        if type(value) in (np.ndarray, np.memmap) or is_on_gpu(value):
            first = origin if origin.is_argument else self._captured_arrays.setdefault(id(value), origin)
            if first is not origin and self.same_object(origin, first):
                return self.value(first)
            self.arrays.note_device(origin)
            return self.arrays.array(origin)
        if type(value) is list or (isinstance(value, tuple) and is_plain_tuple(type(value))):
            if hasattr(value, "__dict__"):
                if vars(value):
                    return Refused(f"this {type(value).__name__} has attributes beside its items", "Use a dataclass.")
                guards.require(origin, "not {0}.__dict__")
            return import_sequence(self, self.arrays, origin)
        if type(value) in (dict, OrderedDict, defaultdict):
            return too_many_items(value) if len(value) > MAX_ITEMS else self._dict(origin, value)
        return self._callable(origin, value) or self._object(origin, value)

    def _dict(self, origin: Origin, value: dict[Any, Any]) -> Any:
        guards, keys = self.guards, list(value)
        if not keys:
            guards.require(origin, "not {0}")
            return Dict((), type(value), self._factory(origin))
        listed = guards.derive(origin, "[*{0}]")
        if is_literal(tuple(keys)):
            # Mostly a few strings, and the very same ones each time, which is quickest to test.
            same = " and ".join(f"{{0}}[{k}] is {guards.name(key)}" for k, key in enumerate(keys[:_FEW_KEYS]))
            alike = "[*map(type, {0})] == {2}" if len(keys) > _FEW_KEYS else f"({same} or [*map(type, {{0}})] == {{2}})"
            guards.require(listed, f"{{0}} == {{1}} and {alike}", keys, list(map(type, keys)))
            if not all(isinstance(key, str | int) for key in keys):
                guards.require_alike(listed)
        else:
            guards.require(listed, "[*map(id, {0})] == {1}", list(map(id, keys)), keys)
            keys = [key if is_literal(key) else self.constant(key) for key in keys]
        if refused := next((key for key in keys if isinstance(key, Refused)), self._fixed_floats(value)):
            return refused
        values = [self.value(guards.derive(origin, "{0}[{1}]", key)) for key in value]
        return Dict(zip(keys, values, strict=True), type(value), self._factory(origin))

    def _fixed_floats(self, keys: Iterable[Any]) -> Refused | None:
        """Keys and set members are always static, so a float among them is refused where every float may be active."""
        history, parts = self.stage.history, leaves(tuple(keys))
        if any(id(x) in history.tainted for x in parts):
            return _TAINTED
        if history.floats_vary and any(isinstance(x, float | np.floating) for x in parts):
            return Refused("a float that is a key or a member of a set cannot be differentiated", "Use a list.")
        return None

    def _factory(self, mapping: Origin) -> Any:
        return self.attribute(mapping, "default_factory") if type(mapping.value) is defaultdict else None

    def _number(self, origin: Origin, type: dtypes.NumberType) -> Any:
        decisions, history, value = self.stage.decisions, self.stage.history, origin.value
        if not origin.is_argument and history.first_seen.setdefault(origin.path, repr(value)) != repr(value):
            history.varying.add(origin.path)
        is_dynamic = origin.is_argument or origin.path in history.varying
        is_dynamic = is_dynamic or (history.floats_vary and type.dtype.kind == "f")
        too_wide = isinstance(value, int | np.integer) and not i64.limits[0] <= value <= i64.limits[1]
        if not is_dynamic or too_wide or origin.path in decisions.static_inputs:
            self.guards.require(
                origin, "{0} == {1}" if value == value and value else "repr({0}) == {2}", value, repr(value)
            )
            return value
        if type.dtype.kind == "f":
            return Scalar(self.parameters.add_argument(dtypes.register_type(type.dtype), origin.variable), *type)
        argument = self.parameters.integer(origin, *((-_SMALL, _SMALL) if abs(int(value)) <= _SMALL else i64.limits))
        is_unsigned = type.dtype == dtypes.UNSIGNED
        return Scalar(self.parameters.prelude.cast(argument, ui64) if is_unsigned else argument, *type)

    def _callable(self, origin: Origin, value: Any) -> Any:
        def part(name: str, is_argument: bool | None = None) -> Any:
            return self.value(self.guards.derive(origin, f"{{0}}.{name}", None, is_argument))

        if isinstance(value, FunctionType):
            self._require_same_function(origin)
            return self._closure(origin, value, is_library=False)
        if registry.package_of(type(value)) == "numba" and isinstance(getattr(value, "py_func", None), FunctionType):
            return part("py_func")
        made: Inlined | Transformed
        if isinstance(value, BuiltinFunctionType):  # a method of an array or a container
            self.guards.require(origin, "{0}.__name__ == {1}", value.__name__)
            owner, name = part("__self__"), value.__name__
            made = Native(
                takes_choices(lambda *args, **kwargs: call(call(getattr, owner, name), *args, **kwargs)), name
            )
        elif isinstance(value, MethodType):
            made = Method(part("__func__"), part("__self__"))
        elif type(value) is functools.partial:
            made = Partial(part("func"), usable(part("args")), dict(usable(part("keywords"))))
        elif isinstance(value, Transformed):
            self.guards.require(origin, "{0}._rule is {1} and {0}._options == {2}", value._rule, value._options)
            made = Transformed(value._rule, part("_function"), value._options)
        elif type(value) is Cached.python_type:
            made = Cached(part("__wrapped__"))
        else:
            return None
        made.origin = origin
        return made

    def _require_same_function(self, function: Origin) -> None:
        """Guards on equal code and not on identity, so that a function which is unpickled again is not recompiled."""
        guards, code = self.guards, original_code(function.value)
        same_code = "{0}.__code__ is {1} or ({3}({0}) == {1} and {0}.__code__.co_filename == {2})"
        guards.require(function, same_code, code, code.co_filename, original_code)
        namespace = guards.derive(function, "{0}.__globals__", None, False)
        if (first := self._namespaces.setdefault(id(namespace.value), namespace)) is not namespace:
            self.same_object(namespace, first)

    def library_closure(self, function: FunctionType) -> Closure:
        return self._closure(self.guards.fixed(function), function, is_library=True)

    def _closure(self, origin: Origin, function: FunctionType, is_library: bool) -> Closure:
        guards, free = self.guards, function.__code__.co_freevars

        def enclosing(name: str) -> Cell | None:
            if name not in free:
                return None
            access = f"{{0}}.__closure__[{free.index(name)}]"
            if (function.__closure__ or ())[free.index(name)] == CellType():
                guards.require(origin, f"{access} == {{1}}", CellType())
                fail(NameError, f"cannot access free variable '{name}' where it is not associated with a value")
            held = guards.derive(origin, f"{access}.cell_contents", None, False)
            if held not in self._cells:
                self._cells[held] = Cell(held.value if is_library else self.value(held), name, born=0)
                self._cells[held].origin = "captured"
            return self._cells[held]

        def default(key: int | str) -> Any:
            table = guards.derive(
                origin, "{0}.__defaults__" if isinstance(key, int) else "{0}.__kwdefaults__", None, False
            )
            if not table.value or (-key > len(table.value) if isinstance(key, int) else key not in table.value):
                guards.require(table, "{0} is {1} and len({0} or ()) == {2}", table.value, len(table.value or ()))
                return UNBOUND
            return self.value(guards.derive(table, "{0}[{1}]", key))

        environment = Environment(enclosing, function.__globals__, is_library)
        return Closure(find_source(function), environment, default, function, origin)

    def _object(self, origin: Origin, value: Any) -> Any:
        for importer in registry.IMPORTERS:
            if (imported := importer(self, origin, value)) is not NotImplemented:
                return imported
        cls = type(value)
        advice = _CONVERSIONS.get(cls.__name__) or _CONVERSIONS.get(registry.package_of(cls))
        is_arraylike = hasattr(cls, "__array__")
        if is_plain_class(cls, is_made=False) and not advice and not is_arraylike:
            return Instance(cls, {}, origin)
        if "random" in str(cls.__module__).split("."):
            return Refused(
                f"draws from this {registry.display_name(cls)} cannot be compiled",
                "Use a generator made by np.random.default_rng, or draw the numbers outside and pass them in.",
            )
        otherwise = "Pass np.asarray of it instead." if is_arraylike else "Pass numbers, arrays or plain containers."
        return Refused(f"a {registry.display_name(cls)} is not supported", advice or otherwise)


@functools.cache
def _slot_reader(slot: Any) -> Callable[[Any], Any]:
    """Unlike `getattr`, this never falls back on the class's `__getattr__`."""

    def read(instance: Any) -> Any:
        try:
            return slot.__get__(instance)
        except AttributeError:
            return UNBOUND

    return read


def _is_library_function(value: Any) -> bool:
    if not callable(value) or isinstance(value, MethodType | functools.partial | Transformed):
        return False
    if isinstance(value, BuiltinFunctionType) and type(value.__self__) in _MODELLED:
        return False
    if isinstance(value, BuiltinFunctionType) or registry.package_of(value) in registry.LIBRARY_PACKAGES:
        return hasattr(value, "__name__")
    return isinstance(value, FunctionType) and (value in registry.FUNCTIONS or registry.is_standard_library(value))


def _descends(path: Any, ancestor: Any) -> bool:
    return path == ancestor or (type(path) is tuple and _descends(path[0], ancestor))
