"""Finds the test of a cache of the last result, as in `if x != self.last: self.last, self.value = x, f(x)`.

What such a cache holds from an earlier call is a constant to the compiler, though it depends on `x`.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable

from tinyad.analysis.graphs import reachable
from tinyad.ir.core import Block, Constant, Op, Value, free_values
from tinyad.ir.definition import CHANGES, phis
from tinyad.ir.ops import affine, arith, math, memref, scf
from tinyad.ir.types import holds_floats

_LOOPS = (scf.for_, scf.while_, affine.for_)
_MOVES = (memref.load, affine.load, arith.extf, arith.truncf)
_STORES = (memref.store, affine.store, memref.copy)
_EQUALITIES = ("oeq", "une", "one", "ueq", "eq", "ne")


def cache_test(body: Block, replaced: Iterable[Value]) -> Op | None:
    """Of a derivative's region. `replaced` has the inputs whose place, in an object of the caller's, it assigns to.

    A key is one of those inputs, or an outer array that then gets a copy of a differentiated input.
    """
    ops = list(body.walk())
    arguments, outer = _reach(ops, set(body.args), _is_move), set(map(memref.viewed, free_values(body)))
    filled = {_target(op) for op in ops if op.kind in _STORES and op.operands[0] in arguments} & outer
    if not (replaced := set(replaced)) and not filled:
        return None
    end = next((k for k, op in enumerate(ops) if op.kind in _STORES and _target(op) in filled), 0)
    keys, array_keys = _reach(ops, replaced, _is_move), _reach(ops[:end], filled, _is_move)
    return _test_of_a_match(ops, arguments, keys, array_keys) or _test_of_an_idle_key(body, ops, replaced | filled)


def _test_of_a_match(ops: list[Op], arguments: set[Value], keys: set[Value], array_keys: set[Value]) -> Op | None:
    """One of a key for equality with another value, or for its distance from that.

    The other value must be a differentiated input, unless the key is replaced and the test is outside all loops.
    """
    in_loops = {inner for op in ops if op.kind in _LOOPS for block in op.regions for inner in block.walk()}

    def is_of_a_key(op: Op) -> bool:
        for key, other in (op.operands, op.operands[::-1]):
            is_computed = op not in in_loops and not isinstance(other, Constant)
            if (key in keys and is_computed) or (other in arguments and (key in keys or key in array_keys)):
                return True
        return False

    gaps = _reach(
        ops, {op.results[0] for op in ops if op.kind in (arith.subf, arith.divf) and is_of_a_key(op)}, _keeps_a_zero
    )
    distances = _reach(ops, {op.results[0] for op in ops if _is_size_of(op, gaps)}, _keeps_a_zero)
    for test in (op for op in ops if op.kind is arith.cmpf):
        is_equality = test.attrs["predicate"] in _EQUALITIES
        if (is_equality and is_of_a_key(test)) or not (gaps if is_equality else distances).isdisjoint(test.operands):
            return test
    return None


def _test_of_an_idle_key(body: Block, ops: list[Op], keys: set[Value]) -> Op | None:
    """One of any form, if the key is kept for nothing else. A lone `<` is a running maximum's.

    The result must use something else that is kept, or nothing can be stale.
    """
    if not (comparisons := [op for op in ops if op.kind in (arith.cmpf, arith.cmpi)]):
        return None
    onward, backward = defaultdict(list), defaultdict(list)
    for source, target in (map(memref.viewed, flow) for op in ops for flow in _flows(op)):
        onward[source].append(target)
        backward[target].append(source)
    varying = reachable(body.args, onward)
    used = reachable(map(memref.viewed, body.results), backward)
    tests = [op for op in comparisons if not varying.isdisjoint(op.operands)]
    for key in keys - used if tests and keys & used else ():
        made = reachable([key], onward)
        own = [test for test in tests if not made.isdisjoint(test.operands)]
        sizes = reachable([op.results[0] for op in ops if own and _is_size_of(op, made)], onward)
        for test in own:
            if len(own) > 1 or test.attrs["predicate"] in _EQUALITIES or not sizes.isdisjoint(test.operands):
                return test
    return None


def _flows(op: Op) -> list[tuple[Value, Value]]:
    """From each value to those that are computed from it. Truth values, subscripts and extents carry nothing."""
    if op.regions:
        return [(source, target) for sources, targets in phis(op) for source in sources for target in targets]
    if op.kind in (arith.cmpf, arith.cmpi):
        return []
    if not any(x.is_memref for x in op.operands):
        return list(itertools.product(op.operands, op.results))
    written = [target for effect, target in op.kind.effects(op) if target is not None and effect & CHANGES]
    pairs = itertools.product(op.operands, [*op.results, *written])
    return [pair for pair in pairs if all(holds_floats(x.type) for x in pair)]


def _target(store: Op) -> Value:
    return memref.viewed(store.operands[1])


def _is_size_of(op: Op, gaps: set[Value]) -> bool:
    if op.kind is arith.mulf:
        return gaps.issuperset(op.operands)
    return op.kind in (math.absf, math.hypot, math.powf) and op.operands[0] in gaps


def _is_move(op: Op, found: set[Value]) -> bool:
    return op.kind.is_view or op.kind in _MOVES


def _keeps_a_zero(op: Op, found: set[Value]) -> bool:
    """A distance is summed only with others, or with what a loop carries."""
    is_sum = op.kind in (arith.addf, arith.subf)
    return not is_sum or all(x in found or x.owner is op.block or isinstance(x, Constant) for x in op.operands)


def _reach(ops: list[Op], found: set[Value], passes: Callable[[Op, set[Value]], bool]) -> set[Value]:
    """The floats and buffers that the values flow into. What leaves a sequential loop counts as new."""
    found, count = set(found), 0
    while count < (count := len(found)):
        for op in ops:
            if op.regions:
                for sources, targets in phis(op):
                    is_passed = not found.isdisjoint(sources)
                    found.update(x for x in targets if is_passed and (op.kind not in _LOOPS or x.op is None))
            elif op.kind in _STORES:
                found.update([_target(op)] if op.operands[0] in found else [])
            elif any(x in found or memref.viewed(x) in found for x in op.operands) and passes(op, found):
                found.update(x for x in op.results if x.is_memref or x.scalar.dtype.kind == "f")
    return found
