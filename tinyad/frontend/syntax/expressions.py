"""Evaluates expressions, to static or staged values."""

from __future__ import annotations

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from tinyad.frontend.calls import call, truth
from tinyad.frontend.control import branch, iteration, usable, without
from tinyad.frontend.control.iteration import Consumer, Cursor, Generated, Indexed, Until
from tinyad.frontend.control.lists import make_list
from tinyad.frontend.control.specialise import static
from tinyad.frontend.objects import attributes
from tinyad.frontend.objects.widening import call_exactly
from tinyad.frontend.source import Definition
from tinyad.frontend.stage import builder, current, fail, refuse
from tinyad.frontend.syntax.liveness import bound_names, is_captured_late
from tinyad.frontend.values import Scalar, scalar
from tinyad.frontend.values.containers import Dict, materialised
from tinyad.frontend.values.functions import Closure, Frame, date_of
from tinyad.frontend.values.heap import UNBOUND, control_regions_since
from tinyad.frontend.values.kinds import Choice
from tinyad.frontend.values.text import joined

BINARY = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift",
}  # fmt: skip
_UNARY = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_COMPARISONS = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_,
}  # fmt: skip

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def negation(condition: Any) -> Any:
    if isinstance(condition, Scalar):
        return scalar(builder().negate(condition.value), weak=True)
    return not condition


