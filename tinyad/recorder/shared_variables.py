"""Variables of modules and classes, which a callback's private copy would still share with the original."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any

from tinyad.recorder import introspection, reach
from tinyad.recorder.variables import ModuleVariables
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import package_of


class SharedVariables:
    """Those that hold active values, and that a function or a class in `found` may read."""

    def __init__(self, found: Iterable[Any]) -> None:
        places: list[tuple[Any, str]] = []
        variables = ModuleVariables(reach.is_foreign, reach.is_active)
        for item in found:
            if issubclass(type(item), reach.CODE):
                variables.show(item)
            if type(item) is FunctionType and reach.is_foreign(package_of(item)):
                places += [(item.__globals__, name) for name in introspection.contents(item)]
            elif issubclass(type(item), type):
                bases = (base for base in item.__mro__ if reach.is_users(base))
                places += [(base, name) for base in bases for name in vars(base)]
        places += variables.places()
        distinct = {(id(owner), name): (owner, name) for owner, name in places}.values()
        self._places = [x for x in distinct if reach.holds_active(_get(*x), enters=reach.nowhere)]

    def values(self) -> list[Any]:
        return [_get(*place) for place in self._places]

    def exchange(self, values: Sequence[Any]) -> list[Any]:
        """Gives them these values, and returns the ones that they had."""
        before = self.values()
        for (owner, name), value in zip(self._places, values, strict=True):
            (dict.__setitem__ if type(owner) is dict else type.__setattr__)(owner, name, value)
        return before

    def around(self, callback: Any, values: list[Any]) -> Any:
        """A function, or a tuple of them, during whose calls they have these values. None for any other object."""
        if type(callback) is tuple:
            parts = tuple(self.around(part, values) for part in callback)
            return None if None in parts else parts
        if type(callback) in (FunctionType, MethodType, functools.partial):
            return functools.partial(_call_with, self, values, callback)
        return None


def _get(owner: Any, name: str) -> Any:
    return (owner if type(owner) is dict else vars(owner))[name]


def _call_with(shared: SharedVariables, values: list[Any], callback: Any, /, *args: Any, **kwargs: Any) -> Any:
    before = shared.exchange(values)
    try:
        return call(callback, *args, **kwargs)
    finally:
        values[:] = shared.exchange(before)
