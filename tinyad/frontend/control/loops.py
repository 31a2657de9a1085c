"""Staged loops around compile-time code.

A loop carries whatever its body changes, and the body is staged again until the kinds of those things stop growing. In
a nest, each loop starts from the kinds that it reached in the last pass over the loops around it, or the passes would
multiply with the depth.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tinyad.frontend.control.regions import (
    IsDead,
    assign_all,
    branch,
    changes_structure,
    nothing_is_dead,
    outlives,
    require_intact,
    restructuring,
    run_guarded,
    state_after,
)
from tinyad.frontend.restarts import unroll_or_refuse
from tinyad.frontend.stage import Changes, Diverged, LoopMemory, builder, current, refusal
from tinyad.frontend.values import Scalar, Size, integer, ir_value, kinds
from tinyad.frontend.values.containers import split
from tinyad.frontend.values.dtypes import BOOL, NumberType
from tinyad.frontend.values.heap import UNBOUND, Cell, Mutable, open_region
from tinyad.frontend.values.kinds import Kind, Outlives
from tinyad.frontend.values.staged import Cases, Widened, cases_of, widened
from tinyad.ir.builder import while_loop
from tinyad.ir.core import FALSE, ONE, TRUE, Block, Op, Value
from tinyad.ir.linear import interval, linear
from tinyad.ir.ops import arith, scf
from tinyad.ir.types import i64

MAX_PASSES = 12
"""How often a loop's body is staged in search of types that no longer change."""


@dataclass
class Loop:
    assigned: Sequence[Cell] = ()  # variables that are sure to change, which saves a pass
    is_dead: IsDead = nothing_is_dead
    site: Hashable = None
    parallel: bool = False

    def counted(self, lower: Size, upper: Size, body: Callable[[Any], object]) -> None:
        bounds = [ir_value(lower), ir_value(upper), ONE]

        def make(initial: Sequence[Value], types: Sequence[Any]) -> Op:
            op = Op(scf.for_, [*bounds, *initial], types, {}, [Block([i64, *types])], builder().location)
            op.attrs |= {"asserted_parallel": True} if self.parallel else {}
            return op

        self._stage(make, True, lambda op: body(integer(op.index)), {})

    def repeat(self, condition: Any, body: Callable[[], Any]) -> None:
        """While `condition` holds. `body` returns its next value."""
        if condition is False:
            return
        go_on = Cell(condition)

        def make(initial: Sequence[Value], types: Sequence[Any]) -> Op:
            return while_loop(initial, types, builder().location)

        flag = kinds.Number(NumberType(BOOL, True))
        self._stage(make, False, lambda op: go_on.assign(body()), {id(go_on): (go_on, flag)})

    def counted_until(self, lower: Size, upper: Size, body: Callable[[Any], Any]) -> None:
        """A counted loop that ends early once `body(index)` returns true."""
        emit, counter = builder(), Cell(lower)
        first, last = ir_value(lower), ir_value(upper)

        def step() -> Any:
            low, high = interval(first)[0], interval(last)[1] - 1
            index = emit.emit(arith.assume_range, ir_value(counter.value), low=low, high=max(low, high))
            emit.assume_nonnegative(linear(index) - linear(first))
            emit.assume_nonnegative(linear(last) - linear(index) - 1)
            current().regions[-1].index = index
            ended = body(integer(index))
            counter.assign(integer(emit.add(index, 1)))
            return branch(ended, lambda: False, lambda: counter.value < upper)

        self.assigned = [*self.assigned, counter]
        self.repeat(lower < upper, step)

    def _stage(
        self,
        make: Callable[[Sequence[Value], Sequence[Any]], Op],
        is_counted: bool,
        body: Callable[[Op], object],
        carried: dict[int, tuple[Mutable, Kind]],
    ) -> None:
        stage, emit = current(), builder()
        location, started = emit.location, stage.clock
        for cell in self.assigned:
            may_narrow = stage.decisions.tracks_types and type(cell.value) is float  # if it fits a float32
            if not self.is_dead(cell) and cell.value is not UNBOUND and split(cell.value) is None and not may_narrow:
                carried[id(cell)] = (cell, kinds.generalise(cell.value, lambda _: True))
        memory = stage.loop_memory.within(location)
        self._recall(memory, carried)
        for _ in range(MAX_PASSES):
            emit.location, stale = location, len(stage.stale)
            types = [type for _, kind in carried.values() for type in kind.types()]
            op = make([part for m, kind in carried.values() for part in kind.flatten(m.get_state())], types)
            op.block, stage.loop_sites[op] = emit.block, self.site
            index = op.index if is_counted else None
            with emit.inside(op.body):
                with open_region(site=self.site, loop=op, index=index) as region, stage.passing_over(memory):
                    values = iter(op.carried)
                    assign_all(carried.values(), values)
                    try:
                        run_guarded(lambda: body(op))  # noqa: B023
                        changes: Changes | None = region.changes
                    except Diverged:
                        changes = None
                emit.location = location
                outdates_older = any(mutable.born <= started for mutable in stage.stale[stale:])
                if self._widen(carried, changes or {}, outlives(op, region)) or outdates_older:
                    continue
                for key, (mutable, kind) in carried.items():
                    op.body.results += kind.flatten(state_after(changes, key, mutable))
            emit.append(op)
            _remember(memory, carried, started)
            assign_all(carried.values(), iter(op.results))
            if is_counted and changes is not None:
                _narrow_after(
                    op, [(mutable, state_after(changes, key, mutable)) for key, (mutable, _) in carried.items()]
                )
            return
        obstacle = refusal(
            "a value changes its structure on every pass through this loop",
            "Carry numbers and arrays, and collect results in a list or an array.",
        )
        unroll_or_refuse([self.site], obstacle)

    def _recall(self, memory: LoopMemory, carried: dict[int, tuple[Mutable, Kind]]) -> None:
        for (home, where, position), kind in memory.learnt.items():
            if position < len(alike := home.made.get(where, ())) and not self.is_dead(mutable := alike[position]):
                kind = kinds.widen(kind, mutable.get_state(), lambda _: True)
                if not changes_structure(mutable, kind):
                    carried[id(mutable)] = (mutable, kind)

    def _widen(self, carried: dict[int, tuple[Mutable, Kind]], changes: Changes, valid: Outlives) -> bool:
        grew = False
        for key, (mutable, state) in changes.items():
            if key not in carried and self.is_dead(mutable):
                continue
            before = carried[key][1] if key in carried else kinds.describe(mutable.get_state(), lambda _: True)
            require_intact([state])
            after = kinds.widen(before, state, valid)
            if changes_structure(mutable, after):
                unroll_or_refuse([self.site], restructuring())
            if after is not before:
                carried[key], grew = (mutable, after), True
        return grew


