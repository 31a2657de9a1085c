"""What an op does to memory and to the outside, its regions included."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tinyad.analysis.alias import Aliasing
from tinyad.ir.core import Op, Value, walk
from tinyad.ir.definition import Control, Effect


class Access(NamedTuple):
    op: Op
    effect: Effect
    target: Value  # a buffer or a cache

    @property
    def changes(self) -> bool:
        return self.effect is not Effect.READ

    def commutes_with(self, other: Access) -> bool:
        """Whether the order of the two is free even where they meet."""
        return self.effect is other.effect and self.effect in (Effect.READ, Effect.ADD)


class Summary:
    def __init__(self, ops: Sequence[Op]) -> None:
        self.accesses: list[Access] = []
        self.may_fail = self.is_visible = self.may_not_end = False
        self.size = 0
        for op in walk(ops):
            self.size += 1
            self.may_not_end |= op.kind.control is Control.WHILE
            for effect, target in () if op.kind.speculatable else op.kind.effects(op):
                if target is not None:
                    self.accesses.append(Access(op, effect, target))
                else:
                    self.may_fail |= Effect.FAIL in effect
                    self.is_visible |= Effect.VISIBLE in effect

    @property
    def writes(self) -> list[Access]:
        return [access for access in self.accesses if access.changes]

    def is_seen_by_caller(self, aliasing: Aliasing) -> bool:
        return self.is_visible or any(aliasing.is_visible(write.target) for write in self.writes)


def outer_accesses(op: Op, aliasing: Aliasing, accesses: Iterable[Access] | None = None) -> list[Access]:
    """The accesses inside `op` to memory that outlives one run of the block that makes it."""
    found = Summary([op]).accesses if accesses is None else accesses
    return [access for access in found if not aliasing.is_private(access.target, op)]


def may_interfere(first: Iterable[Access], second: Sequence[Access], aliasing: Aliasing) -> bool:
    """Whether some access of each list may meet, in a way that makes their order matter."""
    targets = {(access.effect, access.target): access for access in second}.values()
    return any(
        not one.commutes_with(other) and aliasing.may_alias(one.target, other.target)
        for one in {(access.effect, access.target): access for access in first}.values()
        for other in targets
    )
