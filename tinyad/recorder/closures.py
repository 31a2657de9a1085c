"""Turns the active numbers that a callback can reach into its parameters, by way of private copies of it."""

from __future__ import annotations

import collections
import copy
import functools
import inspect
import io
import itertools
import logging
import re
import weakref
from collections.abc import Iterator
from types import BuiltinMethodType, CellType, FunctionType, MethodType, MethodWrapperType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.source import original_code
from tinyad.frontend.values.functions import Transformed
from tinyad.frontend.values.kinds import Refused
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import introspection, memory, moves, reach, tape, trees, unseen
from tinyad.recorder.other_threads import Rivals
from tinyad.recorder.shared_variables import SharedVariables
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import package_of

_CONTAINERS = (list, dict, collections.deque)


def closure_convert(holder: Any) -> tuple[Bind, Any]:
    """`(bind, parameters)`: a vector of all the active numbers that a callable, or any other object, can reach.

    `bind(p)` is a private copy of the object as it is now, with the elements of `p` in the place of those numbers.
    """
    found = list(reach.walk([holder]))
    leaves = [item for item in found if trees.is_inexact(item) and reach.is_active(item)]
    parts = [
        call(np.ravel, call(np.stack, [call(np.real, x), call(np.imag, x)]) if np.iscomplexobj(x) else x)
        for x in map(_numbers, leaves)
    ]
    parameters = call(np.concatenate, [np.zeros(0), *parts])
    with tape.Pause():
        texts = {id(item): _Withheld() for item in found if type(item) in (str, bytes)}
        kept = _held_by_classes(found)
        copier = Copier(kept | {id(leaf): moves.detached(leaf) for leaf in leaves} | texts)
        template = copier.copy(holder)
        if reach.holds_active(template):
            shared = SharedVariables(found)
            if Rivals(found).may_use(shared.values()):
                raise UnsupportedError(
                    "a callback reaches active values through a class or a module that other threads are using",
                    "Keep them in its closure, its arguments, or plain objects.",
                )
            before = shared.exchange(copier.copy(shared.values()))
            is_complete, values = not reach.holds_active(template), shared.exchange(before)
            if not is_complete or (template := shared.around(template, values)) is None:
                raise UnsupportedError(
                    "a callback reaches active values through an object that cannot be copied",
                    "Keep them in its closure, its arguments, variables, or plain objects.",
                )
    constants = [copier.copies[id(leaf)] for leaf in leaves]
    return Bind(template, constants, kept, copier.objects, moves.detached(parameters)), parameters


def _held_by_classes(found: list[Any]) -> dict[int, Any]:
    """By id, their constant objects, such as a registry of units. Classes are shared, so these must be too."""
    classes = (item for item in found if issubclass(type(item), type) and reach.is_users(item))
    members = {id(member): member for cls in classes for member in vars(cls).values() if reach.is_users(type(member))}
    return {key: member for key, member in members.items() if not reach.holds_active(member, enters=reach.nowhere)}


def _numbers(leaf: Any) -> Any:
    """Without what a subclass adds, such as units."""
    return memory.plain(leaf) if isinstance(leaf, np.ndarray) else leaf


class _Withheld:
    """In a copy, this takes the place of text that was made of active values. Most callbacks never look at it."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnsupportedError("a callback uses text that was made of active values", "Give it the numbers instead.")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    __str__ = __format__ = __float__ = __int__ = __bool__ = __len__ = __getitem__ = __add__ = __radd__ = _refuse
    __eq__ = __hash__ = _refuse


class _Spent:
    """In a copy, this takes the place of an iterator, whose items belong to the original."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnsupportedError("a callback takes items from an iterator", "Take them before the solve.")

    __iter__ = __next__ = send = _refuse


def is_native_iterator(item: Any) -> bool:
    return type(item).__module__ in ("builtins", "itertools") and isinstance(item, Iterator)


def private_iterator(item: Any) -> Any:
    """Only a counter can be copied. Anything but a native iterator stays as it is."""
    if type(item) is itertools.count and (numbers := re.fullmatch(r"count\(([-\d, ]+)\)", repr(item))):
        return itertools.count(*map(int, numbers[1].split(",")))
    return _Spent() if is_native_iterator(item) else item


