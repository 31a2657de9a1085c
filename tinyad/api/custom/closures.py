"""Closure conversion while staging, for a solver whose derivative must reach all that its callback captures."""

from __future__ import annotations

from typing import Any

from tinyad.analysis.continuity import may_jump, may_round
from tinyad.api.custom.templates import fitted, without_effects
from tinyad.frontend.calls import call
from tinyad.frontend.registry import FUNCTIONS
from tinyad.frontend.stage import builder, current
from tinyad.frontend.values import Array, Scalar, ir_value
from tinyad.frontend.values.functions import Native
from tinyad.ir.core import Block, Value, free_values
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import memref
from tinyad.ir.types import CacheType, holds_floats
from tinyad.lib.core import arrays


def closure_convert(function: Any, *models: Any) -> tuple[Native, tuple[Any, ...], tuple[bool, bool]]:
    """`(pure, floats, (may_jump, may_round))`. `pure(*args, floats)` is `function(*args)`, for any other floats too.

    The arguments are numbers and arrays like the models, and the result is an array like the last. The function is
    staged once, here, and set aside for each call to copy. It prints nothing, and may change nothing.
    """
    stage, emit, body = current(), builder(), Block()
    slots = [body.add_argument(_value_of(model).type) for model in models]
    was_silent, stage.silent = stage.silent, True
    try:
        with emit.inside(body):
            args = [_like(model, slot) for model, slot in zip(models, slots, strict=True)]
            result = without_effects(
                lambda: call(function, *(arrays.copy(x) if isinstance(x, Array) else x for x in args)),
                "a solver's callback",
            )
            body.results = [result.buffer]
    finally:
        stage.silent = was_silent
    if any(isinstance(value.type, CacheType) for value in free_values(body)):
        raise UnsupportedError("a solver's callback uses a list of arrays that grew in a loop", "Stack it first.")
    floats = [value for value in free_values(body) if holds_floats(value.type)]

    def pure(*given: Any) -> Array:
        pairs = zip([*slots, *floats], map(_value_of, [*given[:-1], *given[-1]]), strict=True)
        mapping = {slot: fitted(builder(), value, slot) if slot.is_memref else value for slot, value in pairs}
        builder().inline(body.ops, mapping)
        return Array(models[-1].shape, result.dtype, mapping.get(body.results[0], body.results[0]))

    captured = tuple(Array.over(v) if v.is_memref else Scalar(v, v.scalar.dtype) for v in floats)
    return Native(pure, "the callback"), captured, (may_jump(body), may_round(body))


def _value_of(leaf: Any) -> Value:
    return leaf.buffer if isinstance(leaf, Array) else ir_value(leaf, leaf.dtype)


def _like(model: Any, slot: Value) -> Any:
    if not isinstance(model, Array):
        return Scalar(slot, model.dtype)
    builder().create(memref.assume_shape, [slot, *map(ir_value, model.shape)])
    return Array(model.shape, model.dtype, slot)


FUNCTIONS[closure_convert] = closure_convert
