"""How the loops of a parallel nest are dealt out to threads, as `lowering.gpu` has marked them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from tinyad.ir.core import Constant, Op

NARROW = 16
"""A loop that is known to have no more iterations than this is not worth sharing out."""


def levels(loop: Op) -> list[Op]:
    """The loop, and those inside it that join it in one space of points."""
    found = [loop]
    while inner := next((op for op in found[-1].body.ops if op.attrs.get("collapse", 0) >= len(found)), None):
        found.append(inner)
    return found


def static_trips(loop: Op) -> float:
    """Infinite if the count is only known at run time."""
    bounds = [bound.value for bound in loop.operands[:3] if isinstance(bound, Constant)]
    return max(-((bounds[0] - bounds[1]) // bounds[2]), 1) if len(bounds) == 3 else math.inf


def is_wide(op: Op) -> bool:
    return op.kind.parallel and math.prod(map(static_trips, levels(op))) > NARROW


def wide_loops(ops: Iterable[Op]) -> Iterator[Op]:
    """The outermost parallel loops that are worth sharing out, among the ops and inside them."""
    for op in ops:
        if is_wide(op):
            yield op
        else:
            yield from wide_loops(inner for region in op.regions for inner in region.ops)


def loops_marked(accumulation: Op, mark: str) -> list[Op]:
    """The loops around an accumulation that its attribute `exclusive`, `uniform` or `unread` names."""
    around = list(accumulation.ancestors())
    return [around[distance] for distance in accumulation.attrs.get(mark, ())]
