"""The containers around the floats that a transform is given, and around those that it returns."""

from __future__ import annotations

import abc
import copy
import types
import typing
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from tinyad.recorder import introspection, reach
from tinyad.recorder.moves import elements
from tinyad.recorder.poison import INEXACT

LEAVES = reach.ATOMS | {np.ndarray}
_MIXINS = (object, abc.ABC, typing.Generic, typing.Protocol)


def is_inexact(leaf: Any) -> bool:
    return leaf.dtype.kind in "fc" if isinstance(leaf, np.ndarray) else isinstance(leaf, INEXACT)


def is_made_by_object(kind: Any) -> bool:
    return kind.__new__ is object.__new__


def _is_record(kind: Any) -> bool:
    """Whether its objects are no more than their attributes."""
    if kind is types.SimpleNamespace:
        return True
    is_users = all(reach.is_users(base) or base in _MIXINS for base in kind.__mro__)
    return is_users and kind is not object and is_made_by_object(kind) and not hasattr(kind, "__array__")


def children(node: Any) -> dict[Any, Any] | None:
    """By key. None for a leaf. What a `cached_property` holds is left out, so that a copy computes it again."""
    parts = state_of(node)
    if parts is None or isinstance(node, list | tuple | dict):
        return parts
    kind = type(node)
    return {key: part for key, part in parts.items() if not isinstance(getattr(kind, key, None), cached_property)}


def state_of(node: Any) -> dict[Any, Any] | None:
    kind = type(node)
    if kind in LEAVES:
        return None
    if kind is list or kind is tuple or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return dict(enumerate(node))
    if isinstance(node, dict):
        return dict(node)
    if _is_record(kind):
        slots = {slot.__name__: value for slot, value in introspection.contents(node).items()}
        return slots | introspection.attributes_of(node)
    return None


def blank(model: Any) -> Any:
    """An object of the same class, without attributes."""
    return model.__class__.__new__(model.__class__)


def map_leaves(function: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] = lambda node: False) -> Any:
    """A new tree. A container that holds itself does so in the new one too."""
    if type(tree) in LEAVES:
        return function(tree)
    if type(tree) is tuple and LEAVES.issuperset(map(type, tree)) and not is_leaf(tree):
        return tuple(map(function, tree))
    open_nodes: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if id(node) in open_nodes:
            return open_nodes[id(node)]
        if is_leaf(node) or (parts := children(node)) is None:
            return function(node)
        if isinstance(node, tuple):
            return tuple.__new__(type(node), list(map(visit, node)))
        is_container = isinstance(node, list | dict)
        made = open_nodes[id(node)] = copy.copy(node) if is_container else blank(node)
        for key, child in parts.items():
            (type(made).__setitem__ if is_container else object.__setattr__)(made, key, visit(child))
        return open_nodes.pop(id(node))

    return visit(tree)


def leaves(tree: Any) -> list[Any]:
    if type(tree) in LEAVES or (type(tree) is tuple and LEAVES.issuperset(map(type, tree))):
        return list(tree) if type(tree) is tuple else [tree]
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def floats(tree: Any) -> list[Any]:
    return list(filter(is_inexact, leaves(tree)))


def with_floats(tree: Any, replacements: Iterable[Any], otherwise: Callable[[Any], Any] = lambda leaf: leaf) -> Any:
    remaining = iter(replacements)
    return map_leaves(lambda leaf: next(remaining) if is_inexact(leaf) else otherwise(leaf), tree)


def matching(tree: Any, given: Any, what: str) -> list[Any]:
    """The parts of `given` that stand where the floats of `tree` do. None stands for zeros, at any level."""
    if given is None:
        return [None] * len(floats(tree))
    if (parts := children(tree)) is None:
        return [given] if is_inexact(tree) else []
    if isinstance(tree, list | tuple) and isinstance(given, np.ndarray) and given.ndim:
        given = list(elements(given))
    others = children(given)
    if isinstance(tree, list | tuple) and isinstance(given, list | tuple) and len(tree) != len(given):
        raise (TypeError if what == "cotangent" else ValueError)(f"a {what} must have the structure of its value")
    if others is None or others.keys() != parts.keys():
        raise TypeError(f"a {what} must have the structure of its value")
    return [seed for key, part in parts.items() for seed in matching(part, others[key], what)]
