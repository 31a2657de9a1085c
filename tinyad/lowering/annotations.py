"""Writes down what the analyses know, for a back end that cannot ask them. Nothing may rewrite the IR afterwards."""

from __future__ import annotations

from tinyad.analysis.alias import Aliasing, storage_classes
from tinyad.analysis.dependence import collisions
from tinyad.analysis.effects import Summary
from tinyad.analysis.estimates import Estimates
from tinyad.ir.core import Function, Value
from tinyad.ir.definition import Control, Effect, accessed
from tinyad.ir.ops import memref
from tinyad.passes.rewriting import is_innermost


def annotate(function: Function) -> None:
    aliasing, estimates = Aliasing(function), Estimates(function.body)
    leaders = storage_classes(function.body)
    overlapping = {leaders.get(arg, arg) for arg in aliasing.overlapping}
    numbers: dict[Value | None, int] = {}
    for op in function.body.walk():
        if op.kind.buffer_at is not None:
            leader = leaders.get(buffer := accessed(op)[0], buffer)
            op.attrs["alias_class"] = numbers.setdefault(None if leader in overlapping else leader, len(numbers))
        elif op.kind.control is Control.COUNTED:
            op.attrs["trips"] = round(estimates.trips(op))
            if op.kind.parallel and is_innermost(op) and not any(inner.kind is memref.alloc for inner in op.walk()):
                added = [access for access in Summary([op]).accesses if access.effect is Effect.ADD]
                op.attrs["independent"] = collisions(op, aliasing, added) == []
