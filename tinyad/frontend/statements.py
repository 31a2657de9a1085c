"""Runs a function's statements at compile time, staging what depends on run-time values.

`break`, `continue`, `return` and caught errors set flags, which are variables like any other. What follows a statement
that may have set them is staged under a branch, so every region keeps a single block.
"""

from __future__ import annotations

import ast
import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tinyad.frontend import iteration, objects
from tinyad.frontend.calls import call, truth
from tinyad.frontend.containers import List
from tinyad.frontend.control import IsDead, Loop, branch, run_guarded
from tinyad.frontend.exceptions import Handler, attempt, raise_error
from tinyad.frontend.expressions import BINARY, Expressions
from tinyad.frontend.functions import Frame
from tinyad.frontend.heap import IRRELEVANT, UNBOUND, Cell, Mutable
from tinyad.frontend.iteration import Generated, Indexed
from tinyad.frontend.lists import RunTimeList
from tinyad.frontend.liveness import Names, Scope, always_leaves, bound_names, breaks, own_nodes
from tinyad.frontend.stage import Diverged, current, refuse
from tinyad.frontend.values import Array

Block = Sequence[ast.stmt]
_COMPOUND = (ast.If, ast.For, ast.While, ast.Try, ast.With, ast.Match)


class Statements(Expressions):
    def __init__(self, frame: Frame, scope: Scope, consume: Callable[[Any], object] | None = None) -> None:
        super().__init__(frame, consume)
        self.scope = scope
        self.result = Cell(IRRELEVANT)
        self.skipping = Cell(False)  # the rest of this iteration, or of the function
        self.ending = Cell(False)  # the innermost loop
        self.leaving = Cell(False)  # every loop, for a return or an error
        self.raised = Cell(0)  # the number of the handler that is to run
        self.handlers: list[Handler] = []
        self.handling: type[BaseException] | None = None

    def run_body(self, body: Block) -> Any:
        self.run(body)
        branch(self.skipping.value, lambda: None, lambda: self.result.assign(None), self._dead_unless(frozenset()))
        return self.result.value

    def run(self, statements: Block) -> None:
        for position, statement in enumerate(statements):
            self.at(statement)
            if isinstance(statement, ast.If) and always_leaves(statement.body) != always_leaves(statement.orelse):
                self._If(statement, statements[position + 1 :])
                return
            visit = getattr(self, f"_{type(statement).__name__}", None)
            if visit is None:
                refuse(f"{type(statement).__name__} statements are not supported")
            if isinstance(statement, _COMPOUND):
                run_guarded(lambda: visit(statement))  # noqa: B023
            else:
                self._fallible(lambda: visit(statement))  # noqa: B023
            if self.skipping.value is not False:
                if rest := statements[position + 1 :]:
                    self._unless_skipping(lambda: self.run(rest), self.scope.after[rest[-1]])
                return

    def _unless_skipping(self, action: Callable[[], object], live: Names | None) -> None:
        def go_on() -> None:
            self._set_flags(False, False, False)
            action()

        branch(self.skipping.value, lambda: self.skipping.assign(True), go_on, self._dead_unless(live))

    def _set_flags(self, skipping: Any, ending: Any, leaving: Any) -> None:
        for cell, value in ((self.skipping, skipping), (self.ending, ending), (self.leaving, leaving)):
            if cell.value is not value:
                cell.assign(value)

    def _dead_unless(self, live: Names | None) -> IsDead:
        def is_dead(mutable: Mutable) -> bool:
            if live is None or not isinstance(mutable, Cell) or self.frame.cells.get(mutable.name) is not mutable:
                return False
            return mutable.name not in live and mutable.name not in self.scope.always_live

        return is_dead

    def _fallible(self, action: Callable[[], Any], then: Callable[[Any], object] = lambda value: None) -> None:
        """`then(action())`, except that an error which a surrounding `try` catches sets the flags instead."""
        if not self.handlers:
            then(run_guarded(action))
            return

        def caught(handler: Any) -> None:
            self.raised.assign(handler)
            self._set_flags(True, True, True)

        attempt(action, self.handlers, then, caught)

    # Simple statements

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.evaluate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        function = getattr(operator, f"__i{BINARY[type(node.op)]}__")
        match node.target:
            case ast.Subscript(container, key):
                owner, index = self.evaluate(container), self.evaluate(key)
                old = self.apply(node.target, operator.getitem, owner, index)
                call(operator.setitem, owner, index, self.apply(node, function, old, self.evaluate(node.value)))
            case ast.Attribute(container, name):
                owner = self.evaluate(container)
                old = objects.get_attribute(owner, name)
                if (new := self.apply(node, function, old, self.evaluate(node.value))) is not old:
                    objects.set_attribute(owner, name, new)
            case ast.Name():
                old = self.evaluate(node.target)
                if (new := self.apply(node, function, old, self.evaluate(node.value))) is not old:
                    self.bind(node.target, new)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.apply(target, operator.delitem, self.evaluate(target.value), self.evaluate(target.slice))
            else:
                self.bind(target, UNBOUND)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        function: Any = self.closure(node)
        for decorator in reversed(node.decorator_list):
            function = self.apply(decorator, self.evaluate(decorator), function)
        self.set_variable(node.name, function)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self.set_variable(alias.asname or top, module if alias.asname else importlib.import_module(top))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names]
        module = __import__(node.module or "", self.frame.environment.globals, None, names, node.level)
        for alias in node.names:
            self.set_variable(alias.asname or alias.name, objects.get_attribute(module, alias.name))

    # Exits

    def _Return(self, node: ast.Return) -> None:
        self.result.assign(node.value and self.evaluate(node.value))
        self._set_flags(True, True, True)

    def _Break(self, node: ast.Break) -> None:
        self._set_flags(True, True, False)

    def _Continue(self, node: ast.Continue) -> None:
        self._set_flags(True, False, False)

    def _Raise(self, node: ast.Raise) -> None:
        error = self.evaluate(node.exc) if node.exc else self.handling or RuntimeError
        self.at(node)
        raise_error(error)

    def _Assert(self, node: ast.Assert) -> None:
        def complain() -> None:
            error = call(AssertionError, *([self.evaluate(node.msg)] if node.msg else []))
            self.at(node)
            raise_error(error)

        if __debug__:
            branch(self.condition(node.test), lambda: None, complain)

    # Compound statements

    def _If(self, node: ast.If, rest: Block = ()) -> None:
        """`rest` follows the statement, and joins the one arm that can reach it."""
        then, otherwise = ([*arm] if always_leaves(arm) else [*arm, *rest] for arm in (node.body, node.orelse))
        is_dead = self._dead_unless(self.scope.after[rest[-1] if rest else node])

        def choose(condition: Any) -> None:
            branch(condition, lambda: self.run(then), lambda: self.run(otherwise), is_dead)

        self._fallible(lambda: self.condition(node.test), choose)

    def _Match(self, node: ast.Match) -> None:
        def matches(pattern: ast.pattern, subject: Any) -> Any:
            match pattern:
                case ast.MatchValue(value):
                    return truth(call(operator.eq, subject, self.evaluate(value)))
                case ast.MatchSingleton(value):
                    return call(operator.is_, subject, value)
                case ast.MatchOr([first, *others]):
                    return branch(matches(first, subject), lambda: True, lambda: matches(ast.MatchOr(others), subject))
                case ast.MatchOr([]):
                    return False
                case ast.MatchAs(None, name):
                    if name:
                        self.set_variable(name, subject)
                    return True
            refuse("only literals, names and alternatives are supported as patterns", "Use if and elif.")

        def first_of(cases: Sequence[ast.match_case], subject: Any) -> None:
            if cases:
                pattern, guard, body = cases[0].pattern, cases[0].guard, cases[0].body
                taken = branch(matches(pattern, subject), lambda: not guard or self.condition(guard), lambda: False)
                branch(taken, lambda: self.run(body), lambda: first_of(cases[1:], subject))

        self._fallible(lambda: self.evaluate(node.subject), lambda subject: first_of(node.cases, subject))

    def _With(self, node: ast.With) -> None:
        for item in node.items:
            if not isinstance(self.evaluate(item.context_expr), objects.InertContext) or item.optional_vars:
                refuse("this context manager is not supported", "Move the `with` outside the compiled function.")
        self.run(node.body)

    def _Try(self, node: ast.Try) -> None:
        if node.finalbody:
            refuse("`finally` is not supported", "Move the clean-up outside the compiled function.")
        stage, outer = current(), self.handlers
        own = [
            Handler.of(len(outer) + k + 1, clause.type and self.evaluate(clause.type))
            for k, clause in enumerate(node.handlers)
        ]
        catching = stage.catching
        self.handlers, stage.catching = [*own, *outer], (*catching, *(e for h in own for e in h.errors))
        try:
            self.run(node.body)
        finally:
            self.handlers, stage.catching = outer, catching

        def dispatch(position: int) -> None:
            if position == len(own):
                self._unless_skipping(lambda: self.run(node.orelse), None)
                return
            taken = self.raised.value == own[position].number
            branch(taken, lambda: self._handle(node.handlers[position], own[position]), lambda: dispatch(position + 1))

        dispatch(0)

    def _handle(self, clause: ast.ExceptHandler, handler: Handler) -> None:
        self.raised.assign(0)
        self._set_flags(False, False, False)
        if clause.name:
            self.set_variable(clause.name, call(handler.errors[0]))
        outer, self.handling = self.handling, handler.errors[0]
        try:
            self.run(clause.body)
        finally:
            self.handling = outer

    # Loops

    def _loop(self, node: ast.For | ast.While, parallel: bool = False) -> Loop:
        augmented = {n.target for n in own_nodes(node.body) if isinstance(n, ast.AugAssign)}
        rebound = {
            n.id
            for n in own_nodes(node.body)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n not in augmented
        }
        cells = [cell for name in bound_names(node.body) if (cell := self.frame.cells.get(name))]
        assigned = [cell for cell in cells if cell.name in rebound or not isinstance(cell.value, Array)]
        return Loop(assigned, self._dead_unless(self.scope.at_head[node]), self.frame.locate(node), parallel)

    def _iteration(self, body: Block) -> Any:
        """Runs the body once. Returns whether the loop ends."""
        self.run(body)
        self._set_flags(False, self.ending.value, self.leaving.value)
        return self.ending.value

    def _after_loop(self, node: ast.For | ast.While) -> None:
        def completed() -> None:
            self._set_flags(False, False, False)
            self.run(node.orelse)

        leaving = self.leaving.value
        is_dead = self._dead_unless(self.scope.after[node])
        branch(
            self.ending.value if node.orelse else True,
            lambda: self._set_flags(leaving, leaving, leaving),
            completed,
            is_dead,
        )

    def _While(self, node: ast.While) -> None:
        def test() -> Any:
            holds = Cell(False)
            self._fallible(lambda: self.condition(node.test), holds.assign)
            self._set_flags(False, self.ending.value, self.leaving.value)
            return holds.value

        def step() -> Any:
            self._set_flags(False, False, False)
            return branch(self._iteration(node.body), lambda: False, test)

        first = test()
        self.at(node)
        self._loop(node).repeat(first, step)
        if isinstance(node.test, ast.Constant) and node.test.value and not breaks(node.body):
            if self.leaving.value is False:
                raise Diverged
            self._set_flags(True, True, True)
        else:
            self._after_loop(node)

    def _For(self, node: ast.For) -> None:
        self._fallible(lambda: self.evaluate(node.iter), lambda value: self._iterate(node, value))

    def _iterate(self, node: ast.For, value: Any) -> None:
        def step(item: Any) -> Any:
            self._set_flags(False, False, False)
            self.bind(node.target, item)
            return self._iteration(node.body)

        def step_unless_ended(item: Any) -> None:
            branch(self.ending.value, lambda: True, lambda: step(item), loop.is_dead)

        self.at(node)
        items = iteration.iterable(value)
        length = value.length if isinstance(value, RunTimeList) else None
        loop = self._loop(node, isinstance(items, Indexed) and items.parallel)
        may_end = (
            bool(self.handlers) or breaks(node.body) or any(isinstance(n, ast.Return) for n in own_nodes(node.body))
        )
        if isinstance(items, Generated):
            if may_end:
                refuse("a loop over a generator cannot end early", "Loop over a list or a range.")
            items.each(step)
        elif isinstance(items, Indexed) and loop.site not in current().decisions.unrolled_loops:
            (loop.counted_until if may_end else loop.counted)(items.lower, items.upper, lambda k: step(items.item(k)))
        else:
            for item in iteration.static_items(items):
                step_unless_ended(item)
                if self.ending.value is True:
                    break
        if isinstance(value, RunTimeList | List) and _was_resized(value, items, length):
            self.at(node)
            refuse("this loop changes the list that it runs over", "Loop over a copy, or use a while loop.")
        self._after_loop(node)


def _was_resized(value: RunTimeList | List, items: Any, length: Any) -> bool:
    return value.length is not length if isinstance(value, RunTimeList) else len(value) != len(items)
