"""Ufuncs and Python's operators."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from tinyad.recorder import compiled, memory, moves, special_cases, tape, unseen
from tinyad.recorder.elementwise import PROXIES, recorded
from tinyad.recorder.introspection import python_behind
from tinyad.recorder.reach import SCALARS
from tinyad.recorder.tape import taints
from tinyad.recorder.watching.calling import call, special_method
from tinyad.recorder.watching.following import meet
from tinyad.recorder.watching.rewriting import HOOKS

_PLAIN = SCALARS | {ndarray}
_NUMERIC = (float, complex, ndarray, np.number, np.bool)


class Operator(NamedTuple):
    name: str
    function: Callable[..., Any]
    in_place: Callable[..., Any]
    ufunc: Any


def _operator(name: str, ufunc: Any) -> Operator:
    return Operator(name, getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"), ufunc)


OPERATORS = {
    "+": _operator("add", np.add), "-": _operator("sub", np.subtract), "*": _operator("mul", np.multiply),
    "/": _operator("truediv", np.divide), "**": _operator("pow", np.power), "%": _operator("mod", np.remainder),
    "//": _operator("floordiv", np.floor_divide), "@": _operator("matmul", np.matmul),
    "&": _operator("and", np.bitwise_and), "|": _operator("or", np.bitwise_or), "^": _operator("xor", np.bitwise_xor),
    "<<": _operator("lshift", np.left_shift), ">>": _operator("rshift", np.right_shift),
}  # fmt: skip
UNARY: dict[Any, Any] = {np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs}


def overrides(value: Any, protocol: str = "__array_ufunc__") -> bool:
    """Whether NumPy hands its calls over to the value's class."""
    kind = type(value)
    return kind not in _PLAIN and getattr(kind, protocol, own := getattr(ndarray, protocol)) is not own


def call_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not tape.is_recording():
        return ufunc(*args, **kwargs)
    is_python = python_behind(ufunc) is not None
    if (
        not kwargs
        and len(args) == ufunc.nin
        and not is_python
        and _PLAIN.issuperset(map(type, args))
        and _are_numbers(args)
    ):
        return recorded(ufunc, args, ufunc(*args))
    if kwargs.get("out") is ...:
        return moves.converted(np.asanyarray, call_ufunc(ufunc, *args, **kwargs | {"out": None}))
    given = kwargs.get("out", args[ufunc.nin :])
    outs = given if type(given) is tuple else (given,)
    if any(map(overrides, (*args, *outs))):
        return _handed_over(ufunc, args, outs, kwargs)
    operands, outs = (
        [moves.as_operand(arg) for arg in args[: ufunc.nin]],
        outs if any(o is not None for o in outs) else (),
    )
    if any(id(operand) in taints for operand in operands) or len(args) < ufunc.nin:
        return unseen.call_native(ufunc, *args, **kwargs)
    if not any(map(moves.is_active, (*operands, *outs))) and not _has_objects(operands) and not is_python:
        for out in outs:
            memory.before_write(out)
        return ufunc(*args, **kwargs)
    options = {name: value for name, value in kwargs.items() if name not in ("out", "where")}
    where = kwargs.get("where", True)
    plain = [memory.plain(operand) if isinstance(operand, ndarray) else operand for operand in operands]
    if options.keys() & {"axes", "axis", "keepdims"} or (outs and _is_sized_by_output(ufunc)):
        return compiled.call_kernel(ufunc, *args, **kwargs)
    with np.errstate(all=None if where is True else "ignore"):
        if is_python or _has_objects(operands) or moves.is_object_dtype(options.get("dtype")):
            result = _on_objects(ufunc, plain)
        else:
            result = recorded(ufunc, plain, ufunc(*plain, **options))
    results = result if ufunc.nout > 1 else (result,)
    if not outs:
        wrapped = [
            _wrapped(part, ufunc, args, k) if options.get("subok", True) else part for k, part in enumerate(results)
        ]
        return tuple(wrapped) if ufunc.nout > 1 else wrapped[0]
    for out, part in zip(outs, results, strict=True):
        _deliver(out, part, where, options.get("casting", "same_kind"))
    return outs if ufunc.nout > 1 else outs[0]


