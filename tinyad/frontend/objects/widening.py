"""Calls on numbers whose type depends on the path taken, such as a sum that is still `0` if its loop never ran.

Most code gives the same value whichever type the number has, so it uses the wide type in which the number is held.
Where the type matters, as for `isinstance` or a division by zero, staging starts again and carries a flag for each type
through branches and loops.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.calls import call, truth
from tinyad.frontend.control import branch
from tinyad.frontend.stage import Restart, builder, current, refuse
from tinyad.frontend.values import Array, Scalar, dtypes, ir_value, number_type, scalar
from tinyad.frontend.values.dtypes import NumberType
from tinyad.frontend.values.kinds import Choice
from tinyad.frontend.values.staged import Widened, cases_of, widened
from tinyad.ir.core import FALSE, TRUE, ZERO, Value
from tinyad.ir.ops import arith, cf, memref

_DIVISIONS = {
    operator.truediv, operator.floordiv, operator.mod, operator.itruediv, operator.ifloordiv, operator.imod, divmod,
}  # fmt: skip
_POWERS = {operator.pow, operator.ipow, pow}
_INDEXING = {operator.getitem: 1, operator.setitem: 1, range: 3}  # how many of the arguments are indices
_TYPE_TESTS = {isinstance: isinstance, hasattr: hasattr, getattr: hasattr, type: type}
_ARITHMETIC = {
    *(value for name, value in vars(operator).items() if name.startswith("__") and callable(value)),
    abs,
    round,
    *_DIVISIONS,
    *_POWERS,
}


def call_exactly(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Like `call`, but respects the true Python type of each `Widened` argument. Library code does not need this."""
    if (
        isinstance(function, type(abs) | FunctionType)
        and registry.ARRAY_MAKERS.get(function) == len(args)
        and not kwargs
    ):
        made, floats = call(function, *args), _floats_in(args[-1])
        if floats and all(map(_may_be_integer, floats)):
            _forbid_writes_if_integers(made, floats)
        return made
    if isinstance(function, np.ufunc) and not kwargs and all(map(number_type, args)):
        return call(function, *(_by_cases(arg) if _is_held_as_pythons(arg) else arg for arg in args))
    if kwargs or not any(isinstance(arg, Widened) for arg in args) or not isinstance(function, type | type(abs)):
        return call(function, *args, **kwargs)
    if function in _ARITHMETIC and function is not operator.is_ and all(map(number_type, args)):
        return _arithmetic(function, args)
    if function in _INDEXING:
        first = 0 if function is range else 1
        keys = [_by_cases(key) if _may_be_integer(key) else key for key in args[first : first + _INDEXING[function]]]
        return call(function, *args[:first], *keys, *args[first + len(keys) :])
    if function is operator.is_:
        can_tell = all(
            any(case.dtype.kind == "b" for case in cases_of(arg)) if number_type(arg) else False for arg in args
        )
    elif function in _TYPE_TESTS and isinstance(args[0], Widened):
        can_tell = len({call(_TYPE_TESTS[function], _one(case), *args[1:2]) for case in args[0].cases}) > 1
    else:
        can_tell = False
    return call(function, *(map(_by_cases, args) if can_tell else args))


def _may_be_integer(value: Any) -> bool:
    return isinstance(value, Widened) and value.dtype.kind == "f" and any(c.dtype.kind != "f" for c in value.cases)


def _is_held_as_pythons(value: Any) -> bool:
    """Whether a Python float stands for what may be a float32, and flags tell when it is."""
    is_tracked = isinstance(value, Widened) and None not in value.cases.values()
    return is_tracked and value.weak and not all(case.weak for case in value.cases)


def _floats_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [number for item in value for number in _floats_in(item)]
    return [] if (given := number_type(value)) and given.dtype.kind != "f" else [value]


