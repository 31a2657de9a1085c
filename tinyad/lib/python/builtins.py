"""Python's builtins for conversion and introspection."""

from __future__ import annotations

import copy
import functools
import operator
import string
import typing
from types import UnionType
from typing import Any

import numpy as np

from tinyad.frontend.calls import call, compiled, takes_choices, truth
from tinyad.frontend.control import iteration
from tinyad.frontend.control.exceptions import Raised
from tinyad.frontend.control.iteration import DictView, Indexed, OneShot
from tinyad.frontend.control.lists import RunTimeList
from tinyad.frontend.control.specialise import static
from tinyad.frontend.objects.attributes import (
    Super,
    attribute_or,
    class_lookup,
    get_attribute,
    has_attribute,
    is_library_class,
    is_users_method,
    set_attribute,
)
from tinyad.frontend.objects.classes import special_method
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder, current, fail, refuse
from tinyad.frontend.values import Array, Scalar, Staged, dtypes, integer, ir_value, is_integer, number_type, scalar
from tinyad.frontend.values.containers import Dict, Instance, List, materialised
from tinyad.frontend.values.functions import Cached, Closure, Inlined, Native, Partial, Transformed
from tinyad.frontend.values.heap import UNBOUND
from tinyad.frontend.values.text import Text
from tinyad.ir.ops import math
from tinyad.lib.core import arrays
from tinyad.lib.numpy import ufuncs
from tinyad.lib.numpy.pointwise import tidied

_INT_LIMIT = 2.0**63
_EXACT_POWERS = 22  # of ten, in a float
_SPLITTER = 2.0**27 + 1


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
    if special_method(value, "__len__") and not isinstance(value, type):
        return truth(call(len, value))
    if isinstance(value, Text):
        return any(literal for literal, *_ in string.Formatter().parse(value.template)) or bool(
            static(value, "this string")
        )
    value = only_element(value, ValueError)
    return scalar(ir_value(value, dtypes.BOOL), weak=True) if isinstance(value, Scalar) else bool(value)


@implements(float)
def float_(value: Any = 0.0) -> Any:
    value = only_element(value)
    return (
        scalar(ir_value(value, dtypes.FLOAT), weak=True)
        if isinstance(value, Scalar)
        else float(static(value, "this string"))
    )


@implements(int)
def int_(value: Any = 0) -> Any:
    value, emit = only_element(value), builder()
    if not isinstance(value, Scalar):
        return int(static(value, "this string"))
    if value.dtype.kind == "f":
        x = ir_value(value, dtypes.FLOAT)
        emit.check(ufuncs.equal(x, x), ValueError, "cannot convert float NaN to integer")
        if issubclass(OverflowError, current().catching):  # no handler sees the check below, which is tinyad's own
            is_finite = ufuncs.less(emit.emit(math.absf, x), ufuncs.like(x, np.inf))
            emit.check(is_finite, OverflowError, "cannot convert float infinity to integer")
        fits = ufuncs.less(emit.emit(math.absf, x), ufuncs.like(x, _INT_LIMIT))
        emit.check(fits, OverflowError, "cannot convert {} to a 64-bit integer", x)
    elif value.dtype == dtypes.UNSIGNED:
        arrays.require(value < 2**63, OverflowError, "a Python int outgrew the 64 bits that compiled code gives it")
    return integer(ir_value(value))


@implements(operator.index)
def index(value: Any) -> Any:
    number = only_element(value) if isinstance(value, Array) and not value.ndim else value
    given = number_type(number)
    if given is None or given.dtype.kind == "f":
        fail(TypeError, f"'{type_(value).__name__}' object cannot be interpreted as an integer")
    return int_(number)


@implements(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Staged):
        return round(number, static(ndigits, "the number of digits"))
    if not isinstance(number, Scalar):
        fail(TypeError, f"type {type_(number).__name__} doesn't define __round__ method")
    if ndigits is None:
        return int_(number if is_integer(number) else ufuncs.apply(np.rint, number))
    if number.weak and number.dtype.kind == "f" and 0 < static(ndigits, "the number of digits") <= _EXACT_POWERS:
        rounded = tidied(_round_decimals(number, 10.0**ndigits), number, ndigits)
    elif number.weak and number.dtype.kind != "f":
        return _round_integer(+number, 10 ** max(-static(ndigits, "the number of digits"), 0))
    else:
        rounded = call(np.round, number, ndigits)
    return Scalar(rounded.value, rounded.dtype, number.weak)


def _round_integer(number: Any, unit: int) -> Any:
    whole, twice_rest = number // unit, 2 * (number % unit)
    return (whole + (twice_rest + whole % 2 > unit)) * unit


@compiled
def _round_decimals(x: Any, scale: float) -> Any:
    """Python rounds the exact value, so a tie that only the product's own rounding made is no tie."""
    scaled = x * scale
    if not abs(scaled) < 2.0**52:
        return x
    nearest = float(np.rint(scaled))
    if abs(nearest - scaled) == 0.5 and (error := _product_error(x, scale)) != 0:
        nearest = float(np.ceil(scaled) if error > 0 else np.floor(scaled))
    return nearest / scale