def _remember(memory: LoopMemory, carried: dict[int, tuple[Mutable, Kind]], started: int) -> None:
    """Keeps the kinds that will still mean something when the outermost loop is staged again."""
    outermost = next((region for region in current().regions if region.loop), None)
    if outermost is None or outermost.loop is None:
        return
    lasts = outlives(outermost.loop, outermost)

    def is_lasting(kind: Kind) -> bool:
        if isinstance(kind, kinds.Fixed):
            again = kinds.describe(kind.value, lasts)
            return isinstance(again, kinds.Fixed) and again.value is kind.value
        if isinstance(kind, kinds.Buffer):
            return all(lasts(size.value) for size in kind.shape if isinstance(size, Scalar))
        return not isinstance(kind, kinds.Compound) or all(lasts(x) or x.born > started for x in kind.originals)

    def pruned(kind: Kind) -> Kind:
        if isinstance(kind, kinds.Compound):
            return replace(kind, children=tuple(map(pruned, kind.children)), originals=[*filter(lasts, kind.originals)])
        return kinds.OneOf(tuple(map(pruned, kind.options))) if isinstance(kind, kinds.OneOf) else kind

    memory.learnt = {m.address: pruned(kind) for m, kind in carried.values() if all(map(is_lasting, kinds.walk(kind)))}


def _narrow_after(loop: Op, last_states: Iterable[tuple[Mutable, Any]]) -> None:
    """A number that leaves the body with one type has that type after the loop, unless the body never ran."""
    emit = builder()
    for cell, last in last_states:
        if isinstance(cell, Cell) and isinstance(number := cell.value, Widened) and type(last) is Scalar:
            has_run, ((final, _),) = emit.compare(operator.lt, *loop.bounds), cases_of(last).items()
            cases: Cases = {}
            for case, flag in number.cases.items():
                at_end = TRUE if case == final else FALSE
                at_start = flag and loop.operands[3 + loop.results.index(flag)]
                cases[case] = at_end if has_run is TRUE else at_start and emit.select(has_run, at_end, at_start)
            cell.value = widened(number.value, NumberType(number.dtype, number.weak), cases)