def _is_sized_by_output(ufunc: np.ufunc) -> bool:
    inputs, _, outputs = (ufunc.signature or "").partition("->")
    return not set(re.findall(r"\w+", outputs)) <= set(re.findall(r"\w+", inputs))


def _are_numbers(operands: Sequence[Any]) -> bool:
    """Of operands of the plain types."""
    for operand in operands:
        if (type(operand) is ndarray and operand.dtype.hasobject) or (taints and id(operand) in taints):
            return False
    return True


def _has_objects(operands: Sequence[Any]) -> bool:
    return any(isinstance(operand, ndarray) and operand.dtype.hasobject for operand in operands)


def _handed_over(ufunc: Any, args: Sequence[Any], outs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The class takes its arrays out and calls the ufunc on them, which is followed if it is written in Python."""
    others = [meet(value) for value in (*args, *outs) if overrides(value)]
    is_python = all(isinstance(type(value).__array_ufunc__, FunctionType | None) for value in others)
    return ufunc(*args, **kwargs) if is_python else unseen.call_native(ufunc, *args, **kwargs)


def _deliver(out: Any, result: Any, where: Any, casting: Any) -> None:
    if where is True and isinstance(result, ndarray) and (result.shape, result.dtype) == (out.shape, out.dtype):
        moves.assign(out, result)
    else:
        moves.written(memory.plain(out), lambda to, given: np.copyto(to, given, casting, where), result)


def _wrapped(result: Any, ufunc: Any, args: Sequence[Any], k: int) -> Any:
    """In the class of the operand that has the highest priority."""
    classed = [arg for arg in args if type(arg) not in _PLAIN and hasattr(arg, "__array_wrap__")]
    if not classed:
        return result
    first = meet(max(classed, key=lambda arg: getattr(arg, "__array_priority__", 0)))
    array = moves.converted(np.asarray, result)
    try:
        return call(first.__array_wrap__, array, (ufunc, tuple(args), k), array is not result)
    except TypeError:  # as it was before NumPy 2
        return call(first.__array_wrap__, array, (ufunc, tuple(args), k))


def element_function(ufunc: Any) -> Any:
    """The ufunc as it acts on objects, with each operation followed."""
    symbol = next((symbol for symbol, known in OPERATORS.items() if known.ufunc is ufunc), None)
    if symbol:
        return np.frompyfunc(HOOKS[symbol], 2, 1, identity=None)  # so that it reduces over several axes
    if ufunc in UNARY or ufunc in (np.square, np.reciprocal, np.conjugate):
        others: dict[Any, Any] = {
            np.square: lambda x: HOOKS["*"](x, x),
            np.reciprocal: functools.partial(HOOKS["/"], 1),
        }
        function = functools.partial(unary, ufunc) if ufunc in UNARY else others.get(ufunc)
        return np.frompyfunc(function or (lambda x: call(x.conjugate)), 1, 1)
    if (inner := python_behind(ufunc)) is not None:
        return np.frompyfunc(HOOKS["resolve"](inner), ufunc.nin, ufunc.nout, identity=ufunc.identity)
    if any(types.endswith("O->O") for types in ufunc.types) and ufunc not in (
        np.maximum,
        np.minimum,
        np.fmax,
        np.fmin,
        np.sign,
    ):
        return np.frompyfunc(lambda x, *rest: _by_method(ufunc, x, *rest), ufunc.nin, 1)
    return ufunc


def _by_method(ufunc: Any, x: Any, *rest: Any) -> Any:
    if hasattr(x, ufunc.__name__):
        return call(getattr(x, ufunc.__name__), *rest)
    return ufunc(*(np.array(value, object) for value in (x, *rest)))


def _on_objects(ufunc: Any, operands: Sequence[Any]) -> Any:
    """NumPy's scalars become Python's on the way, or their operators would come back here without end."""
    operands = [moves.converted(np.asarray, x) if isinstance(x, np.generic) else x for x in operands]
    arrays = [moves.converted(np.asarray, operand, object) for operand in operands]
    if ufunc is np.matmul:
        return call(PROXIES[ufunc], *arrays)
    return element_function(ufunc)(*arrays)


def unary(ufunc: Any, value: Any) -> Any:
    function, kind = UNARY[ufunc], type(value)
    if isinstance(value, _NUMERIC) and id(value) not in taints:
        method = getattr(kind, f"__{function.__name__}__")
        return function(meet(value)) if isinstance(method, FunctionType) else native_unary(ufunc, method, value)
    return unseen.call_native(function, value) if id(value) in taints else function(meet(value))


def native_unary(ufunc: Any, method: Any, value: Any) -> Any:
    if isinstance(value, ndarray):
        return call_ufunc(ufunc, value)
    result = method(value)
    return result if result is value else recorded(ufunc, (value,), result)


def operate(kind: Operator, is_in_place: bool, left: Any, right: Any) -> Any:
    """A binary operator, on anything."""
    function = kind.in_place if is_in_place else kind.function
    if not tape.is_recording():
        return function(left, right)
    if type(left) in _PLAIN and type(right) in _PLAIN and _are_numbers((left, right)):
        if is_in_place and type(left) is ndarray:
            return native_in_place(kind, left, right)
        return recorded(kind.ufunc, (left, right), function(left, right))
    meet(left), meet(right)
    is_text = isinstance(left, str | bytes) and kind.name == "mod"
    operands = (left, right)
    is_native = not is_text and not any(isinstance(x, _NUMERIC) or id(x) in taints for x in operands)
    run = function if is_native else functools.partial(_by_methods, kind, is_in_place)
    if any(special_cases.is_numeric(type(x)) and not isinstance(x, _NUMERIC) for x in operands):
        return special_cases.watched(kind.function, run, left, right)
    return run(left, right)


def _by_methods(kind: Operator, is_in_place: bool, left: Any, right: Any) -> Any:
    attempts = [(f"__{kind.name}__", left, right)]
    if type(right) is not type(left):
        attempts.insert(0 if isinstance(right, type(left)) else 1, (f"__r{kind.name}__", right, left))
    if is_in_place:
        attempts.insert(0, (f"__i{kind.name}__", left, right))
    for name, own, other in attempts:
        is_sequence = isinstance(own, list | tuple) and not isinstance(getattr(type(own), name, None), FunctionType)
        if not is_sequence and (method := special_method(own, name)) is not None:
            result = call(method, other)
            if result is not NotImplemented:
                return result
    return (kind.in_place if is_in_place else kind.function)(left, right)


def _defers(own: Any, other: Any) -> bool:
    """NumPy's rule for leaving an operator to the other operand."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return bool(getattr(other, "__array_priority__", -1e7) > own.__array_priority__)


def native_operator(kind: Operator, is_reflected: bool, method: Any, own: Any, other: Any, *rest: Any) -> Any:
    """An operator's method of `float`, `complex`, `ndarray` or one of NumPy's scalars."""
    operands = (other, own) if is_reflected else (own, other)
    if isinstance(own, ndarray | np.generic):
        return NotImplemented if not is_reflected and _defers(own, other) else call_ufunc(kind.ufunc, *operands)
    if id(own) in taints or id(other) in taints:
        return unseen.call_native(method, own, other)
    result = method(own, other, *rest)
    return result if result is NotImplemented else recorded(kind.ufunc, operands, result)


def native_in_place(kind: Operator, array: Any, other: Any) -> Any:
    if type(other) not in _PLAIN and not hasattr(type(other), "__array_ufunc__") and _defers(array, other):
        return NotImplemented
    return call_ufunc(kind.ufunc, array, other, out=(array,))
