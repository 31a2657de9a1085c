"""What a loop assigns, and under which conditions, however that is spelled."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Write(NamedTuple):
    """A conditional expression gives one for each of its options."""

    target: ast.expr
    value: ast.expr | None  # None if it is not that of any expression
    conditions: tuple[ast.expr, ...]
    statement: ast.stmt
    loop: ast.stmt | None  # the innermost
    is_in_place: bool = False
    is_partial: bool = False  # some of the target may change, in any way
    host: ast.stmt | None = None  # for `:=`, the statement after which more can be put


def place_of(node: ast.AST | None) -> str | None:
    """The text of a variable, or of a simple attribute or item of one."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name) if place := place_of(owner):
            return f"{place}.{name}"
        case ast.Subscript(owner, ast.Name() | ast.Constant() as key) if place := place_of(owner):
            return f"{place}[{ast.unparse(key)}]"
    return None


def places_in(node: ast.AST) -> set[str]:
    parts = [node.target] if isinstance(node, ast.NamedExpr) else ast.iter_child_nodes(node)
    return set(filter(None, [place_of(node)])).union(*map(places_in, parts))


def callee_name(node: ast.AST | None) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def writes_in(
    statements: Iterable[ast.stmt], conditions: tuple[ast.expr, ...] = (), loop: ast.stmt | None = None
) -> Iterator[Write]:
    for statement in statements:
        around = (*conditions, statement.test) if isinstance(statement, ast.If) else conditions
        innermost = statement if isinstance(statement, ast.For | ast.While) else loop
        own = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr))
        for named in (node for part in own for node in ast.walk(part) if isinstance(node, ast.NamedExpr)):
            host = statement.body[-1] if isinstance(statement, ast.While) else statement
            yield Write(
                named.target, named.value, conditions, ast.copy_location(ast.Expr(named), named), innermost, host=host
            )
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    yield from _options(Write(target, value, conditions, statement, loop))
            case ast.AnnAssign(target, value=ast.expr() as value):
                yield from _options(Write(target, value, conditions, statement, loop))
            case ast.AugAssign(target, operator, value):
                combined = ast.copy_location(ast.BinOp(target, operator, value), statement)
                yield from _options(Write(target, combined, conditions, statement, loop, is_in_place=True))
            case ast.For(target):
                yield from _options(
                    Write(target, None, conditions, ast.copy_location(ast.Expr(statement.iter), statement), loop)
                )
            case ast.Expr(ast.Call(args=[target, value], keywords=[ast.keyword("where", mask)]) as call) if (
                callee_name(call) == "copyto"
            ):
                yield Write(target, value, (*conditions, mask), statement, loop, is_in_place=True)
            case ast.Expr(ast.Call(ast.Attribute(target)) | ast.Call(args=[target, *_]) as call):
                if callee_name(call) != "print":  # any other may change its object, or else its first argument
                    yield Write(target, None, conditions, statement, loop, is_partial=True)
            case ast.FunctionDef(name):
                yield Write(ast.Name(name), None, conditions, statement, loop)
                continue
        for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            for block in ("body", "orelse", "finalbody"):
                yield from writes_in(getattr(part, block, ()), around, innermost)
        if isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Continue):
            conditions = around  # the rest of the block is its other arm


def _options(write: Write) -> Iterator[Write]:
    match write.target, write.value:
        case _, ast.IfExp(test, first, second) | ast.Call(args=[test, first, second]) if (
            isinstance(write.value, ast.IfExp) or callee_name(write.value) == "where"
        ):
            for option in (first, second):
                yield from _options(write._replace(value=option, conditions=(*write.conditions, test)))
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            for target, value in zip(targets, values, strict=True):
                yield from _options(write._replace(target=target, value=value))
        case ast.Tuple(targets), _:
            for target in targets:
                yield from _options(write._replace(target=target, value=None))
        case ast.Subscript(target, mask), ast.Subscript(value, other) if ast.dump(mask) == ast.dump(other):
            yield write._replace(target=target, value=value, conditions=(*write.conditions, mask), is_in_place=True)
        case ast.Subscript(target, ast.Slice(None, None, None)), _:
            yield from _options(write._replace(target=target, is_in_place=True))
        case ast.Subscript(owner) | ast.Attribute(owner), _:
            yield from (write, write._replace(target=owner, value=None, is_partial=True))
        case _:
            yield write
