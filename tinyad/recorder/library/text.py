"""Text that is made of active numbers. It is tainted, but one number that is written in full may be read back."""

from __future__ import annotations

import collections
import contextlib
import math
from types import FunctionType, SimpleNamespace
from typing import Any

from tinyad.recorder import poison, reach, tape, unseen
from tinyad.recorder.calls import handles
from tinyad.recorder.hooks.iteration import elements
from tinyad.recorder.tape import positions, taints
from tinyad.recorder.watching.following import meet, package_of

_ROUNDING = 1e-14
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, collections.OrderedDict, SimpleNamespace)


@handles(str.format, str.__mod__, float.__format__, float.__repr__)
@handles(*(kind.__repr__ for kind in _CONTAINERS))
def _spelt(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if reach.ATOMS.issuperset(map(type, args)) and not kwargs and not any(map(reach.is_active, args)):
        return function(*args)
    text, cause = unseen.run_unseen(function, args, kwargs)
    if cause is None or type(text) is not str or len(text) == 0 or any(text is arg for arg in args):
        return text if cause is None else poison.spoiled(text, cause)
    tape.taint(text := "".join([text, ""]), cause)  # a new object, even for one character
    cause.spelling = None if kwargs else (text, function, args)
    return text


def number_in(text: Any) -> float | None:
    """The active float that `text` spells, if that way of spelling keeps it and its neighbours to rounding."""
    made, function, args = taints[id(text)].spelling or (None, None, ())
    numbers = [arg for arg in args if id(arg) in positions and isinstance(arg, float)]
    is_plain = reach.ATOMS.issuperset(map(type, args)) and taints.keys().isdisjoint(map(id, args))
    if made is not text or function is None or len(numbers) != 1 or not is_plain:
        return None
    (number,) = numbers

    def comes_back(other: float) -> bool:
        found = float(function(*(other if arg is number else arg for arg in args)))
        return math.isclose(found, other, rel_tol=_ROUNDING, abs_tol=_ROUNDING)

    with tape.Pause(), contextlib.suppress(ValueError):
        if all(comes_back(number + step * (1 + abs(number))) for step in (0, math.pi / 1e3, -math.e / 1e3)):
            return number
    return None


@handles(str, repr, ascii, format)
def _text(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A class's own Python is followed, which is quicker than searching all that the object can reach."""
    if not args or (type(args[0]) in reach.ATOMS and not reach.is_active(args[0])):
        return function(*args, **kwargs)
    if _is_spelt_in_python(function, *args) and taints.keys().isdisjoint(map(id, args)):
        return function(meet(args[0]), *args[1:], **kwargs)
    return _spelt(function, *args, **kwargs)


handles(object.__str__)(lambda _, value: _text(repr, value))
handles(object.__format__)(lambda method, value, spec: method(value, spec) if spec else _text(str, value))


def _is_spelt_in_python(function: Any, value: Any, *_: Any) -> bool:
    """Each of these methods of `object` falls back on the next."""
    names = {format: ["__format__", "__str__", "__repr__"], str: ["__str__", "__repr__"], repr: ["__repr__"]}
    methods = (getattr(type(value), name) for name in names.get(function, []))
    method = next((found for found in methods if getattr(found, "__objclass__", None) is not object), None)
    return isinstance(method, FunctionType) and reach.is_foreign(package_of(method))


@handles(str.join, bytes.join)
def _join(function: Any, separator: Any, parts: Any) -> Any:
    return unseen.call_native_method(function, separator, list(elements(parts)))
