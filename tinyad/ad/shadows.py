"""Gives every active buffer and cache a shadow, to hold the derivatives of its contents.

A shadow is made, viewed, carried and pushed exactly as its primal is. So buffers that are swapped or chosen by a branch
need no analysis: the right shadow is always in the lane beside them.
"""

from __future__ import annotations

from collections.abc import Mapping

from tinyad.analysis.activity import Activity
from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Op, Value, captured
from tinyad.ir.definition import add_lane
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import cache, memref
from tinyad.ir.types import ScalarType


def _is_reference(value: Value) -> bool:
    return not isinstance(value.type, ScalarType)


def add_shadows(request: Op, activity: Activity, given: Mapping[Value, Value]) -> dict[Value, Value]:
    """`given` has the shadows of the request's arguments. Returns all shadows."""
    shadows = dict(given)
    prologue = Builder(request.body, request.location, [])
    for constant in captured(request):
        if _is_reference(constant) and constant in activity and constant not in shadows:
            if not constant.is_memref:
                raise UnsupportedError(
                    "a derivative cannot mix its arrays with a list from outside it",
                    "Stack the list into an array first.",
                    request.location,
                )
            shadows[constant] = prologue.alloc_like(constant, zeroed=True)
    _Shadower(activity, shadows).run(request.body)
    request.body.set_ops([*prologue.ops, *request.body.ops])
    return shadows


class _Shadower:
    def __init__(self, activity: Activity, shadows: dict[Value, Value]) -> None:
        self.activity, self.shadows = activity, shadows

    def run(self, block: Block) -> None:
        ops = []
        for op in block.ops:
            ops.append(op)
            if op.regions:
                self.double_lanes(op)
            elif self.handles_active_reference(op):
                types = [result.type for result in op.results]
                attrs = op.attrs | {"zeroed": True} if op.kind is memref.alloc else op.attrs
                operands = [self.shadows[value] if _is_reference(value) else value for value in op.operands]
                ops.append(twin := Op(op.kind, operands, types, attrs, (), op.location))
                self.shadows.update(zip(op.results, twin.results, strict=True))
        block.set_ops(ops)

    def handles_active_reference(self, op: Op) -> bool:
        if op.kind is cache.push or op.kind is memref.assume_shape:
            moved: Value | None = op.operands[1 if op.kind is cache.push else 0]
        else:
            moved = op.results[0] if op.results else None
        return moved is not None and _is_reference(moved) and moved in self.activity

    def double_lanes(self, op: Op) -> None:
        assert op.kind.families
        families = op.kind.families(op)
        active = [
            [k for k in range(f.width) if (t := f.lane(k)[1][0]).is_memref and t in self.activity] for f in families
        ]
        for family, positions in zip(families, active, strict=True):
            for k in positions:
                sources, targets = family.lane(k)
                self.shadows.update(zip(targets, add_lane(op, family, sources, targets[0].type), strict=True))
        for region in op.regions:
            self.run(region)
        for family, positions in zip(families, active, strict=True):
            for place in family.sources:
                first = place.start + family.width
                place.values[first : first + len(positions)] = [
                    self.shadows[place.values[place.start + k]] for k in positions
                ]
