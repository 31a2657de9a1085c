"""Turns the adjoint of a stencil, which scatters, back into a stencil, which gathers.

Accumulations into one buffer at constant offsets from the loop indices collide between iterations. Each term is stored
in a temporary with a border of zeros instead, and a second nest adds to each element the terms that belong to it.

    parallel %i { %m[%i] += %a;  %m[%i + 1] += %b }   =>   parallel %i { %ta[%i] = %a;  %tb[%i] = %b }
                                                           parallel %k { %m[%k] += %ta[%k] + %tb[%k - 1] }

On the CPU only the innermost loop is treated so, and the temporaries are rows that stay in cache. A GPU needs the
whole nest free of collisions.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tinyad.analysis.alias import Aliasing, may_repeat
from tinyad.analysis.effects import Summary
from tinyad.ir.builder import Builder
from tinyad.ir.core import ONE, TRUE, Function, Op, Value
from tinyad.ir.definition import Effect, accessed
from tinyad.ir.linear import Linear, linear
from tinyad.ir.ops import arith, memref, scf
from tinyad.passes.rewriting import builder_before, insert_before, is_innermost

_MAX_REACH = 16


class _Stencil(NamedTuple):
    buffer: Value
    forms: tuple[Linear, ...]  # the subscripts, less their constant offsets on the axes that the nest walks
    axes: tuple[int, ...]  # the axis that each loop walks


def gather_stencils(function: Function, whole_nests: bool = False) -> None:
    aliasing = Aliasing(function)
    for loop in function.body.walk():
        if _is_candidate(loop) and is_innermost(loop):
            nest = [loop]
            while whole_nests and (outer := nest[0].parent) and _is_candidate(outer) and _is_rectangular(outer, nest):
                nest.insert(0, outer)
            for depth in range(len(nest)):
                _gather_nest(nest[depth:], aliasing, whole_nests)


def _is_candidate(loop: Op) -> bool:
    return loop.kind.parallel and loop.operands[2] is ONE and "threads" not in loop.attrs


def _is_rectangular(outer: Op, nest: Sequence[Op]) -> bool:
    return not any(outer.defines(bound) for loop in nest for bound in loop.operands[:2])


def _classify(op: Op, nest: Sequence[Op]) -> tuple[_Stencil, tuple[int, ...]] | None:
    buffer, subscripts = accessed(op)
    forms, indices = [linear(subscript) for subscript in subscripts], [loop.body.args[0] for loop in nest]
    moving = {axis: inner for axis, f in enumerate(forms) if (inner := [a for a in f.terms if nest[0].defines(a)])}
    axes = tuple(axis for index in indices for axis, atoms in moving.items() if atoms == [index])
    if nest[0].defines(buffer) or may_repeat(buffer) or len(axes) != len(nest) or len(moving) != len(nest):
        return None
    if any(forms[axis].terms.get(index) != 1 for axis, index in zip(axes, indices, strict=True)):
        return None
    centred = tuple(form - form.offset if axis in axes else form for axis, form in enumerate(forms))
    return _Stencil(buffer, centred, axes), tuple(forms[axis].offset for axis in axes)


def _gather_nest(nest: Sequence[Op], aliasing: Aliasing, is_shared: bool) -> None:
    groups: dict[_Stencil, dict[Op, tuple[int, ...]]] = defaultdict(dict)
    for op in nest[-1].body.ops:
        if op.kind is memref.accumulate and (found := _classify(op, nest)):
            groups[found[0]][op] = found[1]
    summary = Summary([nest[0]])
    observed = {access.target for access in summary.accesses if access.effect is not Effect.ADD}
    for stencil, terms in groups.items():
        reach = max(max(column) - min(column) for column in zip(*terms.values(), strict=True))
        is_seen = summary.may_fail and aliasing.is_visible(stencil.buffer)
        if 0 < reach <= _MAX_REACH and not is_seen and not any(aliasing.may_alias(stencil.buffer, o) for o in observed):
            _gather(nest, stencil, terms, is_shared)


def _home(nest: Sequence[Op], is_shared: bool) -> Op:
    """The outermost op before which the temporaries can be made, so that their borders are zeroed once."""
    home = nest[0]
    while (outer := home.parent) and _is_rectangular(outer, nest):
        if "threads" in outer.attrs or (is_shared and outer.kind.parallel):
            break
        outer.kind = scf.for_ if outer.kind.parallel else outer.kind
        home = outer
    return home


def _gather(nest: Sequence[Op], stencil: _Stencil, terms: dict[Op, tuple[int, ...]], is_shared: bool) -> None:
    columns = list(zip(*terms.values(), strict=True))
    lows, reaches = [min(column) for column in columns], [max(column) - min(column) for column in columns]
    lowers, uppers = ([loop.operands[k] for loop in nest] for k in (0, 1))
    home = _home(nest, is_shared)
    ahead = builder_before(home)
    sizes = [ahead.add(ahead.trip_count(a, b), 2 * reach) for a, b, reach in zip(lowers, uppers, reaches, strict=True)]
    stashes = {
        term: ahead.alloc(term.scalar, sizes, zeroed=True) for term in dict.fromkeys(op.operands[0] for op in terms)
    }
    insert_before(home, ahead.ops)

    body = nest[-1].body
    body.ops = [op for op in body.ops if op not in terms]
    inside = Builder(body, nest[-1].location)
    at = [inside.add(inside.sub(loop.body.args[0], loop.operands[0]), r) for loop, r in zip(nest, reaches, strict=True)]
    for term, stash in stashes.items():
        inside.store(term, stash, at)

    after = builder_before(nest[0])

    def collect(position: list[Value]) -> None:
        def share(op: Op) -> Value:
            shifts = (reach + low - offset for reach, low, offset in zip(reaches, lows, terms[op], strict=True))
            return after.load(stashes[op.operands[0]], list(map(after.add, position, shifts)))

        total = functools.reduce(lambda a, b: after.emit(arith.addf, a, b, fastmath="contract"), map(share, terms))
        forms = list(stencil.forms)
        for loop, axis, low, index in zip(nest, stencil.axes, lows, position, strict=True):
            forms[axis] = forms[axis].replacing(loop.body.args[0], linear(loop.operands[0]) + linear(index) + low)
        after.accumulate(total, stencil.buffer, [after.materialize(form) for form in forms])

    runs: Value = TRUE
    for lower, upper in zip(lowers, uppers, strict=True):
        runs = after.emit(arith.andi, runs, after.compare(operator.lt, lower, upper))
    extents = [after.add(after.sub(b, a), reach) for a, b, reach in zip(lowers, uppers, reaches, strict=True)]
    after.branch(runs, lambda: after.for_each(extents, collect))
    insert_before(nest[0], after.ops, offset=1)
