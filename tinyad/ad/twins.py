"""Runs a second computation in step with the first: chosen ops are followed by a twin, and chosen lanes gain one."""

from __future__ import annotations

from collections.abc import Callable, Container

from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Op, Value
from tinyad.ir.definition import add_lane


def add_twins(
    block: Block,
    chosen: Container[Op | Value],
    twins: dict[Value, Value],
    emit_twin: Callable[[Builder, Op], object],
    stand_in: Callable[[Value], Value] = lambda value: value,
) -> None:
    """`emit_twin` follows each chosen op, and extends `twins`. A value without a twin gives a lane its `stand_in`."""
    old, block.ops = block.ops, []
    builder = Builder(block)
    for op in old:
        builder.append(op)
        if op in chosen:
            builder.location = op.location
            emit_twin(builder, op)
        elif op.kind.families:
            added = []
            for family in op.kind.families(op):
                for sources, targets in map(family.lane, range(family.width)):
                    if targets[0] in chosen:
                        twins.update(zip(targets, add_lane(op, family, sources, targets[0].type), strict=True))
                        added += [(place.values, len(place.values) - 1) for place in family.sources]
            for region in op.regions:
                add_twins(region, chosen, twins, emit_twin, stand_in)
            for values, k in added:
                values[k] = twins.get(values[k]) or stand_in(values[k])
