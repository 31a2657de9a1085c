"""Run-time checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinyad.ir.core import Op
from tinyad.ir.definition import Derivative, Effect, OpDef, pure, require
from tinyad.ir.errors import with_location
from tinyad.ir.ops.scalar import uniform
from tinyad.ir.types import ScalarType, Type, i1


def _assert_type(op: Op) -> Sequence[Type]:
    types = [operand.type for operand in op.operands]
    require(types[:1] == [i1] and all(isinstance(type, ScalarType) for type in types), "takes an i1, then scalars")
    error = op.attrs["error"]
    require(isinstance(error, type) and issubclass(error, BaseException), "its error must be an exception class")
    require(isinstance(op.attrs["message"], str), "its message must be a string")
    return []


def failure(op: Op, details: Sequence[Any]) -> BaseException:
    """The exception for a failed assertion, given the values of its operands after the first."""
    return with_location(op.attrs["error"], op.attrs["message"].format(*details), op.location)


# Unless the first operand is true, raises `error`, with the other operands formatted into `message`.
assert_ = OpDef(
    name="cf.assert",
    type_rule=_assert_type,
    effects=lambda op: [(Effect.FAIL, None)],
    derivative=Derivative.NONE,
    parameters=("error", "message"),
)
# The identity on a condition that is nearly always true, so that fast code may assume it.
expect = OpDef(
    name="cf.expect",
    type_rule=uniform(1, [i1]),
    effects=pure,
    derivative=Derivative.NONE,
    evaluate=lambda condition: condition,
    cost=0,
)
