"""Lists, dicts and objects of a known structure, around leaves that may be staged."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tinyad.frontend.calls import call
from tinyad.frontend.stage import builder, count_visit, current
from tinyad.frontend.values.heap import UNBOUND, Mutable
from tinyad.frontend.values.staged import Array


class List(Mutable, list[Any]):
    def __init__(self, items: Iterable[Any] = (), site: Hashable = None) -> None:
        list.__init__(self, items)
        self.site = site or builder().location
        self.begin_life()

    def get_state(self) -> Any:
        return tuple(self)

    def set_state(self, state: Any) -> None:
        self[:] = state


class Dict(Mutable, dict[Any, Any]):
    """`factory` is that of a defaultdict."""

    def __init__(self, items: Any = (), python_type: type = dict, factory: Any = None) -> None:
        dict.__init__(self, items)
        self.python_type, self.factory = python_type, factory
        self.begin_life()

    def get_state(self) -> Any:
        return dict(self)

    def set_state(self, state: Any) -> None:
        self.clear()
        self.update(state)


class Instance(Mutable):
    """An object of a class written in Python. The fields of one of the caller's are fetched as they are needed."""

    def __init__(self, cls: type, fields: dict[str, Any], source: Any = None) -> None:
        self.cls_, self.fields_, self.source_ = cls, fields, source
        self.begin_life()

    def get_state(self) -> Any:
        return self.fields_

    def set_state(self, state: Any) -> None:
        self.fields_ = state

    def mark_copy_of(self, original: Mutable) -> None:
        """What a `cached_property` holds from an earlier call would hide its derivative, so it is computed again."""
        super().mark_copy_of(original)
        for name in self.fields_:
            if isinstance(inspect.getattr_static(self.cls_, name, None), functools.cached_property):
                self.fields_[name] = UNBOUND

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return call(getattr, self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call(self, *args, **kwargs)


class Structure(NamedTuple):
    """One level of a container: enough to build a like one around other children."""

    type: builtins.type
    keys: Any  # a length, or the keys in order
    python_type: builtins.type
    factory: Any = None  # of a defaultdict

    def build(self, children: Sequence[Any]) -> Any:
        return NODES[self.type].build(self, children)


@dataclass(frozen=True)
class Node:
    split: Callable[[Any], tuple[Hashable, type, Sequence[Any]]]
    build: Callable[[Structure, Sequence[Any]], Any]
    export: Callable[[Structure, Sequence[Any]], Any]  # builds the caller's object, at run time


def _pairs(structure: Structure, children: Sequence[Any]) -> dict[Any, Any]:
    assert isinstance(structure.keys, tuple)
    return dict(zip(structure.keys, children, strict=True))


def _build_tuple(structure: Structure, children: Sequence[Any]) -> Any:
    return tuple.__new__(structure.python_type, children)


def _split_instance(instance: Instance) -> tuple[Hashable, type, Sequence[Any]]:
    fields = (current().inputs.all_fields(instance.source_) if instance.source_ else {}) | instance.fields_
    return tuple(fields), instance.cls_, list(fields.values())


def _export_instance(structure: Structure, children: Sequence[Any]) -> Any:
    cls: Any = structure.python_type
    made = cls.__new__(cls)
    for name, child in _pairs(structure, children).items():
        if child is not UNBOUND:
            object.__setattr__(made, name, child)
    return made


def _build_dict(structure: Structure, children: Sequence[Any]) -> Dict:
    return Dict(_pairs(structure, children), structure.python_type, structure.factory)


def _export_dict(structure: Structure, children: Sequence[Any]) -> Any:
    if structure.python_type is defaultdict:
        factory = getattr(structure.factory, "original", structure.factory)
        return defaultdict(factory, _pairs(structure, children))
    return structure.python_type(_pairs(structure, children))


def _split_dict(mapping: dict[Any, Any]) -> tuple[Hashable, type, Sequence[Any]]:
    return tuple(mapping), getattr(mapping, "python_type", dict), list(mapping.values())


NODES: dict[type, Node] = {
    tuple: Node(lambda items: (len(items), type(items), items), _build_tuple, _build_tuple),
    List: Node(lambda items: (len(items), list, list(items)), lambda _, items: List(items), lambda _, xs: list(xs)),
    Dict: Node(_split_dict, _build_dict, _export_dict),
    list: Node(lambda items: (len(items), list, items), lambda _, xs: list(xs), lambda _, xs: list(xs)),
    dict: Node(_split_dict, _pairs, _pairs),
    slice: Node(lambda s: (3, slice, (s.start, s.stop, s.step)), lambda _, xs: slice(*xs), lambda _, xs: slice(*xs)),
    Instance: Node(_split_instance, lambda s, children: Instance(s.python_type, _pairs(s, children)), _export_instance),
}


def split(value: Any) -> tuple[Structure, Sequence[Any]] | None:
    """The structure and children of a container, or None for a leaf."""
    kind = tuple if isinstance(value, tuple) else type(value)
    if kind not in NODES:
        return None
    count_visit(2 if kind is Instance else 0.25)
    keys, python_type, children = NODES[kind].split(value)
    return Structure(kind, keys, python_type, value.factory if kind is Dict else None), children


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if parts := split(tree):
        return parts[0].build([map_leaves(function, child) for child in parts[1]])
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    parts = split(tree)
    return [leaf for child in parts[1] for leaf in leaves(child)] if parts else [tree]


def mutables(tree: Any) -> list[Mutable]:
    """Every list, dict and object in the tree."""
    parts = split(tree)
    inner = [mutable for child in parts[1] for mutable in mutables(child)] if parts else []
    return [tree, *inner] if isinstance(tree, Mutable) else inner


def materialised(value: Any) -> Any:
    """Gives memory to lazy arrays that are about to be named, since a name may be read many times."""
    if isinstance(value, Array):
        _ = value.buffer
    elif isinstance(value, tuple):
        for item in value:
            materialised(item)
    return value
