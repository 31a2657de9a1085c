"""Drops stores to a local buffer that no read can follow, and zeroing that a first loop makes needless.

Reverse mode leaves many of both: it clears a shadow after its last use, and accumulates into one that is all zeros.
"""

from __future__ import annotations

from collections import defaultdict

from tinyad.analysis.alias import Aliasing, base
from tinyad.analysis.dependence import may_overwrite_later
from tinyad.analysis.effects import Access, Summary
from tinyad.ir.core import ONE, ZERO, Function, Op, Value
from tinyad.ir.definition import Control, Effect, accessed
from tinyad.ir.linear import linear
from tinyad.ir.ops import memref

_MAX_ACCESSES = 64


def eliminate_dead_stores(function: Function) -> None:
    aliasing = Aliasing(function)
    by_buffer: dict[Value, list[Access]] = defaultdict(list)
    for access in Summary(function.body.ops).accesses:
        by_buffer[base(access.target)].append(access)
    dead: set[Op] = set()
    for buffer, accesses in by_buffer.items():
        if (alloc := buffer.defined_by(memref.alloc)) and buffer not in aliasing.carried:
            if alloc.attrs.get("zeroed"):
                _drop_zeroing(alloc, accesses, aliasing)
            if buffer not in aliasing.escaping and len(accesses) <= _MAX_ACCESSES:
                dead.update(a.op for a in accesses if a.op.kind is memref.store and _is_unread(a, accesses, aliasing))
    for block in {op.block for op in dead}:
        assert block
        block.ops = [op for op in block.ops if op not in dead]


def _is_unread(store: Access, accesses: list[Access], aliasing: Aliasing) -> bool:
    order = aliasing.order
    around = [op for op in order.around(store.op, base(store.target).block) if op.kind.is_loop]
    for read in reversed(accesses):
        if Effect.READ in read.effect:
            loops = [loop for loop in around if order.holds(loop, read.op)]
            is_later = order.start[read.op] > order.start[store.op]
            if (is_later and not loops) or may_overwrite_later(store, read, aliasing, loops, is_later):
                return False
    return True


def _drop_zeroing(alloc: Op, accesses: list[Access], aliasing: Aliasing) -> None:
    """If the first access sets each element once, in a nest that does nothing to any other element meanwhile."""
    first = accesses[0].op
    nest = aliasing.order.around(first, alloc.block)[::-1]
    if not first.kind.buffer_at or accessed(first)[0] is not alloc.result or len(nest) != len(alloc.operands):
        return
    if any(
        op.kind.control is not Control.COUNTED or op.operands[0] is not ZERO or op.operands[2] is not ONE for op in nest
    ):
        return
    indices = accessed(first)[1]
    walked = {loop.body.args[0]: linear(loop.operands[1]) for loop in nest}
    if walked != dict(zip(indices, map(linear, alloc.operands), strict=True)):
        return
    for other in (a.op for a in accesses if nest and aliasing.order.holds(nest[0], a.op)):
        if other.kind.buffer_at is None or accessed(other) != accessed(first):
            return
    first.kind = memref.store
    del alloc.attrs["zeroed"]
