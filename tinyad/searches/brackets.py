"""Finds the bracket that a loop narrows, and the comparisons that steer it.

    while high - low > tolerance:       `low` and `high` are its *ends*, which only ever get copies of
        middle = (low + high) / 2       the *probe*, which is a mean of them
        if f(middle) < target: ...      and this is a *test* of the probe

A search may instead move by a *step*, which shrinks whatever its tests say. It may have two probes, and test them
against each other to find a minimum. Nothing else that the loop computes flows into a bracket, which is why the chain
rule finds no derivative for it.
"""

from __future__ import annotations

import ast
import collections
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tinyad.frontend.syntax.liveness import always_leaves, own_nodes
from tinyad.searches.writes import Write, callee_name, place_of, places_in, writes_in

_SIGNS = {"sign", "signbit", "copysign"}
_SIZES = {"abs", "fabs", "absolute"}
_IN_MEANS = {"sqrt", "exp", "log", "log10", "float", "float32", "float64"}


class Test(NamedTuple):
    """It goes by the sign of one operand, or of the difference of two. With two probes, each has its own operand."""

    operands: tuple[ast.expr, ...]
    probes: tuple[ast.expr, ...]
    is_kept: bool = False  # whether one of the two is left from the last test


class Search(NamedTuple):
    probes: list[Write]
    ends: list[Write]  # one for each
    tests: list[Test]


class _NoBracket(Exception):
    pass


def searches_in(loop: ast.For | ast.While) -> list[Search]:
    body, found = _Body(loop), {}
    for place in body.probes:
        try:
            bracket = _Bracket(body, place)
        except _NoBracket:
            continue
        if (tests := bracket.tests()) and bracket.is_narrowed_by(tests):
            ends = [body.writes[end][0] for end in bracket.points if end not in body.probes]
            found[frozenset(bracket.points)] = Search(bracket.probes, ends, tests)
    return list(found.values())


class _Body:
    """What each place that a loop assigns could be to a bracket."""

    def __init__(self, loop: ast.For | ast.While) -> None:
        self.loop, self.all_writes = loop, list(writes_in([loop]))
        self.writes: dict[str, list[Write]] = collections.defaultdict(list)
        for write in self.all_writes:
            if (place := place_of(write.target)) and not write.is_partial:
                self.writes[place].append(write)
        self.copied = {place_of(write.value) or "" for write in self.all_writes if self.is_choice(write)}
        self.steps = {place for place in self.writes if self._is_step(place)}
        self.copies = {place for place, writes in self.writes.items() if all(map(self.is_copy, writes))}
        moved = {place for place, writes in self.writes.items() if any(place in _read_by(write) for write in writes)}
        self.probes = sorted(((moved | self.copied) & self.writes.keys()) - self.steps - self.copies)

    def varying(self, node: ast.AST) -> set[str]:
        return places_in(node) & self.writes.keys()

    def is_copy(self, write: Write) -> bool:
        return place_of(write.value) in self.writes

    def is_choice(self, write: Write) -> bool:
        return bool(write.conditions) and write.loop is self.loop and self.is_copy(write)

    def _is_step(self, place: str) -> bool:
        first, *others = self.writes[place]
        value = first.value
        if not isinstance(value, ast.BinOp) or not isinstance(value.op, ast.Mult | ast.Div):
            return False
        if any(isinstance(node, ast.USub) for node in ast.walk(value)):  # the term of an alternating series
            return False
        is_in_both_arms = len(others) == 1 and others[0].conditions == first.conditions
        is_always = is_in_both_arms if others else not first.conditions
        return is_always and self.varying(value) == {place} and all(_same(value, other.value) for other in others)

    def derived_from(self, sources: set[str], bracket: set[str], through_masks: bool = True) -> set[str]:
        """The places, and all that the loop computes from them outside the bracket."""
        own = {write.statement for place in bracket for write in self.writes[place]}
        flows = [
            (_read_by(write).union(*map(places_in, write.conditions if write.loop is not self.loop else ())), place)
            for write in self.all_writes
            if (place := place_of(write.target)) and not self.is_choice(write) and write.statement not in own
            if through_masks or not _is_mask(write.value)
        ]
        found = set(sources)
        while new := {place for read, place in flows if read & found} - found:
            found |= new
        return found


