"""Hoists scratch buffers out of loops, as far as their sizes allow, so that hot loops allocate nothing.

A buffer that lives only in its own block can serve every iteration in turn. The loops that it leaves are no longer
parallel, so this runs after threads have been assigned, and never crosses a task's boundary.
"""

from __future__ import annotations

from tinyad.analysis.alias import Aliasing
from tinyad.ir.builder import Builder
from tinyad.ir.core import Function, Op
from tinyad.ir.linear import interval
from tinyad.ir.ops import memref, scf
from tinyad.passes.rewriting import fill_with_zeros, rewrite


def hoist_allocations(function: Function) -> None:
    escaping = Aliasing(function).escaping

    def hoist(builder: Builder, loop: Op) -> None:
        old, loop.body.ops = loop.body.ops, []
        inside = Builder(loop.body)
        for op in old:
            is_scratch = op.kind is memref.alloc and op.result not in escaping and None in op.result.memref.shape
            if not is_scratch or any(map(loop.defines, op.operands)) or not _has_valid_sizes(op):
                inside.append(op)
                continue
            builder.append(op)
            loop.kind = scf.for_ if loop.kind.parallel else loop.kind
            if op.attrs.pop("zeroed", False):
                inside.location = op.location
                fill_with_zeros(inside, op.result)

    rewrite(function.body, hoist, lambda op: op.kind.is_loop and "threads" not in op.attrs)


def _has_valid_sizes(alloc: Op) -> bool:
    """A size that only a check in the loop makes valid must not be allocated ahead of it."""
    return all(interval(size)[0] >= 0 for size in alloc.operands)
