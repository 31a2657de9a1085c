"""Spends a memory limit: chooses the loops to checkpoint, and works out at run time how many states each may keep."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from tinyad.ad.checkpoints import Checkpointed, state_buffers
from tinyad.analysis.alias import Aliasing
from tinyad.analysis.estimates import Estimates
from tinyad.analysis.order import Order
from tinyad.analysis.slices import backward_slice
from tinyad.ir.builder import Builder
from tinyad.ir.core import ZERO, Block, Op, Value
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.linear import MAX_EXTENT
from tinyad.ir.ops import arith, cache, memref
from tinyad.passes.rewriting import builder_before, insert_before

_MAX_SLOTS = 1 << 20  # for a while loop, whose length is not known when they are allocated


def choose_loops(
    tapes: dict[Op, float], limit: int, is_outermost: bool, aliasing: Aliasing, estimates: Estimates
) -> dict[Op, list[Value]]:
    """The loops worth checkpointing, with their state. `tapes` has the estimated bytes that each would keep.

    The largest at the top always is, since a later call may be larger than this one.
    """
    chosen = {}
    for loop, size in tapes.items():
        is_large = size > limit / 2 or (is_outermost and (size > limit / 64 or size == max(tapes.values())))
        if not is_large or not loop.kind.is_loop or loop.kind.parallel:
            continue
        buffers = state_buffers(loop, aliasing)
        if buffers is None:
            if size > limit / 64:
                raise UnsupportedError(
                    "memory_limit cannot checkpoint a loop that grows a list or carries arrays of changing size",
                    "Write its results into an array that is made before the loop.",
                    loop.location,
                )
        elif 2 * sum(map(estimates.bytes_of, buffers)) < size:
            chosen[loop] = buffers
    return chosen


def spend(
    limit: int, request: Op, loops: Sequence[tuple[Checkpointed, Op]], estimates: Estimates
) -> dict[Value, Value]:
    """Emits each loop's count of slots before the op given with it. Returns them by their placeholders."""
    order, counts = Order(request.body), {}
    anchors = [anchor for _, anchor in loops] or [op for op in request.body.ops if op.attrs.get("tape")][:1]
    for position, anchor in enumerate(anchors):
        assert anchor.block
        builder, around = builder_before(anchor), {anchor.block, *(op.block for op in anchor.ancestors())}

        def is_available(value: Value, anchor: Op = anchor, around: set[Block | None] = around) -> bool:
            return value.block is None or (value.block in around and order.defined_at(value) < order.start[anchor])

        tapes = _tape_bytes(builder, request.body, estimates, is_available)
        if loops:
            loop = loops[position][0]
            counts[loop.slots] = _count_slots(builder, limit, len(loops), tapes, loop)
        else:
            _require(builder, tapes, limit)
        insert_before(anchor, builder.ops)
    return counts


def _tape_bytes(builder: Builder, body: Block, estimates: Estimates, is_available: Callable[[Value], bool]) -> Value:
    """What the tapes in and below `body` take at once: exactly where their sizes are known here, else as estimated."""
    total: Value = ZERO
    for op in body.walk():
        if op.kind is cache.push and (home := op.operands[0].block):
            held = estimates.bytes_of(op.operands[1]) * estimates.executions(op.block, home, branch_share=1)
            total = builder.add(total, round(held))
        elif op.kind is memref.alloc and op.attrs.get("tape") is True:
            recipe = backward_slice(op.operands, is_available)
            leaves = (v for step in (*recipe, op) for v in step.operands if not is_available(v))
            if all(step.kind.speculatable for step in recipe) and all(value.op for value in leaves):
                mapping: dict[Value, Value] = {}
                builder.inline(recipe, mapping)
                elements = builder.element_count([mapping.get(size, size) for size in op.operands])
                total = builder.add(total, builder.mul(elements, op.result.memref.element.dtype.itemsize))
            else:
                total = builder.add(total, round(estimates.bytes_of(op.result)))
    return total


def _require(builder: Builder, least: Value, limit: int) -> None:
    message = f"memory_limit={limit} cannot be met: the least that would do is {{}} bytes"
    builder.check(builder.compare(operator.le, least, limit), ValueError, message, least)


def _count_slots(builder: Builder, limit: int, shares: int, tapes: Value, loop: Checkpointed) -> Value:
    """How many states fit, when `shares` loops divide what the tapes leave."""
    one_each = builder.mul(loop.state_bytes(builder), shares)
    _require(builder, builder.add(tapes, one_each), limit)
    affordable = builder.emit(arith.floordivsi, builder.sub(limit, tapes), one_each)
    useful = builder.emit(arith.maxsi, loop.length(builder) or _MAX_SLOTS, 1)
    return builder.emit(arith.assume_range, builder.emit(arith.minsi, affordable, useful), low=1, high=MAX_EXTENT)