def _read_by(write: Write) -> set[str]:
    return places_in(write.value or write.statement)


def _is_mask(node: ast.AST | None) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _is_mask(node.left) or _is_mask(node.right)
    return isinstance(node, ast.Compare)


def _same(first: ast.AST, second: ast.AST | None) -> bool:
    return second is not None and ast.unparse(first) == ast.unparse(second)


def _start(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


class _Bracket:
    """All that flows into a probe. Raises `_NoBracket` if that is more than ends, probes and steps."""

    def __init__(self, body: _Body, probe: str) -> None:
        self.body, self.points = body, [probe]
        self.probes: list[Write] = []
        self.conditions: list[ast.expr] = []
        self.steps: set[str] = set()
        for point in self.points:
            for write in body.writes[point]:
                terms = self._terms(write.value, ())
                self.points += sorted(terms - body.steps - set(self.points))
                self.conditions += write.conditions
                self.steps |= terms & body.steps
                if not body.is_copy(write):
                    self.probes.append(write)
                if write.loop is not body.loop or not terms or (len(terms) > 1) == body.is_copy(write):
                    raise _NoBracket
        self._targets = {place_of(write.target) or "": write.target for write in self.probes}
        own = {*self.points, *body.steps}
        self._computed = {place: body.derived_from({place}, own) for place in self._targets}
        self._from_ends = body.derived_from(own - self._targets.keys(), own, through_masks=False)

    def _terms(self, node: ast.expr | None, path: tuple[str, ...], is_linear: bool = True) -> set[str]:
        """The points and steps of which it is a weighted sum, perhaps on a scale of logarithms."""
        body, place = self.body, place_of(node)
        if place in body.writes:
            if place in body.steps or place in body.copies or place in body.probes:
                return {place}
            if place not in path:  # a part of the formula, or a sign
                self.conditions += [condition for write in body.writes[place] for condition in write.conditions]
                return set().union(*(self._terms(write.value, (*path, place)) for write in body.writes[place]))
        elif node is not None and not body.varying(node):
            return set()
        match node:
            case ast.Call(args=[*sizes, _]) if callee_name(node) in _SIGNS:
                self.conditions.append(node)
                return self._terms(sizes[0], path) if sizes else set()
            case ast.Call(args=[ast.List(parts) | ast.Tuple(parts)]) if callee_name(node) in ("mean", "average"):
                return set().union(*(self._terms(part, path, is_linear) for part in parts))
            case ast.Call(args=[operand]) if callee_name(node) in _IN_MEANS:
                return self._terms(operand, path, False)
            case ast.UnaryOp(_, operand):
                return self._terms(operand, path, is_linear)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() as operator, right):
                is_linear = is_linear and not isinstance(operator, ast.Pow)
                first, second = self._terms(left, path, is_linear), self._terms(right, path, is_linear)
                is_sum = isinstance(operator, ast.Add | ast.Sub)
                if bool(first) == bool(second) if is_sum else not (first and second and is_linear):
                    return first | second
        raise _NoBracket

    def tests(self) -> list[Test]:
        """Those that steer it, and with them those that stop it at a zero, which may come before any other."""
        loop = self.body.loop
        found = [test for condition in self.conditions for test in self._steering(condition, ())]
        exits = [node.test for node in own_nodes(loop.body) if isinstance(node, ast.If) and always_leaves(node.body)]
        for node in own_nodes([*exits, *([loop.test] if isinstance(loop, ast.While) else [])] if found else []):
            match node:
                case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                    found += self._comparing(left, right)
                case ast.Call(args=[operand]) if callee_name(node) in _SIZES:
                    found += self._by_sign(operand)
        return list({test.operands: test for test in found}.values())

    def is_narrowed_by(self, tests: list[Test]) -> bool:
        """Time steps with a switch, as of a spring that is stiffer on one side, are weighted sums under tests too."""
        if {place_of(probe) for test in tests for probe in test.probes} != self._targets.keys():
            return False
        copies = [write for point in self.points for write in self.body.writes[point] if self.body.is_copy(write)]
        ends = {place_of(write.target) for write in copies if place_of(write.value) in self._targets}
        ends -= self._targets.keys()
        if not all(map(self.body.is_choice, copies)):
            return False
        if self.steps:
            is_stepping = all(self._takes_a_step(write.value) for write in self.probes)
            return is_stepping and len(self._targets) == 1 and len(copies) == len(ends) == len(self.points) - 1 <= 1
        return len(ends) == 2 and not any(place_of(write.target) in _read_by(write) for write in self.probes)

    def _takes_a_step(self, node: ast.expr | None) -> bool:
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Add | ast.Sub):
            return False
        pairs = (node.left, node.right), (node.right, node.left)
        return any(place_of(start) in self.points and self._terms(step, ()) <= self.steps for start, step in pairs)

    def _steering(self, node: ast.expr | None, path: tuple[str, ...]) -> Iterator[Test]:
        parts: list[ast.expr] = []
        match node:
            case ast.Compare(left, _, others):
                parts = [left, *others]
                for pair in itertools.pairwise(parts):
                    yield from self._comparing(*pair)
            case ast.Call(args=[*_, operand]) if callee_name(node) in _SIGNS:
                yield from self._by_sign(operand)
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Mult(), right):
                parts = [left, right]
            case ast.BoolOp(_, parts):
                pass
            case ast.UnaryOp(_, operand):
                parts = [operand]
            case _ if (place := place_of(node)) in self.body.writes and place not in path:
                parts, path = [write.value for write in self.body.writes[place] if write.value], (*path, place)
        for part in parts:
            yield from self._steering(part, path)

    def _comparing(self, left: ast.expr, right: ast.expr) -> Iterator[Test]:
        first, second = self._probes_in(left), self._probes_in(right)
        if len(first) == len(second) == 1 and first != second:
            is_kept = any(map(self.body.is_copy, self.body.writes[place_of(first[0]) or ""]))
            yield Test((left, right), (*first, *second), is_kept)
        elif zeros := [side for side in (left, right) if isinstance(side, ast.Constant) and side.value == 0]:
            yield from self._by_sign(left if zeros[0] is right else right)
        elif probe := self._sole_probe(left, right):
            yield Test((left, right), (probe,))

    def _by_sign(self, node: ast.expr) -> Iterator[Test]:
        """A product such as `f(low) * f(middle)` has the sign of its new factor, or the opposite."""
        writes = self.body.writes.get(place_of(node) or "", ())
        product = writes[0].value if len(writes) == 1 else node
        if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult) and not self._sole_probe(product):
            parts: list[ast.expr] = [product.left, product.right]
        else:
            parts = [node]
        yield from (Test((part,), (probe,)) for part in parts if (probe := self._sole_probe(part)))

    def _probes_in(self, *nodes: ast.expr) -> list[ast.expr]:
        read = set().union(*map(places_in, nodes))
        return [self._targets[place] for place, computed in self._computed.items() if read & computed]

    def _sole_probe(self, *nodes: ast.expr) -> ast.expr | None:
        """The one from which they are computed, if they read nothing that belongs to an earlier one."""
        probes, read = self._probes_in(*nodes), set().union(*map(places_in, nodes))
        if len(probes) != 1 or read & self._from_ends:
            return None
        made = max(_start(write.statement) for write in self.probes if _same(write.target, probes[0]))

        def after_probe(node: ast.expr | ast.stmt) -> tuple[bool, tuple[int, int]]:
            return _start(node) < made, _start(node)

        for writes in filter(None, map(self.body.writes.get, read - self._targets.keys())):
            is_new = any(after_probe(write.statement) < after_probe(nodes[0]) for write in writes)
            if any(map(self.body.is_choice, writes)) or (not is_new and any(self._probes_in(w.target) for w in writes)):
                return None
        return probes[0]
