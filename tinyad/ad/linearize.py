"""Runs each active scalar op's derivative rules once, and applies the linear maps that they leave."""

from __future__ import annotations

import operator
from enum import Enum, auto

from tinyad.analysis.activity import Activity
from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Op, Value, constant
from tinyad.ir.ops import ad, arith
from tinyad.ir.terms import Chain, Step, Term
from tinyad.ir.types import f32, f64

Chains = dict[Op, list[tuple[int, Chain]]]
"""For each active scalar op, the map for each active operand, by position."""


def linearize(body: Block, activity: Activity) -> Chains:
    """Emits each rule's coefficients right after its op, where the cut may cache them like any other value."""
    chains: Chains = {}
    for block in body.blocks():
        old, block.ops = block.ops, []
        builder = Builder(block)
        for op in old:
            builder.append(op)
            if isinstance(rules := op.kind.derivative, tuple) and op.result in activity:
                builder.location = op.location
                out, *operands = (Term(builder, value, op.result.scalar) for value in (op.result, *op.operands))
                chains[op] = [
                    (position, rule(Chain(out), out, *operands))
                    for position, rule in enumerate(rules)
                    if rule and op.operands[position] in activity
                ]
    return chains


class Products(Enum):
    """What a zero does to inf and NaN in a derivative's products."""

    PLAIN = auto()  # nothing: the caller tests the result for NaN, and starts again if it must
    GUARDED = auto()  # a zero factor wins
    HIGHER = auto()  # a zero derivative wins over NaN alone, so that a singularity is never hidden


def apply_step(builder: Builder, products: Products, step: Step, derivative: Value, coefficient: Value | None) -> Value:
    zero = constant(0, derivative.scalar)
    if step is Step.NEGATE:
        return builder.emit(arith.negf, derivative, fastmath="contract")
    if step is Step.CONVERT:
        return builder.cast(derivative, f32 if derivative.type is f64 else f64)
    assert coefficient is not None
    if step is Step.MASK:
        return builder.select(coefficient, derivative, zero)
    if products is Products.GUARDED:
        return builder.emit(ad.mulf if step is Step.MULTIPLY else ad.divf, derivative, coefficient)
    plain = builder.emit(
        arith.mulf if step is Step.MULTIPLY else arith.divf, derivative, coefficient, fastmath="contract"
    )
    if products is Products.PLAIN:
        return plain
    is_zero, is_nan = (
        builder.compare(operator.eq, derivative, zero),
        builder.compare(operator.ne, coefficient, coefficient),
    )
    return builder.select(builder.emit(arith.andi, is_zero, is_nan), zero, plain)


def add(builder: Builder, total: Value | None, term: Value) -> Value:
    """None stands for zero."""
    return term if total is None else builder.emit(arith.addf, total, term, fastmath="contract")
