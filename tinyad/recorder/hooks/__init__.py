"""What rewritten bytecode calls. This file has the table of all hooks, and the smallest ones."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.recorder import arithmetic, calls, last_results, modules, special_cases, unseen
from tinyad.recorder.arithmetic import OPERATORS
from tinyad.recorder.elementwise import CONTRASTS
from tinyad.recorder.formulas import code_for
from tinyad.recorder.hooks.attributes import attribute, readable, set_attribute, settable
from tinyad.recorder.hooks.iteration import elements
from tinyad.recorder.hooks.subscripts import store, subscript
from tinyad.recorder.tape import is_recording, taints
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import watched_names
from tinyad.recorder.watching.rewriting import HOOKS

_CONVERSIONS = (None, str, repr, ascii)


def unary(ufunc: Any, value: Any) -> Any:
    return arithmetic.unary(ufunc, value) if is_recording() else arithmetic.UNARY[ufunc](value)


def used(value: Any) -> Any:
    """For an instruction that calls special methods itself, such as those of `with` and `await`."""
    return calls.given_away(value) if is_recording() else value


def imported(level: int, names: Any, module: str) -> Any:
    frame = sys._getframe(1)
    return modules.load(frame.f_builtins["__import__"], module, frame.f_globals, None, names, level)


def formatted(value: Any, spec: str, conversion: int) -> Any:
    if convert := _CONVERSIONS[conversion]:
        value = call(convert, value)
    return call(format, value, spec)


def join(parts: tuple[str, ...]) -> Any:
    return unseen.call_native_method(str.join, "", parts) if taints and is_recording() else "".join(parts)


SCALAR_FUNCTIONS: dict[Any, tuple[Any, int, Callable[..., Any]]] = {}
"""Those that get a native hook, each with a function that has the same formula, its arity, and what else to do."""


@functools.cache
def install() -> None:
    """Before the first recording, since it compiles."""
    from tinyad.recorder.hooks.native import native_hook  # the CPU back end is slow to import

    def replacing(model: Any, arity: int, function: Any, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        code = code_for(model, arity)
        settings = {"function": function, "arity": arity, "code": code, "contrasts": model in CONTRASTS}
        return native_hook("arithmetic", **settings, otherwise=otherwise)

    HOOKS["prune"] = native_hook("prune")
    HOOKS["attribute"] = native_hook("attribute", table=readable, names=watched_names, otherwise=attribute)
    HOOKS["set_attribute"] = native_hook("set_attribute", table=settable, names=watched_names, otherwise=set_attribute)
    HOOKS["callee"] = native_hook("resolve", table=calls.resolved, otherwise=calls.resolve)
    inexact = {float, complex, np.float64, np.float32, np.complex128, np.ndarray}
    HOOKS["test"] = native_hook("test", table=inexact, otherwise=special_cases.note)
    for test in (last_results.compare, last_results.order):
        HOOKS[test.__name__] = native_hook("comparison", table=last_results.rounded, otherwise=test)
    for symbol, kind in OPERATORS.items():
        for is_in_place in (False, True):
            hook: Callable[..., Any] = functools.partial(arithmetic.operate, kind, is_in_place)
            if symbol in ("+", "-", "*", "/", "**", "%"):
                hook = replacing(kind.ufunc, 2, kind.function, hook)
            HOOKS[symbol + "=" * is_in_place] = hook
    HOOKS["negative"] = replacing(np.negative, 1, operator.neg, functools.partial(unary, np.negative))
    for function, (model, arity, otherwise) in SCALAR_FUNCTIONS.items():
        calls.REPLACEMENTS[function] = replacing(model, arity, function, otherwise)


HOOKS.update(
    {
        "[]": subscript,
        "store": store,
        "positive": lambda value: unary(np.positive, value),
        "elements": elements,
        "resolve": calls.resolve,
        "meet": used,
        "format": formatted,
        "join": join,
        "search": last_results.search,
        "import": imported,
    }
)