class Bind(reach.Private):
    """Makes copies of a constant template, with other numbers for its `leaves`. It shares what is `kept`."""

    def __init__(
        self, template: Any, leaves: list[Any], kept: dict[int, Any], objects: dict[int, Any], point: Any
    ) -> None:
        self._template, self._leaves, self._point = template, leaves, point
        self._kept, self._objects = kept, objects
        self.arrays = [item for item in reach.walk([template]) if issubclass(type(item), np.ndarray)]

    @functools.cached_property
    def constant(self) -> Any:
        """One copy, with the numbers as they were, and no derivative."""
        return self(self._point)

    def __call__(self, parameters: Any) -> Any:
        replacements, end = dict(self._kept), 0
        for leaf in self._leaves:
            is_complex = np.iscomplexobj(_numbers(leaf))
            shape = (2,) * is_complex + np.shape(_numbers(leaf))
            start, end = end, end + int(np.prod(shape))
            part = call(np.array, parameters[start:end]).reshape(shape)
            part = call(np.add, part[0, ...], call(np.multiply, 1j, part[1, ...])) if is_complex else part
            if isinstance(leaf, np.ndarray):
                moves.assign(made := moves.detached(leaf), moves.converted(np.asarray, part, leaf.dtype))
            else:
                made = call(type(leaf), moves.subscript(moves.converted(np.asarray, part), ()))
            replacements[id(leaf)] = made
        with tape.Pause():
            return Copier(replacements, self._objects).copy(self._template)


registry.IMPORTERS.append(
    lambda inputs, origin, value: (
        Refused("a callback is recorded")
        if type(value) in (Bind, _Withheld, _Spent, SharedVariables)
        else NotImplemented
    )
)


class Copier:
    """Copies functions, containers and the user's objects. Constant arrays and all else are shared.

    To copy a copy, give it the `objects` that were made for that. Nothing active shows any more which they are.
    """

    def __init__(self, replacements: dict[int, Any], objects: dict[int, Any] | None = None) -> None:
        self.copies, self._chosen = dict(replacements), objects
        self.objects: dict[int, Any] = {}
        self._namespaces: dict[int, dict[str, Any]] = {}

    def copy(self, item: Any) -> Any:
        kind = type(item)
        if id(item) in self.copies or kind in reach.ATOMS or kind in (SharedVariables, _Withheld, _Spent):
            return self.copies.get(id(item), item)
        if issubclass(kind, introspection.WEAK):  # nothing else may keep the copy alive
            if not reach.holds_active(item, enters=reach.nowhere):
                return item
            target = self.copy(introspection.referent_of(item) if kind in weakref.ProxyTypes else item())
            return target if kind in weakref.ProxyTypes else functools.partial(_itself, target)
        if kind is np.ufunc and (inner := introspection.python_behind(item)):
            return np.frompyfunc(self.copy(inner), item.nin, item.nout, identity=item.identity)
        if isinstance(item, tuple) and (kind is tuple or hasattr(item, "_fields")):
            return tuple.__new__(kind, map(self.copy, item))
        if kind is MethodType:
            return MethodType(self.copy(item.__func__), self.copy(item.__self__))
        if kind is BuiltinMethodType and type(item.__self__) in (*_CONTAINERS, set):
            return getattr(self.copy(item.__self__), item.__name__)
        if kind in (BuiltinMethodType, MethodWrapperType) and is_native_iterator(item.__self__):
            return getattr(self.copy(item.__self__), item.__name__)
        if is_native_iterator(item):
            return self.copies.setdefault(id(item), private_iterator(item))
        if kind is set or kind is frozenset:
            return self.copies.setdefault(id(item), kind(map(self._key, item)))
        if issubclass(kind, io.IOBase | logging.Logger):
            return self.copies.setdefault(id(item), _silenced(item))
        if kind is functools.partial:
            return functools.partial(self.copy(item.func), *self.copy(item.args), **self.copy(item.keywords))
        if kind is FunctionType:
            return self._function(item)
        if kind is np.ndarray and item.dtype == object:
            return np.frompyfunc(self.copy, 1, 1)(item)
        if kind is CellType or isinstance(item, _CONTAINERS) or self._is_object(item):
            made = self.copies[id(item)] = CellType() if kind is CellType else _shallow_copy(item)
            self.objects[id(made)] = made
            for key, part in introspection.contents(item).items():
                introspection.put(made, key, self.copy(part))
            if isinstance(item, dict) and not reach.ATOMS.issuperset(map(type, dict.keys(item))):
                self._copy_keys(made)
            for name, part in (attributes := introspection.attributes_of(item)).items():
                if (id(attributes), name) in unseen.added and _is_cached_property(kind, name):
                    introspection.attributes_of(made).pop(name, None)  # the solver's own calls filled it, with poison
                    continue
                is_index = type(part) is np.ndarray and name in ("indices", "indptr")  # SciPy sorts them in place
                introspection.attributes_of(made)[name] = part.copy() if is_index else self.copy(part)
            return made
        return item

    def _key(self, key: Any) -> Any:
        """One that is found by its identity must be the copy that the callback has. Any other is equal to that."""
        kind: Any = type(key)
        if kind is tuple or kind is frozenset:
            return kind(map(self._key, key))
        return self.copy(key) if kind.__hash__ is object.__hash__ else key

    def _copy_keys(self, mapping: Any) -> None:
        base: Any = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
        pairs = [(self._key(key), value) for key, value in base.items(mapping)]
        base.clear(mapping)
        for key, value in pairs:
            base.__setitem__(mapping, key, value)

    def _is_object(self, item: Any) -> bool:
        if self._chosen is not None:
            return id(item) in self._chosen
        kind: Any = _class_of(item)
        has_own_new = isinstance(kind.__new__, FunctionType) and _is_pure_python(kind)
        is_native = "cython" in kind.__name__ or not (introspection.has_dict(kind) or introspection.slots_of(kind))
        if (is_native or not (has_own_new or trees.is_made_by_object(kind))) and kind is not SimpleNamespace:
            return False
        is_library = has_own_new or not reach.is_users(kind)
        if is_library and not isinstance(item, Transformed | SimpleNamespace):  # such as a spline of active data
            parts = reach.walk([item], reach.nowhere if reach.is_users(kind) else reach.is_foreign)
            return any(
                id(part) in self.copies if trees.is_inexact(part) else not reach.is_users(kind) and _is_callback(part)
                for part in parts
            )
        return True

    def _function(self, function: FunctionType) -> FunctionType:
        is_foreign, namespace = reach.is_foreign(package_of(function)), function.__globals__
        if not is_foreign and not function.__closure__ and not function.__defaults__:
            return function
        if is_foreign:
            if id(namespace) not in self._namespaces:
                self._namespaces[id(namespace)] = {"print": _print_nothing} | namespace
            namespace = self._namespaces[id(namespace)]
        cells = [self.copies.get(id(cell)) or CellType() for cell in function.__closure__ or ()]
        made = self.copies[id(function)] = FunctionType(
            original_code(function), namespace, function.__name__, None, tuple(cells)
        )
        made.__qualname__ = f"<locals>.{function.__name__}"
        pending = [
            (old, new) for old, new in zip(function.__closure__ or (), cells, strict=True) if id(old) not in self.copies
        ]
        self.copies.update({id(old): new for old, new in pending})
        for old, new in pending:
            for value in introspection.contents(old).values():
                new.cell_contents = self.copy(value)
        made.__defaults__, made.__kwdefaults__ = self.copy(function.__defaults__), self.copy(function.__kwdefaults__)
        vars(made).update(self.copy(vars(function)))
        for name, value in introspection.contents(function).items() if is_foreign else ():
            namespace[name] = self.copy(value)
        return made


