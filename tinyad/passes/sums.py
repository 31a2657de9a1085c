"""Lets each loop and branch that adds to a sum start from zero, and adds its share afterwards.

No op then waits for the partial sum before it, which frees reverse mode to run it later.

    %next = scf.if %c { yield %sum + %x } else { yield %sum }   =>   %share = scf.if %c { yield %x } else { yield 0 }
                                                                     %next = %sum + %share
"""

from __future__ import annotations

from tinyad.ir.core import Function, Op, Value, captured, constant, substitute
from tinyad.ir.definition import Control
from tinyad.ir.ops import arith
from tinyad.ir.reductions import accumulators
from tinyad.passes.rewriting import insert_before


def isolate_sums(function: Function) -> None:
    entering: dict[Op, list[tuple[int, Value]]] = {}
    for loop in function.body.walk():
        for k, partials in accumulators(loop).items() if loop.kind.control is Control.COUNTED else ():
            if not loop.results[k].scalar.is_float:
                continue
            if loop.operands[3 + k].owner is not None:
                entering.setdefault(loop, []).append((k, loop.operands[3 + k]))
            for branch in loop.body.ops:
                for position, result in enumerate(branch.results if branch.kind.control is Control.BRANCH else ()):
                    if result in partials:
                        (outer,) = partials.intersection(captured(branch))
                        entering.setdefault(branch, []).append((position, outer))

    for op, found in entering.items():
        for position, partial in found:
            zero = constant(-0.0, partial.scalar)
            if op.kind.control is Control.COUNTED:
                partial, op.operands[3 + position] = op.operands[3 + position], zero
            else:
                for arm in op.regions:
                    substitute(arm, {partial: zero})
            total, share = op.results[position], Value(partial.type, op)
            addition = Op(arith.addf, [partial, share], (), {"fastmath": "reassoc"}, (), op.location)
            addition.results, total.owner, op.results[position] = [total], addition, share
            insert_before(op, [addition], offset=1)
