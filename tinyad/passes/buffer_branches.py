"""Expands a branch that chooses between buffers into a branch at each access, so that each knows its buffer.

The access may go through a chain of views, which is rebuilt in each arm. A branch is left alone if its result has any
other use, or too many accesses. Choices between choices, as from `elif`, are expanded to a fixed depth.

    %m = scf.if %c { yield %a } else { yield %b }
    %x = memref.load %m[%i]                          =>   %x = scf.if %c { load %a[%i] } else { load %b[%i] }
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tinyad.analysis.alias import base
from tinyad.analysis.slices import backward_slice
from tinyad.ir.builder import Builder
from tinyad.ir.core import Constant, Function, Op, Value, used_values, walk
from tinyad.ir.definition import Control
from tinyad.ir.ops import memref
from tinyad.passes.dce import eliminate_dead_code
from tinyad.passes.rewriting import rewrite

MAX_ACCESSES = 32
_MAX_DEPTH = 3


def expand_buffer_branches(function: Function) -> None:
    for _ in range(_MAX_DEPTH):
        if not _expand_outermost(function):
            return
        eliminate_dead_code(function)  # the old views and branch, whose yields would count as uses


def _expand_outermost(function: Function) -> bool:
    users: dict[Value, list[Op]] = defaultdict(list)
    for op in function.body.walk():
        for value in used_values(op):
            if value.is_memref and not op.kind.is_view and op.kind is not memref.assume_shape:
                users[base(value)].append(op)
    returned = {base(value) for value in function.body.results if value.is_memref}
    chosen = {
        op: buffer
        for buffer, ops in users.items()
        if _is_choice(buffer) and buffer not in returned and len(ops) <= MAX_ACCESSES and all(map(_is_access, ops))
        for op in ops
    }
    return rewrite(function.body, lambda builder, op: _expand(builder, op, chosen[op]), chosen.__contains__)


def _is_access(op: Op) -> bool:
    return op.kind.buffer_at is not None or op.kind is memref.dim


def _recipes(buffer: Value) -> list[tuple[Value, list[Op]]]:
    """For each arm, its buffer and the ops inside the branch that make it."""
    branch = buffer.op
    assert branch
    yielded = [arm.results[branch.results.index(buffer)] for arm in branch.regions]
    return [(value, backward_slice([value], lambda v: not branch.defines(v))) for value in yielded]


def _is_choice(buffer: Value) -> bool:
    if buffer.op is None or buffer.op.kind.control is not Control.BRANCH:
        return False
    repeated = (op for _, ops in _recipes(buffer) for op in walk(ops))
    return all(op.kind.speculatable or op.kind.control is Control.BRANCH for op in repeated)


def _expand(builder: Builder, access: Op, buffer: Value) -> Sequence[Value]:
    assert buffer.op
    target = next(operand for operand in access.operands if operand.is_memref)
    views = backward_slice([target], lambda value: value is buffer or not value.is_memref)

    def arm(own: Value, ops: list[Op]) -> list[Value]:
        mapping: dict[Value, Value] = {}
        builder.inline(ops, mapping)
        mapping[buffer] = mapping.get(own, own)
        builder.inline([*views, access], mapping)
        return [mapping[result] for result in access.results]

    first, second = _recipes(buffer)
    condition = buffer.op.operands[0]
    results = builder.branch(condition, lambda: arm(*first), lambda: arm(*second))
    if not isinstance(condition, Constant):
        builder.ops[-1].kind = buffer.op.kind
    return results