@compiled
def _product_error(a: float, b: float) -> float:
    """The exact product less the rounded one, by Dekker's splitting."""
    a_high, b_high = (x * _SPLITTER - (x * _SPLITTER - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


# Introspection

_PYTHON_TYPES: tuple[tuple[Any, type], ...] = (
    (Array, np.ndarray),
    (List | RunTimeList, list),
    (Text, str),
    (Super, super),
)


@implements(type)
def type_(value: Any, /) -> type:
    if isinstance(value, Scalar):
        return {"f": float, "i": int, "b": bool}[value.dtype.kind] if value.weak else value.dtype.type
    if isinstance(value, Instance):
        return value.cls_
    if isinstance(value, Inlined | Transformed) and value.origin:
        return type(value.origin.value)
    if isinstance(value, Dict | Inlined | Transformed | OneShot | DictView | Indexed):
        return value.python_type
    if isinstance(value, Raised):
        return value.error
    return next((plain for staged, plain in _PYTHON_TYPES if isinstance(value, staged)), type(value))


@implements(isinstance)
def isinstance_(value: Any, classes: Any, /) -> bool:
    return issubclass_(call(type, value), classes)


@implements(issubclass)
def issubclass_(cls: Any, classes: Any, /) -> bool:
    if isinstance(classes, tuple) or typing.get_origin(classes) in (UnionType, typing.Union):
        return any(issubclass_(cls, option) for option in typing.get_args(classes) or classes)
    if isinstance(classes, Instance | Staged):
        refuse("only classes, and tuples or unions of them, can be tested for", "Name the class itself.")
    is_protocol = getattr(classes, "_is_protocol", False)  # which looks at the object, and not only at its class
    if is_protocol or any(is_users_method(type(classes), f"__{kind}check__") for kind in ("instance", "subclass")):
        refuse(f"{classes.__name__} decides with its own code what belongs to it", "Test for an attribute instead.")
    answer, guards = issubclass(cls, classes), current().inputs.guards
    if not (is_library_class(cls) and is_library_class(classes)):  # either may get new bases, or be registered
        guards.require(guards.fixed(cls), "issubclass({0}, {1}) is {2}", classes, answer)
    return answer


@implements(callable)
def callable_(value: Any, /) -> bool:
    return class_lookup(call(type, value), "__call__") is not UNBOUND


@implements(hasattr)
def hasattr_(value: Any, name: Any, /) -> Any:
    return has_attribute(value, static(name, "the name of an attribute"))


@implements(getattr)
def getattr_(value: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    name = static(name, "the name of an attribute")
    return get_attribute(value, name) if default is UNBOUND else attribute_or(value, name, lambda: default)


implements(setattr)(lambda owner, name, value, /: set_attribute(owner, static(name, "the name of an attribute"), value))
implements(typing.cast)(lambda typ, val: val)
implements(abs)(lambda x: call(operator.abs, x))
implements(operator.not_)(lambda x: truth(x) ^ True)
implements(divmod)(lambda a, b: (call(operator.floordiv, a, b), call(operator.mod, a, b)))
implements(pow)(lambda base, exp: call(operator.pow, base, exp))
implements(slice)(lambda *bounds: slice(*bounds))
implements(tuple)(lambda items=(): tuple(iteration.static_items(items)))
implements(list)(lambda items=(): iteration.to_list(items))
implements(functools.partial)(
    takes_choices(lambda function, /, *args, **kwargs: Partial(function, materialised(args), kwargs))
)


@implements(functools.wraps)
def wraps(wrapped: Any) -> Native:
    def renamed(wrapper: Any) -> Any:
        if not isinstance(wrapper, Closure) or wrapper.origin:
            refuse("functools.wraps can be applied only to a function that is defined in compiled code")
        wrapper = copy.copy(wrapper)
        wrapper.wrapped = wrapped
        return wrapper

    return Native(renamed, "wraps")


@implements(functools.lru_cache)
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if call(callable, maxsize):
        return Cached(maxsize, Dict(), 128)
    return Native(lambda function: Cached(function, Dict(), static(maxsize, "maxsize"), typed), "lru_cache")


implements(functools.cache)(lambda function, /: Cached(function, Dict()))


@implements(len)
def len_(value: Any) -> Any:
    if isinstance(value, Scalar) or (isinstance(value, Array) and not value.ndim):
        fail(TypeError, "len() of unsized object")
    if isinstance(value, OneShot | Instance) or value is None or number_type(value):
        fail(TypeError, f"object of type '{type_(value).__name__}' has no len()")
    if isinstance(value, Staged):
        items = iteration.iterable(value)
        assert isinstance(items, Indexed)
        return items.length()
    return len(static(value, "this string") if isinstance(value, Text) else value)
