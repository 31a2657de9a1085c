"""Stacks that carry values from a forward sweep to a reverse one, and hold lists of arrays."""

from __future__ import annotations

from collections.abc import Sequence

from tinyad.ir.core import Op
from tinyad.ir.definition import Derivative, Effect, OpDef, require
from tinyad.ir.types import CacheType, MemRefType, Type, fits, i64


def _element(op: Op, operands: int) -> Type:
    require(len(op.operands) == operands, f"takes {operands} operand(s)")
    held = op.operands[0].type
    require(isinstance(held, CacheType), "takes a cache first")
    assert isinstance(held, CacheType)
    return held.element


def _init_type(op: Op) -> Sequence[Type]:
    require(not op.operands and len(op.results) == 1 and isinstance(op.result.type, CacheType), "gives one cache")
    return [op.result.type]


def _push_type(op: Op) -> Sequence[Type]:
    element = _element(op, 2)
    require(fits(op.operands[1].type, element), f"the cache holds {element}")
    return []


def _at_type(op: Op) -> Sequence[Type]:
    element = _element(op, 2)
    require(isinstance(element, MemRefType) and op.operands[1].type is i64, "takes a cache of memrefs and an i64")
    return [element]


init = OpDef(
    name="cache.init",
    type_rule=_init_type,
    effects=lambda op: [(Effect.ALLOCATE, None)],
    derivative=Derivative.STRUCTURAL,
)
# A buffer is pushed by reference, and lives as long as the cache.
push = OpDef(
    name="cache.push",
    type_rule=_push_type,
    effects=lambda op: [(Effect.WRITE, op.operands[0])],
    derivative=Derivative.STRUCTURAL,
    cost=3,
)
# A pop writes too: dropping one would shift every later pop.
pop = OpDef(
    name="cache.pop",
    type_rule=lambda op: [_element(op, 1)],
    effects=lambda op: [(Effect.READ | Effect.WRITE, op.operands[0])],
    derivative=Derivative.STRUCTURAL,
    cost=2,
)
# The buffer at a position, counted from the bottom of the stack.
at = OpDef(
    name="cache.at",
    type_rule=_at_type,
    effects=lambda op: [(Effect.READ, op.operands[0])],
    derivative=Derivative.STRUCTURAL,
    cost=2,
)
