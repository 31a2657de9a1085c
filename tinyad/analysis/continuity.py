"""Whether code may jump as its floats vary. It can only do so where it turns a float into a decision."""

from __future__ import annotations

from tinyad.ir.core import Block, Op, Value
from tinyad.ir.ops import arith, cf, extern, func, math, native

_ROUNDINGS = {arith.fptosi, arith.remf, math.floor, math.ceil, math.trunc, math.roundeven}
_DECISIONS = _ROUNDINGS | {arith.cmpf, arith.bitcast, math.copysign, math.atan2, func.call, extern.call, native.call}
_KINKS = {arith.cmpf, arith.maximumf, arith.minimumf, math.absf}
_ROOTS = {math.sqrt, math.powf, math.hypot}


def may_jump(body: Block) -> bool:
    """A test that only raises an error does not count, nor does one that only takes the greater of what it compares."""
    needed: set[Value] = {result for block in body.blocks() for result in block.results}
    for op in reversed(body.walk()):
        if op.kind is cf.assert_ or (op.kind.speculatable and needed.isdisjoint(op.results)):
            continue
        if op.kind in _DECISIONS:
            return True
        needed.update(op.operands[1:] if _is_extreme(op) else op.operands)
    return False


def may_kink(body: Block) -> bool:
    """Whether it or its derivative may jump, other than at the root of a square."""
    return may_jump(body) or any(op.kind in _KINKS for op in body.walk())


def may_jump_below(body: Block, order: int) -> bool:
    """Whether it or a derivative of a lower order may jump, so that the integral of the next one lacks a term."""
    return may_jump(body) if order < 2 else may_kink(body) or any(op.kind in _ROOTS for op in body.walk())


def may_round(body: Block) -> bool:
    """Then it may have any number of jumps, and they may be as low as one likes."""
    return any(op.kind in _ROUNDINGS for op in body.walk())


def _is_extreme(op: Op) -> bool:
    test = op.operands[0].defined_by(arith.cmpf) if op.kind is arith.select else None
    return test is not None and set(test.operands) == set(op.operands[1:])