class Expressions:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def at(self, node: ast.expr | ast.stmt) -> None:
        builder().location = self.frame.locate(node)

    def evaluate(self, node: ast.expr) -> Any:
        current().count_step()
        visit = getattr(self, f"_{type(node).__name__}", None)
        if visit is None:
            self.at(node)
            refuse("this kind of expression is not supported", "Write `yield` as a statement; `await` cannot be used.")
        return usable(visit(node))

    def apply(self, node: ast.expr | ast.stmt, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.at(node)
        if self.frame.environment.is_library:  # which is written for the wide type of a number
            return call(function, *args, **kwargs)
        return call_exactly(function, args, kwargs)

    def condition(self, node: ast.expr) -> Any:
        """The truth of an expression. Unlike its value, this has one type whichever operand of `and` decides."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.values, isinstance(node.op, ast.And), self.condition)
        value = self.evaluate(node)
        self.at(node)
        return truth(value)

    def bind(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.at(target)
                self.set_variable(name, value)
            case ast.Tuple(parts) | ast.List(parts):
                self.at(target)
                for part, item in zip(parts, self._unpack(parts, value), strict=True):
                    self.bind(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript(container, key):
                self.apply(target, operator.setitem, self.evaluate(container), self.evaluate(key), value)
            case ast.Attribute(owner, name):
                instance = self.evaluate(owner)
                self.at(target)
                attributes.set_attribute(instance, name, value)

    def set_variable(self, name: str, value: Any) -> None:
        cell = self.frame.find(name)
        if cell is None:
            refuse(f"a compiled function cannot assign the global variable {name}", "Return the value instead.")
        cell.assign(materialised(value))

    def _unpack(self, targets: Sequence[ast.expr], value: Any) -> list[Any]:
        star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is None:
            return iteration.unpack(materialised(value), len(targets))
        items = iteration.static_items(value)
        end = len(items) - (len(targets) - star - 1)
        if end < star:
            fail(ValueError, f"not enough values to unpack (expected at least {len(targets) - 1}, got {len(items)})")
        return [*items[:star], make_list(items[star:end]), *items[end:]]

    def closure(self, node: Definition) -> Closure:
        is_repeated = bool(control_regions_since(self.frame))  # a loop's passes must agree on the function
        if is_repeated and node in self.frame.closures:
            return self.frame.closures[node]
        arguments = node.args
        defaults: dict[int | str, Any] = {
            k - len(arguments.defaults): materialised(self.evaluate(default))
            for k, default in enumerate(arguments.defaults)
        }
        for parameter, keyword_default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
            if keyword_default:
                defaults[parameter.arg] = materialised(self.evaluate(keyword_default))
        source = replace(self.frame.source, node=node)
        made = Closure(source, self.frame.inner_environment(), lambda key: defaults.get(key, UNBOUND))
        made.born = max(self.frame.born, date_of(*defaults.values()))  # it holds variables, not their values
        if is_repeated and not defaults:
            self.frame.closures[node] = made
        return made

    # Names and displays

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        cell, environment = self.frame.find(node.id), self.frame.environment
        if cell is None:
            self.at(node)
            if environment.is_library:
                return environment.globals[node.id] if node.id in environment.globals else getattr(builtins, node.id)
            return current().inputs.global_variable(environment.globals, node.id)
        cell.before_read()
        value = cell.value
        if value is UNBOUND or isinstance(value, Choice):
            self.at(node)
            message = f"cannot access local variable '{node.id}' where it is not associated with a value"
            if not isinstance(value, Choice):
                fail(UnboundLocalError, message)
            return without(value, UNBOUND, UnboundLocalError, message)
        return value

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.bind(node.target, value)
        return value

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                value = self.evaluate(node.value)
                self.at(node)
                items += iteration.static_items(value)
            else:
                items.append(self.evaluate(node))
        return items

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self._items(node.elts))

    def _List(self, node: ast.List) -> Any:
        items = self._items(node.elts)
        self.at(node)
        return make_list(items)

    def _Set(self, node: ast.Set) -> Any:
        return self.apply(node, set, tuple(self._items(node.elts)))

    def _Dict(self, node: ast.Dict) -> Any:
        made = Dict()
        for key, value in zip(node.keys, node.values, strict=True):
            entries = self.evaluate(value) if key is None else ((self.evaluate(key), self.evaluate(value)),)
            self.apply(node, attributes.get_attribute(made, "update"), entries)
        return made

    def _Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return joined([self.evaluate(part) for part in node.values])

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if node.conversion > 0:
            value = self.apply(node, {"s": str, "r": repr, "a": ascii}[chr(node.conversion)], value)
        return self.apply(node, format, value, self.evaluate(node.format_spec) if node.format_spec else "")

    def _Lambda(self, node: ast.Lambda) -> Any:
        return self.closure(node)

    # Operators

    def _BinOp(self, node: ast.BinOp) -> Any:
        function = getattr(operator, f"__{BINARY[type(node.op)]}__")
        return self.apply(node, function, self.evaluate(node.left), self.evaluate(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.condition(node.operand))
        return self.apply(node, _UNARY[type(node.op)], self.evaluate(node.operand))

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node.values, isinstance(node.op, ast.And), self.evaluate)

    def _short_circuit(self, nodes: Sequence[ast.expr], is_and: bool, evaluate: Callable[[ast.expr], Any]) -> Any:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        arms = (lambda: self._short_circuit(nodes[1:], is_and, evaluate), lambda: first)
        return branch(truth(first), *(arms if is_and else arms[::-1]))

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            self.at(node)
            result = self._compare(node, node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return result
            return branch(truth(result), lambda: chain(right, position + 1), lambda: result)

        return chain(self.evaluate(node.left), 0)

    def _compare(self, node: ast.Compare, relation: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(relation, ast.In | ast.NotIn):
            found = truth(call(operator.contains, right, left))
            return found if isinstance(relation, ast.In) else negation(found)
        if isinstance(relation, ast.IsNot):
            return negation(self.apply(node, operator.is_, left, right))
        return self.apply(node, _COMPARISONS[type(relation)], left, right)

    def _IfExp(self, node: ast.IfExp) -> Any:
        return branch(self.condition(node.test), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.apply(node, operator.getitem, self.evaluate(node.value), self.evaluate(node.slice))

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        if self.frame.environment.is_library and isinstance(owner, ModuleType):
            return getattr(owner, node.attr)
        self.at(node)
        return attributes.get_attribute(owner, node.attr)

    def _Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        if function is super and not node.args:
            self.at(node)
            return attributes.Super.inside(self.frame)
        args = self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            given = {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else call(dict, value)
            if repeated := kwargs.keys() & given.keys():
                fail(TypeError, f"got multiple values for keyword argument '{min(repeated)}'")
            kwargs.update(given)
        return self.apply(node, function, *args, **kwargs)

    # Comprehensions and generators

    def _inner_frame(self) -> Frame:
        return Frame(self.frame.name, self.frame.source, self.frame.inner_environment(), self.frame.caller)

    def _comprehension(self, node: Comprehension, item: Callable[[Expressions], Any]) -> Generated | Cursor:
        first = self.evaluate(node.generators[0].iter)
        self.at(node)
        outermost = first if isinstance(first, Choice) else iteration.iterable(first)

        # A frame for each item saves carrying its variables, but a function made here would see the difference.
        shared = self._inner_frame() if is_captured_late(node) else None

        def enter(outer: Expressions, clause: ast.comprehension, value: Any) -> Expressions:
            inner = Expressions(shared or outer._inner_frame())
            for name in bound_names([clause.target]):
                inner.frame.declare(name)
            inner.bind(clause.target, value)
            return inner

        def run(scope: Expressions, depth: int, consume: Consumer, until: Until) -> None:
            if depth == len(node.generators):
                consume(item(scope))
                return
            clause = node.generators[depth]

            def filtered(inner: Expressions, tests: Sequence[ast.expr]) -> None:
                if tests:
                    branch(inner.condition(tests[0]), lambda: filtered(inner, tests[1:]))
                else:
                    run(inner, depth + 1, consume, until)

            items = scope.evaluate(clause.iter) if depth else outermost
            scope.at(clause.iter)
            iteration.for_each(items, lambda value: filtered(enter(scope, clause, value), clause.ifs), until)

        (clause, *others) = node.generators
        if others or clause.ifs or isinstance(outermost, Generated | Choice):
            return Generated(lambda consume, until: run(self, 0, consume, until))
        items = iteration.by_position(outermost)
        assert isinstance(items, Indexed)
        return Cursor(items.mapped(lambda value: item(enter(self, clause, value))))

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return self._comprehension(node, lambda scope: scope.evaluate(node.elt))

    def _ListComp(self, node: ast.ListComp) -> Any:
        items = self._comprehension(node, lambda scope: scope.evaluate(node.elt))
        self.at(node)
        return iteration.to_list(items)

    def _DictComp(self, node: ast.DictComp) -> Any:
        def pair(scope: Expressions) -> Any:
            return static(scope.evaluate(node.key), "the key of a dict"), materialised(scope.evaluate(node.value))

        return self.apply(node, dict, self._comprehension(node, pair))

    def _SetComp(self, node: ast.SetComp) -> Any:
        members = self._comprehension(node, lambda scope: static(scope.evaluate(node.elt), "a member of a set"))
        return self.apply(node, set, members)
