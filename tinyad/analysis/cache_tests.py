"""Finds the test of a cache of the last result, as in `if x != self.last: self.last, self.value = x, f(x)`.

What such a cache holds from an earlier call is a constant to the compiler, though it depends on `x`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tinyad.analysis.effects import Summary
from tinyad.ir.core import Block, Constant, Op, Value, free_values
from tinyad.ir.definition import phis
from tinyad.ir.ops import affine, arith, memref, scf

_LOOPS = (scf.for_, scf.while_, affine.for_)
_MOVES = (memref.load, affine.load, arith.extf, arith.truncf)
_STORES = (memref.store, affine.store, memref.copy)
_EQUALITIES = ("oeq", "une", "one", "ueq")


def cache_test(body: Block, replaced: Iterable[Value]) -> Op | None:
    """Of a derivative's region. `replaced` has the inputs whose place, in an object of the caller's, it assigns to.

    It tests one of those, or an outer array that is written, for equality or for its distance from another value. That
    must be a differentiated input, unless the test is of a replaced one and outside all sequential loops.
    """
    outer = set(map(memref.viewed, free_values(body)))
    written = {memref.viewed(write.target) for write in Summary(body.ops).writes} & outer
    if not (replaced := set(replaced)) and not written:
        return None
    ops = list(body.walk())
    keys, stored_keys, arguments = (_reach(ops, set(seeds), _is_move) for seeds in (replaced, written, body.args))
    in_loops = {inner for op in ops if op.kind in _LOOPS for block in op.regions for inner in block.walk()}

    def is_of_a_key(op: Op) -> bool:
        for key, other in (op.operands, op.operands[::-1]):
            is_computed = op not in in_loops and not isinstance(other, Constant)
            if (key in keys and is_computed) or (other in arguments and (key in keys or key in stored_keys)):
                return True
        return False

    tests = [op for op in ops if op.kind is arith.cmpf]
    gaps = _reach(ops, {op.results[0] for op in ops if op.kind is arith.subf and is_of_a_key(op)}, _keeps_a_zero)
    for test in tests:
        if (test.attrs["predicate"] in _EQUALITIES and is_of_a_key(test)) or not gaps.isdisjoint(test.operands):
            return test
    return None


def _is_move(op: Op, found: set[Value]) -> bool:
    return op.kind.is_view or op.kind in _MOVES


def _keeps_a_zero(op: Op, found: set[Value]) -> bool:
    """A distance is summed only with others, or with what a loop carries."""
    is_sum = op.kind in (arith.addf, arith.subf)
    return not is_sum or all(x in found or x.owner is op.block or isinstance(x, Constant) for x in op.operands)


def _reach(ops: list[Op], found: set[Value], passes: Callable[[Op, set[Value]], bool]) -> set[Value]:
    """The floats and buffers that the values flow into. What leaves a sequential loop counts as new."""
    count = 0
    while count < (count := len(found)):
        for op in ops:
            if op.regions:
                for sources, targets in phis(op):
                    is_passed = not found.isdisjoint(sources)
                    found.update(x for x in targets if is_passed and (op.kind not in _LOOPS or x.op is None))
            elif op.kind in _STORES:
                found.update([memref.viewed(op.operands[1])] if op.operands[0] in found else [])
            elif any(x in found or memref.viewed(x) in found for x in op.operands) and passes(op, found):
                found.update(x for x in op.results if x.is_memref or x.scalar.dtype.kind == "f")
    return found
