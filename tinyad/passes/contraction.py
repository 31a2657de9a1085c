"""Moves a temporary into the one loop that uses it, dropping the axis that the loop walks.

That is legal if every access has the same subscript on that axis, and it differs from one iteration to the next: each
iteration then has a slice of its own.

    %t = memref.alloc(%n)                        scf.parallel %i ... {
    scf.parallel %i ... { ... %t[%i] ... }   =>    %t = memref.alloc() ... %t[] ... }
"""

from __future__ import annotations

from collections import defaultdict

from tinyad.ir.builder import static_shape
from tinyad.ir.core import Function, Op, Value, used_values
from tinyad.ir.definition import Control, accessed
from tinyad.ir.linear import linear
from tinyad.ir.ops import memref
from tinyad.ir.types import MemRefType


def contract_buffers(function: Function) -> None:
    users: dict[Value, list[Op]] = defaultdict(list)
    ops = function.body.walk()
    for op in ops:
        for value in used_values(op):
            users[value].append(op)
    moved = set()
    for alloc in ops:
        if alloc.kind is memref.alloc and alloc.result not in function.body.results:
            accesses, home = users[alloc.result], alloc.block
            if accesses and all(op.kind.buffer_at is not None for op in accesses):
                while _sink(alloc, accesses):
                    pass
            if alloc.block is not home:
                assert alloc.block
                alloc.block.ops.insert(0, alloc)
                moved.add(home)
    for block in moved:
        assert block
        block.ops = [op for op in block.ops if op.block is block]


def _sink(alloc: Op, accesses: list[Op]) -> bool:
    holders = {next((outer for outer in op.ancestors() if outer.block is alloc.block), None) for op in accesses}
    loop = holders.pop()
    if holders or loop is None or loop.kind.control is not Control.COUNTED:
        return False
    index = loop.body.args[0]
    for axis in range(len(alloc.operands)):
        form, *others = {linear(accessed(op)[1][axis]) for op in accesses}
        if not others and [atom for atom in form.terms if loop.defines(atom)] == [index]:
            for op in accesses:
                del op.operands[len(op.operands) - len(alloc.operands) + axis]
            del alloc.operands[axis]
            alloc.result.type = MemRefType(static_shape(alloc.operands), alloc.result.memref.element)
            alloc.block = loop.body
            return True
    return False