def _is_callback(item: Any) -> bool:
    return type(item) is FunctionType and reach.is_foreign(package_of(item))


def _print_nothing(*values: Any, **options: Any) -> None:
    """The original has printed already."""


def _is_cached_property(kind: type, name: str) -> bool:
    return isinstance(inspect.getattr_static(kind, name, None), functools.cached_property)


def _silenced(output: Any) -> Any:
    """What the copy writes to, since the original has written already. A file that can be read is shared."""
    if isinstance(output, logging.Logger):
        logger = logging.Logger(output.name)
        logger.disabled = True
        return logger
    if type(output) in (io.StringIO, io.BytesIO) and not output.closed:
        if not reach.is_active(output):
            return copy.copy(output)
        return type(output)() if output.tell() == len(output.getvalue()) else output  # it has nothing left to read
    if type(output) in (io.TextIOWrapper, io.BufferedWriter) and not output.closed and not output.readable():
        return io.StringIO() if type(output) is io.TextIOWrapper else io.BytesIO()
    return output


def _itself(item: Any) -> Any:
    return item


def _shallow_copy(item: Any) -> Any:
    return copy.copy(item) if isinstance(item, (*_CONTAINERS, SimpleNamespace)) else object.__new__(_class_of(item))


def _class_of(item: Any) -> Any:
    """A rule's object may pass for a native one."""
    return type(item) if str(type(item).__module__).startswith("tinyad.rules") else item.__class__


def _is_pure_python(kind: type) -> bool:
    """Whether `object.__new__` can make its objects."""
    return all(type(vars(base).get("__new__", staticmethod(id))) is staticmethod for base in kind.__mro__[:-1])
