"""Runs a second computation in step with the first: chosen ops are followed by a twin, and chosen lanes gain one."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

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
        elif op.regions:
            with twin_lanes(op, chosen.__contains__, twins, lambda value: twins.get(value) or stand_in(value)):
                for region in op.regions:
                    add_twins(region, chosen, twins, emit_twin, stand_in)


@contextmanager
def twin_lanes(
    op: Op, is_chosen: Callable[[Value], bool], twins: dict[Value, Value], twin_of: Callable[[Value], Value]
) -> Iterator[None]:
    """Adds a lane beside each chosen one. Its sources are filled in on leaving, when the regions have their twins."""
    assert op.kind.families
    added = []
    for family in op.kind.families(op):
        for sources, targets in map(family.lane, range(family.width)):
            if is_chosen(targets[0]):
                twins.update(zip(targets, add_lane(op, family, sources, targets[0].type), strict=True))
                added += [(place.values, len(place.values) - 1) for place in family.sources]
    yield
    for values, k in added:
        values[k] = twin_of(values[k])
