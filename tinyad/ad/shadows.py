"""Gives every active buffer and cache a shadow, to hold the derivatives of its contents.

A shadow is made, viewed, carried and pushed exactly as its primal is. So buffers that are swapped or chosen by a branch
need no analysis: the right shadow is always in the lane beside them.
"""

from __future__ import annotations

from collections.abc import Mapping

from tinyad.ad.twins import twin_lanes
from tinyad.analysis.activity import Activity
from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Op, Value, captured
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import cache, memref


def add_shadows(request: Op, activity: Activity, given: Mapping[Value, Value]) -> dict[Value, Value]:
    """`given` has the shadows of the request's arguments. Returns all shadows."""
    shadows = dict(given)
    prologue = Builder(request.body, request.location, [])
    for constant in captured(request):
        if constant.is_reference and constant in activity and constant not in shadows:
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
                with twin_lanes(op, self.is_active_buffer, self.shadows, self.shadows.__getitem__):
                    for region in op.regions:
                        self.run(region)
            elif self.handles_active_reference(op):
                types = [result.type for result in op.results]
                attrs = op.attrs | {"zeroed": True} if op.kind is memref.alloc else op.attrs
                operands = [self.shadows[value] if value.is_reference else value for value in op.operands]
                ops.append(twin := Op(op.kind, operands, types, attrs, (), op.location))
                self.shadows.update(zip(op.results, twin.results, strict=True))
        block.set_ops(ops)

    def handles_active_reference(self, op: Op) -> bool:
        if op.kind is cache.push or op.kind is memref.assume_shape:
            moved: Value | None = op.operands[1 if op.kind is cache.push else 0]
        else:
            moved = op.results[0] if op.results else None
        return moved is not None and moved.is_reference and moved in self.activity

    def is_active_buffer(self, value: Value) -> bool:
        return value.is_memref and value in self.activity
