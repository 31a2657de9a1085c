"""Loops that cannot end themselves, and so poll what another thread writes. Compiled, they would never see that.

A thread from before the call is not followed, and may have answered before the loop starts. So polling one is refused.
"""

from __future__ import annotations

import ast
import copy
from typing import Any

from tinyad.frontend.registry import implements
from tinyad.frontend.source import REWRITERS, Definition
from tinyad.frontend.stage import current, refuse
from tinyad.frontend.syntax.liveness import contains, own_nodes
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import tape
from tinyad.recorder.calls import lets_be
from tinyad.recorder.library import threads
from tinyad.recorder.watching.following import package_named

_INERT = (ast.Pass, ast.Break, ast.Continue, ast.Return, ast.If, ast.Expr, ast.Assign, ast.AugAssign)


def _polls(loop: ast.AST) -> bool:
    """Whether all its iterations are alike, apart from counting them."""
    if not isinstance(loop, ast.While) or contains([loop], ast.Yield, ast.YieldFrom, ast.Await):
        return False
    loaded, counters = set(), set()
    for node in own_nodes([loop.test, *loop.body]):
        match node:
            case ast.AugAssign(ast.Name(name), _, ast.Constant()):
                counters.add(name)
            case ast.Name(name, ast.Load()):
                loaded.add(name)
            case ast.Assign([ast.Name(name)], value) | ast.NamedExpr(ast.Name(name), value):
                if name in loaded or any(getattr(part, "id", None) == name for part in ast.walk(value)):
                    return False
            case ast.Call(ast.Name("len" | "sleep") | ast.Attribute(attr="is_set" | "sleep")):
                pass
            case ast.Call(ast.Attribute(attr="get"), [_, *_]):
                pass
            case ast.Call() | ast.Assign() | ast.AugAssign():
                return False
            case ast.stmt() if not isinstance(node, _INERT):
                return False
    is_single_pass = isinstance(loop.body[-1], ast.Break | ast.Return) and not contains(loop.body, ast.Continue)
    return bool(loaded) and not counters & loaded and not is_single_pass


def polled(module: str, test: Any) -> Any:
    if package_named(module) in threads.packages_of_earlier:
        raise UnsupportedError("the function polls a thread, whose answer may depend on the argument", threads.ADVICE)
    return test


@implements(polled)
def _staged(module: str, test: Any) -> Any:
    if tape.open_stretches or any(region.isolated for region in current().regions):  # `jit` alone is left as it is
        refuse("only another thread can end this loop", "Wait for it with a queue or an event.")
    return test


def _with_checks(definition: Definition) -> Definition:
    if not any(map(_polls, ast.walk(definition))):
        return definition
    check: Any = polled
    for loop in ast.walk(definition := copy.deepcopy(definition)):
        if isinstance(loop, ast.While) and _polls(loop):
            test = ast.Call(ast.Constant(check), [ast.Name("__name__", ast.Load()), loop.test], [])
            loop.test = ast.copy_location(test, loop.test)
    return ast.fix_missing_locations(definition)


lets_be(polled)
REWRITERS.append(_with_checks)
