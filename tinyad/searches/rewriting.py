"""Puts calls of `tracking` into the loops that search. They change no value, and run none of the user's code again.

track = None
while high - low > tolerance:
    middle = (low + high) / 2
    middle, low, high = adjusted(middle, track), adjusted(low, track), adjusted(high, track)
    if (a := f(middle)) < (b := target, track := sampled(track, middle, a, b))[0]: ...
if track is not None:
    middle, low, high = ended(middle, track), ended(low, track), ended(high, track)
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from tinyad.frontend.source import Definition
from tinyad.searches import tracking
from tinyad.searches.brackets import Search, Test, searches_in
from tinyad.searches.writes import Write, place_of


def with_tracking(definition: Definition) -> Definition:
    """The definition itself if it has no search."""
    if not _searches(definition):
        return definition
    rewriter = _Rewriter(definition := copy.deepcopy(definition))
    return ast.fix_missing_locations(rewriter.visit(definition))  # type: ignore[no-any-return]


def _searches(definition: Definition) -> list[tuple[ast.For | ast.While, Search]]:
    loops = (node for node in ast.walk(definition) if isinstance(node, ast.For | ast.While))
    return [(loop, search) for loop in loops for search in searches_in(loop)]


def _load(place: ast.expr | str) -> ast.expr:
    return ast.parse(place if isinstance(place, str) else ast.unparse(place), mode="eval").body


def _call(function: Any, *args: ast.expr | str) -> ast.expr:
    return ast.Call(ast.Constant(function), [arg if isinstance(arg, ast.Constant) else _load(arg) for arg in args], [])


def _at(node: Any, place: ast.AST) -> Any:
    for part in ast.walk(node):
        ast.copy_location(part, place)
    return node


def _assign(place: ast.expr | str, value: ast.expr) -> ast.stmt:
    target: Any = _load(place)
    target.ctx = ast.Store()
    return ast.Assign([target], value)


def _updates(function: Any, points: Sequence[Write], tracks: Sequence[str]) -> list[ast.stmt]:
    unique = {place_of(write.target): write for write in points}.values()
    return [_assign(x.target, _call(function, x.target, ast.Constant(x.is_in_place), *tracks)) for x in unique]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: Definition) -> None:
        self._before: dict[ast.AST, list[ast.stmt]] = {}
        self._after: dict[ast.AST, list[ast.stmt]] = {}
        self._named: dict[ast.AST, list[tuple[str, ast.expr | None]]] = {}  # an operand's name, and what follows it
        self._count = 0
        for loop, search in _searches(definition):
            self._plan(loop, search)

    def _plan(self, loop: ast.For | ast.While, search: Search) -> None:
        tracks = {self._track(test): test for test in search.tests}
        variables = [end.target for end in search.ends if isinstance(end.target, ast.Name)][:1]
        self._before.setdefault(loop, []).extend(
            _assign(track, _call(tracking.started, *variables)) for track in tracks
        )
        for probe in search.probes:
            updates = _updates(tracking.adjusted, [probe, *search.ends], list(tracks))
            self._after.setdefault(probe.host or probe.statement, []).extend(updates)

        # What a test has read is bound, and a probe may not be before that.
        tested = {place_of(probe) for test in search.tests for probe in test.probes}
        points = [*(write for write in search.probes if place_of(write.target) in tested), *search.ends]
        leaving = [arm[0] for arm in _arms(loop.body) if isinstance(arm[-1], ast.Break | ast.Return)]
        for table, statement in [(self._after, loop), *((self._before, first) for first in leaving + loop.orelse[:1])]:
            ending = ast.If(
                _load(" or ".join(f"{track}.has_run" for track in tracks)),
                _updates(tracking.ended, points, list(tracks)),
                [],
            )
            table.setdefault(statement, []).append(ending)

    def _track(self, test: Test) -> str:
        self._count += 1
        track, names = f"_track_{self._count}_", [f"_{side}_{self._count}_" for side in ("left", "right")]
        if len(test.probes) == 1:
            sampling = _call(tracking.sampled, track, *test.probes, *names[: len(test.operands)])
        else:
            sampling = _call(tracking.compared, track, *test.probes, *names, ast.Constant(test.is_kept))
        for operand, name in zip(test.operands, names, strict=False):
            then = ast.NamedExpr(ast.Name(track, ast.Store()), sampling) if operand is test.operands[-1] else None
            self._named.setdefault(operand, []).append((name, then and _at(then, operand)))
        return track

    def visit(self, node: ast.AST) -> Any:
        new: Any = self.generic_visit(node)
        for name, then in self._named.get(node, ()):
            new = ast.copy_location(ast.NamedExpr(ast.Name(name, ast.Store()), new), node)
            if then:
                new = ast.copy_location(
                    ast.Subscript(ast.Tuple([new, then], ast.Load()), ast.Constant(0), ast.Load()), node
                )
        if node not in self._before and node not in self._after:
            return new
        before, after = ([_at(added, node) for added in table.get(node, ())] for table in (self._before, self._after))
        return [*before, new, *after]


def _arms(statements: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
    """Of the branches among them, and of the branches within those."""
    arms = [arm for node in statements if isinstance(node, ast.If) for arm in (node.body, node.orelse) if arm]
    return [*arms, *(inner for arm in arms for inner in _arms(arm))]
