"""Decides whether linear inequalities may have an integer solution, by Fourier-Motzkin elimination."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from tinyad.ir.linear import Form

_MAX_INEQUALITIES = 300


def may_be_satisfied(nonnegative: Iterable[Form[Any]], zero: Iterable[Form[Any]] = ()) -> bool:
    """False only if there is no integer solution."""
    system, equations = list(nonnegative), list(zero)
    while equations:
        equation = equations.pop()
        divisor = math.gcd(*equation.terms.values())
        if equation.offset % divisor if divisor else equation.offset:
            return False
        unit = next((atom for atom, coefficient in equation.terms.items() if abs(coefficient) == divisor), None)
        if unit is None:
            system += [equation, -equation]
            continue
        reduced = _tightened(equation) * (equation.terms[unit] // divisor)
        system = [form.plus(reduced, -form.terms[unit]) if unit in form.terms else form for form in system]
        equations = [form.plus(reduced, -form.terms[unit]) if unit in form.terms else form for form in equations]

    while True:
        tightest: dict[Hashable, Form[Any]] = {}
        for form in map(_tightened, system):
            if not form.terms and form.offset < 0:
                return False
            key = frozenset(form.terms.items())
            if form.terms and (key not in tightest or form.offset < tightest[key].offset):
                tightest[key] = form
        if not tightest or len(tightest) > _MAX_INEQUALITIES:
            return True
        system = _eliminate(list(tightest.values()))


def _tightened(form: Form[Any]) -> Form[Any]:
    divisor = math.gcd(*form.terms.values())
    if divisor <= 1:
        return form
    return Form({atom: coefficient // divisor for atom, coefficient in form.terms.items()}, form.offset // divisor)


def _eliminate(system: list[Form[Any]]) -> list[Form[Any]]:
    """Projects out the variable that makes the fewest new inequalities."""
    signs = Counter((atom, coefficient > 0) for form in system for atom, coefficient in form.terms.items())
    atom = min((atom for atom, _ in signs), key=lambda atom: signs[atom, True] * signs[atom, False])
    lower = [form for form in system if form.terms.get(atom, 0) > 0]
    upper = [form for form in system if form.terms.get(atom, 0) < 0]
    combined = [(low * -high.terms[atom]).plus(high, low.terms[atom]) for low in lower for high in upper]
    return [form for form in system if atom not in form.terms] + combined
