"""Makes functions of a function's statements, and a version of the function that may call them in their place.

Both are compiled from its syntax tree. A function without source does without, and is only recorded.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import CodeType, EllipsisType, NoneType
from typing import Any

from tinyad.frontend.source import Source, declare_source
from tinyad.frontend.syntax.liveness import bound_names, contains, scope_of

Loop = ast.For | ast.While
_ITEMS, _BOUNDS = "_items_", ("_start_", "_stop_")

_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.GeneratorExp, ast.ClassDef)
_LOOKS_AT_FRAME = {"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"}
_LITERALS = (str, bytes, int, float, complex, NoneType, EllipsisType)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")

_TAIL = """
if _next_ == INDEX:
    _next_, _found_ = SITE.run_tail(INDEX)
    if _found_ is not None:
        return _found_[0]
"""
_FOR = """
if SITE.is_compiled and (_found_ := SITE.run_whole()) is not None:
    RESULTS = _found_
else:
    for _item_, _is_due_ in (RUN := SITE.start(ITERABLE)):
        if _is_due_ and (_found_ := RUN.take_over(_item_)) is not None:
            SO_FAR = _found_
            continue
        TARGET = _item_
        BODY
"""
_WHILE = """
for _item_, _is_due_ in SITE.start():
    if _is_due_ and (_found_ := SITE.run_whole()) is not None:
        RESULTS = _found_
        break
    if not TEST:
        break
    BODY
"""


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name)}


def _filled(template: str, place: ast.AST, **parts: Any) -> list[ast.stmt]:
    """The template's statements at the line of `place`, with the parts for the names in capitals."""

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            visited = map(visit, node)
            return [item for part in visited for item in (part if isinstance(part, list) else [part])]
        name = node.value if isinstance(node, ast.Expr) else node
        if isinstance(name, ast.Name) and name.id in parts:
            part = parts[name.id]
            return ast.copy_location(ast.Name(part, name.ctx), place) if isinstance(part, str) else part
        if isinstance(node, ast.AST):
            for field, value in ast.iter_fields(node):
                setattr(node, field, visit(value))
            ast.copy_location(node, place)
        return node

    return list(visit(ast.parse(template).body))


def _tuple(names: Sequence[str], context: Any) -> ast.Tuple:
    return ast.Tuple([ast.Name(name, context) for name in names], context)


def items_left(items: Any) -> dict[str, Any]:
    """The arguments that give them to a loop. A range goes by its bounds, or each would be compiled by itself."""
    if type(items) is range and items.step == 1:
        return {_ITEMS: range} | dict(zip(_BOUNDS, (items.start, items.stop), strict=True))
    return {_ITEMS: items}


