"""Shares a long search for the greatest or least value among the threads of a GPU.

A parallel loop can carry only sums. But a maximum may be taken in any order, and over its initial value many times, so
each of a fixed number of threads searches its own share, and a shorter search follows.

    for %i { %m = max(%m, f(%i)) }   =>   parallel %t { for %i = %t step W { %m = max(%m, f(%i)) };  %best[%t] = %m }
                                          for %t { %m = max(%m, %best[%t]) }
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence

from tinyad.analysis.effects import Summary
from tinyad.analysis.estimates import Estimates
from tinyad.ir.builder import Builder
from tinyad.ir.core import ONE, Constant, Function, Op, Value, used_values
from tinyad.ir.definition import Control, OpDef
from tinyad.ir.ops import arith, scf
from tinyad.passes.rewriting import rewrite

_CHOICES = (arith.maximumf, arith.minimumf, arith.maxsi, arith.minsi, arith.andi, arith.ori)
_WIDTHS = (1 << 16, 256)
_WIDTHS_IN_A_KERNEL = (32,)
_SHORT = 256

Step = Callable[[Value, Value], list[Value]]
"""`step(position, best)` emits one step of a search, and returns the best after it."""


def share_out_extrema(function: Function) -> None:
    estimates = Estimates(function.body)
    uses = Counter(value for op in function.body.walk() for value in used_values(op))
    searches: dict[Op, tuple[OpDef, Sequence[int]]] = {}
    for loop in function.body.walk():
        if (choice := _choice(loop, uses)) and searches.keys().isdisjoint(loop.ancestors()):
            summary, in_kernel = Summary([loop]), any(outer.kind.parallel for outer in loop.ancestors())
            # A later call may be longer, which outside a kernel would leave all the work to one thread.
            is_fixed = all(isinstance(bound, Constant) for level in _nest(loop) for bound in level.operands[:2])
            is_short = estimates.executions(_nest(loop)[-1].body, loop.block) <= _SHORT and (is_fixed or in_kernel)
            if not (is_short or summary.writes or summary.is_visible):
                searches[loop] = choice, _WIDTHS_IN_A_KERNEL if in_kernel else _WIDTHS
    rewrite(function.body, lambda builder, loop: _search(builder, loop, *searches[loop]), searches.__contains__)


def _choice(loop: Op, uses: Counter[Value]) -> OpDef | None:
    """The op by which the loop keeps its best value, if it carries nothing else, and nothing else sees that."""
    if loop.kind.control is not Control.COUNTED or len(loop.results) != 1 or loop.operands[2] is not ONE:
        return None
    best, (better,) = loop.body.args[1], loop.body.results
    op = better.op
    if op is None or uses[best] != 1 or uses[better] != 1:
        return None
    if op.kind in _CHOICES and best in op.operands:
        return op.kind
    return _choice(op, uses) if op.operands[3:] == [best] else None


def _nest(loop: Op) -> list[Op]:
    """The loop, and those inside it that carry the search on over a rectangle."""
    nest = [loop]
    while (inner := nest[-1].body.results[0].op) and inner.regions and not any(map(loop.defines, inner.operands[:2])):
        if not all(op is inner or op.kind.speculatable for op in nest[-1].body.ops):
            break
        nest.append(inner)
    return nest


def _search(builder: Builder, loop: Op, choice: OpDef, widths: Sequence[int]) -> list[Value]:
    nest, initial = _nest(loop), loop.operands[3]
    counts = [builder.trip_count(level.operands[0], level.operands[1]) for level in nest]

    def visit_point(position: Value, best: Value) -> list[Value]:
        mapping = {nest[-1].body.args[1]: best}
        for level, count in reversed(list(zip(nest, counts, strict=True))):
            along = position if level is loop else builder.emit(arith.floormodsi, position, count)
            mapping[level.body.args[0]] = builder.add(level.operands[0], along)
            position = builder.emit(arith.floordivsi, position, count)
        builder.inline([op for level in nest for op in level.body.ops if op not in nest], mapping)
        return [mapping[nest[-1].body.results[0]]]

    def visit_share(shares: Value, position: Value, best: Value) -> list[Value]:
        return [builder.emit(choice, best, builder.load(shares, [position]))]

    step: Step = visit_point
    length = builder.element_count(counts)
    for width in widths:
        shares, length = _search_shares(builder, step, initial, length, width)
        step = functools.partial(visit_share, shares)
    return builder.loop(0, length, step, [initial])


def _search_shares(builder: Builder, step: Step, initial: Value, length: Value, width: int) -> tuple[Value, Value]:
    """A buffer with the best of each share, and how many shares there are."""
    shares, count = builder.alloc(initial.scalar, [width]), builder.emit(arith.minsi, length, width)

    def search_share(share: Value) -> None:
        builder.store(builder.loop(share, length, step, [initial], step=width)[0], shares, [share])

    builder.loop(0, count, search_share, kind=scf.parallel)
    return shares, count
