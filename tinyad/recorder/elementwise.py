"""Gives the result of an elementwise function its derivative: by a formula, a proxy or compiled code."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import compiled, last_results, memory, moves, poison, reach, saving, special_cases, tape
from tinyad.recorder.entries import Elementwise
from tinyad.recorder.formulas import Formula, code_for, formula_of
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import COMPLEX, Place, Scattered, Window
from tinyad.recorder.watching.calling import call

PROXIES: dict[Any, Callable[..., Any]] = {}
"""For a ufunc that has no formula, or none for complex numbers: plain NumPy with the same derivative."""
COMPLEX_PROXIES: dict[Any, Callable[..., Any]] = {}
"""The same, but never used for real numbers."""
CONTRACTIONS: dict[Any, Callable[..., Any]] = {}
"""For a ufunc with core axes: what records `(result, *operands)`."""
CONTRASTS = {np.subtract, np.divide, np.remainder, np.equal, np.not_equal}
"""Those with which a cache may test its key."""
_TESTS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.sign}
_KINKS = {np.maximum, np.minimum, vars(np._core.umath)["clip"]}
_HOLOMORPHIC = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.square, np.reciprocal}
_HOLOMORPHIC |= {np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.log2, np.log10, np.sin, np.cos, np.sinh, np.cosh}
_SIMPLE_EXPONENTS = (2, 3, 4, -1, -2, 0.5)
_COMPLEX = (complex, np.complexfloating)


def recorded(function: Any, operands: Sequence[Any], result: Any) -> Any:
    """`result`, which an elementwise function has made of scalars and arrays of numbers, with its derivative."""
    places = list(map(memory.place_of, operands))
    if not any(places):
        return result
    if function in _TESTS or (function in _KINKS and len(tape.open_stretches) > 1):
        for other in operands[1:] or [0]:
            special_cases.note(operands[0], other)
    result = _differentiated(function, operands, places, result)
    return last_results.note_call(operands, result) if function in CONTRASTS and not all(places) else result


def _differentiated(function: Any, operands: Sequence[Any], places: list[Any], result: Any) -> Any:
    if getattr(function, "signature", None):
        record = CONTRACTIONS.get(function)
        return record(result, *operands) if record else _without_rule(function, operands, result)
    kind = result.dtype.kind if type(result) is ndarray else _kind_of(result)
    if kind not in "fcO":
        return _without_rule(function, operands, result) if kind in "mM" else result
    is_complex = kind == "c" or (places[0] is not None and places[0].dtype is COMPLEX)
    exponent = operands[1] if function is np.power and not places[1] and type(operands[1]) in (int, float) else None
    exponent = exponent if exponent in _SIMPLE_EXPONENTS else None
    if kind != "O" and (not is_complex or function in _HOLOMORPHIC or exponent):
        try:
            needs = _needs(function, exponent, tuple(map(bool, places)), tape.state.may_be_replayed)
        except UnsupportedError:  # one operand has no rule
            return _without_rule(function, operands, result)
        if needs is not None:
            return _with_formula(needs, operands, places, result)
    if proxy := PROXIES.get(function) or (is_complex and COMPLEX_PROXIES.get(function)):
        with np.errstate(all="ignore"):
            return moves.like(result, call(proxy, *operands))
    if compiled.attach(function, operands, {}, result):
        return result
    return _without_rule(function, operands, result)


def _kind_of(result: Any) -> str:
    """That of its dtype. Several results count as an object."""
    return "f" if isinstance(result, float) else "O" if type(result) is tuple else np.asarray(result).dtype.kind


def _without_rule(function: Any, operands: Sequence[Any], result: Any) -> Any:
    cause = poison.cause_for(function, list(reach.walk(operands)))
    return result if cause is None else poison.spoiled(result, cause)


class _Needs(NamedTuple):
    formula: Formula
    code: int
    has_slope: list[bool]  # for each operand
    is_saved: list[bool]  # for the result, and then each operand


@functools.cache
def _needs(function: Any, exponent: float | None, is_active: tuple[bool, ...], is_replayed: bool) -> _Needs | None:
    formula = formula_of(function, arity := len(is_active), exponent)
    if formula is None:
        return None
    slopes = [formula.slope(k) if is_active[k] else None for k in range(arity)]
    is_saved = [
        (formula.has_kinks and k > 0) or any(slope.needs[k] for slope in slopes if slope) for k in range(1 + arity)
    ]
    if is_replayed and any(saves and varies for saves, varies in zip(is_saved, (True, *is_active), strict=True)):
        is_saved[1:] = [True] * arity  # it is not linear
    return _Needs(formula, code_for(function, arity, exponent), list(map(bool, slopes)), is_saved)


def _with_formula(needs: _Needs, operands: Sequence[Any], places: list[Any], result: Any) -> Any:
    formula, code, has_slope, is_saved = needs
    if not any(has_slope):
        return result
    is_array = isinstance(result, ndarray)
    if not is_array and len(operands) <= 2 and not isinstance(result, _COMPLEX):
        found = [place.position() if place else 0 for place in places]
        tape.record(code, result, found[0], found[1] if found[1:] else 0, operands[0], operands[-1])
        return result
    out: Place = memory.activate(result)
    if is_array and Window not in map(type, places):
        _keep_constants(result, places)
    saved = [saving.save(_as_floats(result), out) if is_saved[0] else Saved(None, out)]
    for k, place in enumerate(places):
        saved.append(saving.save(_as_floats(operands[k]), place) if is_saved[k + 1] else Saved(None, place))
        if not has_slope[k]:
            places[k] = None
    tape.append(Elementwise(formula, out, places, saved))
    return result


def _keep_constants(result: Any, places: Sequence[Scattered | None]) -> None:
    """An element that is made of constants alone is one."""
    if not any(place.indices.all() for place in places if place):
        is_constant = functools.reduce(operator.and_, (place.positions() == 0 for place in places if place))
        memory.positions_to_write(result)[np.broadcast_to(is_constant, result.shape)] = 0


def _as_floats(value: Any) -> Any:
    if isinstance(value, ndarray):
        return value if value.dtype.kind in "fc" else value.astype(float)
    return np.complex128(value) if isinstance(value, _COMPLEX) else np.float64(value)
