"""A long but quick program takes seconds to compile and milliseconds to record, so its first calls are recorded.

The choice rests on counts and never on a clock, so that a script gives the same bits each time that it is run.
"""

from __future__ import annotations

from typing import NamedTuple

from tinyad.analysis.estimates import cost_of_call
from tinyad.ir.core import Function
from tinyad.ir.ops import ad
from tinyad.passes.speculation import can_be_repeated

CALLS = 10
LONG = 1500
"""In ops, each of which takes one to three milliseconds to compile, and twice that in a higher derivative."""
STEPS = 40_000
"""Staging gives way to recording after about a second. A step is an expression, a statement, two new values, or a look
into a few containers."""
CYCLES_PER_OP = 200  # recording this much work takes a small part of that time


class Allowance(NamedTuple):
    calls: int = 0
    floats: int = 0  # a call that computes more, as a `while` loop may, starts again as compiled code


def allowance(function: Function) -> Allowance:
    ops = [op for each in function.module() for op in each.body.walk()]
    requests = [op for op in ops if op.kind in (ad.forward, ad.reverse)]
    is_higher = any(outer in requests for request in requests for outer in request.ancestors())
    size = len(ops) * (2 if is_higher else 1)
    if size < LONG or cost_of_call(function) > CYCLES_PER_OP * size:
        return Allowance()
    # Compiled code repeats a call that the recorder refuses.
    return Allowance(CALLS, CYCLES_PER_OP * size) if can_be_repeated(function) else Allowance()