class Outline:
    def __init__(self, code: CodeType, source: Source) -> None:
        self.code, self.source, self.node = code, source, source.node
        body = self.node.body
        self.body: list[ast.stmt] = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
        self._variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self._scope = scope_of(self.node)
        self._outer = {
            name for node in ast.walk(self.node) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        self.region, self.inputs = functools.cache(self._region), functools.cache(self._inputs)

    def is_possible(self) -> bool:
        """Not if it looks at its own variables by name, or has private ones, whose names depend on its class."""
        words = _names(self.body) | set(self.code.co_names)
        is_private = any(name.startswith("__") and not name.endswith("__") for name in _names([self.node]))
        return not is_private and not words & _LOOKS_AT_FRAME

    def can_outline(self, statements: Sequence[ast.stmt]) -> bool:
        """No function outside them may see a variable that they set."""
        inside = {id(node) for statement in statements for node in ast.walk(statement)}
        others = [
            node
            for part in self.body
            for node in ast.walk(part)
            if isinstance(node, _DEFERRED) and id(node) not in inside
        ]
        is_shared = set(bound_names(statements)) & (self._outer | (_names(others) & set(self.code.co_cellvars)))
        leaves = contains(statements, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal)
        return not is_shared and not leaves and "super" not in _names(statements)

    def loops(self) -> dict[Loop, Loop | None]:
        """Those that can be outlined, each with the next such loop around it."""
        found: dict[Loop, Loop | None] = {}
        pending: list[tuple[Any, Loop | None]] = [(statement, None) for statement in self.body]
        for node, parent in pending:
            is_loop = isinstance(node, Loop) and not node.orelse and node in self._scope.at_head
            if is_loop and not contains([node], ast.Return) and self.can_outline([node]):
                found[node], parent = parent, node
            if not isinstance(node, _DEFERRED):
                pending += [(child, parent) for block in _BLOCKS for child in getattr(node, block, ())]
        return found

    def results(self, loop: Loop) -> list[str]:
        live = self._scope.after[loop] | self._scope.always_live
        return [name for name in bound_names([loop]) if name in live]

    def results_of_part(self, loop: ast.For) -> list[str]:
        """When iterations may follow."""
        live = self._scope.at_head[loop] | self._scope.always_live
        return [name for name in bound_names([loop]) if name in live]

    def _inputs(self, part: int | Loop) -> tuple[list[str], set[str]]:
        """The variables that it may read before it sets them, and those among them that it never sets."""
        statements = self.body[part:] if isinstance(part, int) else [part]
        names, first = _names(statements) & self._variables, statements[0]
        if len(statements) == 1 and first in self._scope.at_head:
            names &= self._scope.at_head[first] | self._scope.always_live | _names([getattr(first, "iter", first)])
        return sorted(names), names - set(bound_names(statements))

    def _region(self, part: int | Loop, is_partial: bool, parameters: tuple[str, ...]) -> CodeType:
        """Of the body from an index on, or of a loop, which returns its results. Other variables start unbound."""
        if isinstance(part, int):
            body = self.body[part:]
        elif is_partial:
            assert isinstance(part, ast.For)
            body = [rest := copy.copy(part), ast.Return(_tuple(self.results_of_part(part), ast.Load()))]
            items: ast.expr = ast.Name(_ITEMS, ast.Load())
            if _BOUNDS[0] in parameters:
                items = ast.Call(items, [ast.Name(name, ast.Load()) for name in _BOUNDS], [])
            rest.iter = ast.fix_missing_locations(ast.copy_location(items, part.iter))
        else:
            body = [part, ast.Return(_tuple(self.results(part), ast.Load()))]
        spec = ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])
        node = self._definition(spec, body, body[0])
        code = self._compiled(node, ())
        declare_source(code, Source(node, self.source.file, self.source.lines))
        return code

    def with_sites(self, loops: Mapping[Loop, Any], tails: Any, starts: Collection[int]) -> CodeType | None:
        """The function, with calls of a site at each of the loops, and of `tails` before the statements `starts`."""

        def block(statements: Sequence[Any]) -> list[Any]:
            return [new for statement in statements for new in visit(statement)]

        def visit(node: Any) -> list[Any]:
            if isinstance(node, _DEFERRED):
                return [node]
            made = copy.copy(node)
            for name in (name for name in _BLOCKS if hasattr(node, name)):
                setattr(made, name, block(getattr(node, name)))
            if node not in loops:
                return [made]
            parts = {"SITE": ast.Constant(loops[node]), "BODY": made.body}
            parts["RESULTS"] = _tuple(self.results(node), ast.Store())
            if isinstance(node, ast.While):
                return _filled(_WHILE, node.test, **parts, TEST=node.test)
            run = f"_run_{node.lineno}_{node.col_offset}_"
            parts["SO_FAR"] = _tuple(self.results_of_part(node), ast.Store())
            return _filled(_FOR, node.iter, **parts, RUN=run, ITERABLE=node.iter, TARGET=node.target)

        site = ast.Constant(tails)
        body = _filled("_next_ = SITE.enter()", self.body[0], SITE=site) if starts else []
        for index, statement in enumerate(self.body):
            body += _filled(_TAIL, statement, SITE=site, INDEX=ast.Constant(index)) if index in starts else []
            body += visit(statement)
        spec = copy.copy(self.node.args)
        spec.defaults, spec.kw_defaults = [], [None] * len(spec.kwonlyargs)
        code = self._compiled(self._definition(spec, body, self.node), self.code.co_freevars)
        if code.co_freevars != self.code.co_freevars:
            return None
        inner = {_place(x): x for x in self.code.co_consts if isinstance(x, CodeType)}  # their source can be found
        own = [inner.get(_place(x), x) if isinstance(x, CodeType) else x for x in code.co_consts]
        return code.replace(co_consts=tuple(own))

    def _definition(self, spec: ast.arguments, body: list[Any], place: ast.AST) -> ast.FunctionDef:
        node = ast.parse("def _region_(): pass").body[0]
        assert isinstance(node, ast.FunctionDef)
        node.args, node.body = spec, body
        return ast.fix_missing_locations(ast.copy_location(node, place))

    def _compiled(self, node: ast.FunctionDef, free: Sequence[str]) -> CodeType:
        module: Any = ast.parse(f"def outer({', '.join(free)}): pass")
        objects: dict[Any, Any] = {}
        module.body[0].body = [_with_literals(node, objects)]
        flags = self.code.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # a key may be called
            code: CodeType = compile(module, self.code.co_filename, "exec", flags, dont_inherit=True)
        for name in ("outer", "_region_"):
            code = next(x for x in code.co_consts if isinstance(x, CodeType) and x.co_name == name)
        constants = tuple(objects.get(x, x) if isinstance(x, str) else x for x in code.co_consts)
        return code.replace(co_name=self.code.co_name, co_qualname=self.code.co_qualname, co_consts=constants)


def _with_literals(node: Any, objects: dict[Any, Any]) -> Any:
    """A copy that Python can compile. Each constant that is no literal gives way to its key in `objects`."""
    if isinstance(node, list):
        return [_with_literals(item, objects) for item in node]
    if not isinstance(node, ast.AST):
        return node
    made = copy.copy(node)
    if isinstance(node, ast.Constant) and not isinstance(node.value, _LITERALS):
        objects[key := f"\0{id(node.value)}"] = node.value
        made.value = key
        return made
    for field, value in ast.iter_fields(node):
        setattr(made, field, _with_literals(value, objects))
    return made


def _place(code: CodeType) -> Any:
    return code.co_name, code.co_firstlineno, code.co_freevars, frozenset(code.co_positions())
