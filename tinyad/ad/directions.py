"""Several directions in one sweep, in either mode.

The request is differentiated for one direction. Then whatever depends on the seeds is repeated for each of the others,
so that all of them share the function's own work, the coefficients and the tape.

    %c = math.cos %x                    %c = math.cos %x
    %dy = arith.mulf %dx, %c      =>    %dy = arith.mulf %dx, %c
                                        %dy2 = arith.mulf %dx2, %c
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tinyad.ad.twins import add_twins
from tinyad.analysis.alias import storage_classes
from tinyad.analysis.graphs import reachable
from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Op, Value, clone_op, substitute
from tinyad.ir.definition import CHANGES, Control, lanes
from tinyad.ir.ops import memref

Node = Op | Value


class Directions:
    """Takes a request's seeds away, and leaves it one set of stand-ins to be differentiated with."""

    def __init__(self, request: Op) -> None:
        inputs, count = len(request.body.args), request.attrs.get("directions", 1)
        given = request.operands[inputs:]
        width = len(given) // count
        self.body, self.seeds = request.body, [given[k * width : (k + 1) * width] for k in range(count)]
        self.stand_ins = Block(seed.type for seed in self.seeds[0]).args
        if count > 1:
            request.operands[inputs:] = self.stand_ins

    def repeat(self, derivatives: list[Value]) -> list[Value]:
        """From the derivatives for the stand-ins to those for each direction in turn."""
        if len(self.seeds) == 1:
            return derivatives
        varying = _varying(self.body, self.stand_ins)
        first, *others = (dict(zip(self.stand_ins, seeds, strict=True)) for seeds in self.seeds)
        for twins in reversed(others):
            self._repeat_with(twins, varying)
        substitute(self.body, first)
        return [twins.get(value, value) for twins in (first, *others) for value in derivatives]

    def _repeat_with(self, twins: dict[Value, Value], varying: set[Node]) -> None:
        def emit_twin(builder: Builder, op: Op) -> None:
            builder.append(clone_op(op, twins))

        add_twins(self.body, varying, twins, emit_twin)


def _varying(body: Block, seeds: Sequence[Value]) -> set[Node]:
    """The ops and values that differ between directions. A region op is among them only if its control flow does."""
    found = _reached(body, seeds, same_shapes=True)
    ops = [node for node in found if isinstance(node, Op) and any(result.is_memref for result in node.results)]
    if any(op.regions or any(value in found and not value.is_reference for value in op.operands) for op in ops):
        return _reached(body, seeds, same_shapes=False)
    return found


def _reached(body: Block, seeds: Sequence[Value], same_shapes: bool) -> set[Node]:
    onward: dict[Node, list[Node]] = defaultdict(list)
    for value, leader in storage_classes(body).items():
        onward[value].append(leader)
        onward[leader].append(value)
    for op in body.walk():
        for source, target in () if same_shapes and op.kind is memref.dim else _influences(op):
            onward[source].append(target)
    return reachable(seeds, onward)


def _influences(op: Op) -> Iterator[tuple[Node, Node]]:
    yield from ((source, op) for source in _deciding(op))
    yield from ((op, result) for result in op.results)
    if op.regions:
        yield from ((op, inner) for region in op.regions for inner in region.ops)
        for sources, targets in lanes(op):
            yield from ((source, target) for source in sources for target in targets)
    else:
        yield from ((op, target) for effect, target in op.kind.effects(op) if target and effect & CHANGES)
        yield from ((result, op) for result in op.results if result.is_reference)


def _deciding(op: Op) -> list[Value]:
    """What decides all that the op does, as opposed to one lane."""
    if op.kind.control is Control.WHILE:
        return op.regions[0].results[:1]
    return op.operands[:3] if op.kind.control is Control.COUNTED else op.operands
