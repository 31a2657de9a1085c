"""Program order: which ops and values come before which, and what may run after what."""

from __future__ import annotations

import itertools

from tinyad.ir.core import Block, Op, Value


class Order:
    def __init__(self, block: Block) -> None:
        self.start: dict[Op, int] = {}
        self.end: dict[Op, int] = {}  # after all that the op holds
        ticks = itertools.count(1)
        pending = [(op, False) for op in reversed(block.ops)]
        while pending:
            op, is_done = pending.pop()
            (self.end if is_done else self.start)[op] = next(ticks)
            if not is_done:
                pending.append((op, True))
                pending += [(inner, False) for region in reversed(op.regions) for inner in reversed(region.ops)]

    def defined_at(self, value: Value) -> int:
        """0 for a value from outside the block."""
        owner = value.owner
        if isinstance(owner, Op):
            return self.end.get(owner, 0)
        return self.start.get(owner.owner, 0) if owner and owner.owner else 0

    def may_follow(self, first: Op, second: Op, within: Block | None = None) -> bool:
        """Whether `second` may run after `first`, during one run of `within` or of the whole block."""
        if self.start[second] > self.start[first]:
            return True
        return any(op.kind.is_loop and self.holds(op, second) for op in self.around(first, within))

    def holds(self, outer: Op, op: Op) -> bool:
        return self.start[outer] < self.start[op] < self.end[outer]

    def around(self, op: Op, within: Block | None = None) -> list[Op]:
        """The region ops around `op`, innermost first, as far as `within` or this order's block."""
        found = []
        while op.block is not within and (parent := op.parent) in self.start:
            assert parent
            found.append(op := parent)
        return found