def _forbid_writes_if_integers(array: Array, numbers: Sequence[Widened]) -> None:
    """If all the numbers are ints, NumPy makes an array of ints, which truncates what is written to it."""
    emit, buffer = builder(), array.buffer
    are_integers: Value = TRUE
    for number in numbers:
        is_integer = _either([number], [(case,) for case in number.cases if case.dtype.kind != "f"])
        if is_integer is None and not current().decisions.tracks_types:
            _track_types()
        are_integers = emit.emit(arith.andi, are_integers, is_integer or TRUE)

    def claim() -> None:
        cause = "this array is written later, and holds ints or floats depending on run-time data"
        emit.create(memref.assume_unwritten, [buffer], cause=cause, advice="Give it a dtype.", if_reached=True)

    branch(scalar(are_integers, weak=True), claim)


def _one(type: NumberType) -> Any:
    one = type.dtype.type(1)
    return one.item() if type.weak else one


@functools.cache
def _outcome(function: Any, types: tuple[NumberType, ...]) -> tuple[Any, NumberType | None]:
    """The value and type that Python gives when each argument is the number 1, in its type."""
    try:
        with np.errstate(all="ignore"):
            result = function(*map(_one, types))
    except TypeError:
        return TypeError, None
    return result, number_type(result)


def _arithmetic(function: Any, args: Sequence[Any]) -> Any:
    held = tuple(given for arg in args if (given := number_type(arg)))
    outcomes = {types: _outcome(function, types) for types in itertools.product(*map(cases_of, args))}
    if any(value != _outcome(function, held)[0] for value, _ in outcomes.values()):  # as `~True` and `~np.True_` do
        return call(function, *map(_by_cases, args))
    if any(map(_is_held_as_pythons, args)):
        return call(function, *map(_by_cases, args))
    if not all(type.weak for type in held):
        _check_zero(function, args, [types for types in outcomes if all(type.weak for type in types)])
    result = call(function, *args)
    if not isinstance(result, Scalar):
        return result
    cases = {
        type: _either(args, [key for key, (_, other) in outcomes.items() if other == type])
        for _, type in outcomes.values()
        if type
    }
    return widened(result.value, NumberType(result.dtype, result.weak), cases)


def _either(args: Sequence[Any], combinations: Sequence[tuple[NumberType, ...]]) -> Value | None:
    """Whether the arguments' types are one of the combinations, if that is tracked."""
    emit = builder()
    found: Value = FALSE
    for types in combinations:
        flags = [flag for arg, type in zip(args, types, strict=True) if (flag := cases_of(arg)[type])]
        if len(flags) < len(args):
            return None
        found = emit.emit(arith.ori, found, functools.reduce(functools.partial(emit.emit, arith.andi), flags))
    return found


def _check_zero(function: Any, args: Sequence[Any], pythons: Sequence[tuple[NumberType, ...]]) -> None:
    """Python's own numbers raise where NumPy's give inf."""
    if not pythons or function not in _DIVISIONS | _POWERS:
        return
    if function in _POWERS and (is_negative := truth(args[1] < 0)) is False:
        return
    is_pole = truth(args[1] == 0) if function in _DIVISIONS else is_negative & truth(args[0] == 0)
    if is_pole is False:
        return
    emit, are_pythons = builder(), _either(args, pythons)
    if are_pythons is not None:
        raises = emit.emit(arith.andi, are_pythons, ir_value(is_pole, dtypes.BOOL))
        emit.create(
            cf.assert_, [emit.negate(raises)], error=ZeroDivisionError, message="division by zero", deferrable=True
        )
    elif not current().decisions.tracks_types or issubclass(ZeroDivisionError, current().catching):
        _track_types()


def _by_cases(value: Any) -> Any:
    """A widened number as a choice between numbers of each of its types."""
    if not isinstance(value, Widened):
        return value
    emit = builder()
    tag: Value = ZERO
    for position, flag in enumerate(value.cases.values()):
        tag = emit.select(flag or _track_types(), position, tag)
    return Choice(tag, [scalar(ir_value(value, case.dtype), *case) for case in value.cases])


def _track_types() -> NoReturn:
    decisions = current().decisions
    if decisions.tracks_types:
        refuse("the type of this number matters here, and its list holds several", "Give all the items one type.")
    decisions.tracks_types = True
    raise Restart
