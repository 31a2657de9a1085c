"""Puts calls of hooks into bytecode. This and `bytecode` hold all that depends on the version of Python.

    a * b        multiply(a, b)
    a[k] = v     store(v, a, k)
    a.name       attribute(a, "name")
    f(x)         resolve(f)(x)          so the call is still made from the user's frame
    for v in a   for v in elements(a)

Tests and the building of containers make no number, and need no hook. A comparison has one only since it may test a
cache.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from tinyad.frontend.source import Original
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder.watching.bytecode import Instruction, Replacement, assemble, handlers, instructions

HOOKS: dict[str, Callable[..., Any]] = {}
"""By name, and a binary operator's by its symbol. `recorder.hooks` fills this in."""

NUMERIC_LIBRARIES = ("numpy", "scipy", "pandas")
"""In these, every test has a hook, since it may pick a special case."""

_VERSION = sys.version_info[:2]
_NEWEST = (3, 14)
_SYMBOLS = [symbol for _, symbol in dis._nb_ops]  # type: ignore[attr-defined]
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ITERATING = ("GET_ITER", "GET_YIELD_FROM_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE")
_ENDS_A_PATH = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD"}
_ENDS_A_PATH |= {"JUMP_BACKWARD_NO_INTERRUPT"}
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
_TRUTH_TESTS = ("IF_TRUE", "IF_FALSE", "_OR_POP", "TO_BOOL", "UNARY_NOT")
_UNARY_PLUS = 5  # among the intrinsics
_SPARE_STACK = 4


def rewrite(code: CodeType, original: CodeType | None = None) -> CodeType:
    """`original` is the code that the result stands for, if that is not `code`."""
    if _VERSION > _NEWEST:
        raise UnsupportedError(
            f"this function does not compile, and Python {_VERSION[0]}.{_VERSION[1]} cannot be recorded yet",
            f"Use Python {_NEWEST[0]}.{_NEWEST[1]}, or a newer tinyad.",
        )
    rewriter = _Rewriter(code)
    new = [rewriter.replace(k) for k in range(len(rewriter.old))]
    constants = (*rewriter.constants, Original(original or code))
    return assemble(code, rewriter.old, new, co_consts=constants, co_stacksize=code.co_stacksize + _SPARE_STACK)


class _Rewriter:
    def __init__(self, code: CodeType) -> None:
        self.code, self.old = code, instructions(code)
        self.constants: list[Any] = [
            rewrite(constant) if isinstance(constant, CodeType) and constant.co_name in _COMPREHENSIONS else constant
            for constant in code.co_consts
        ] or [None]  # the first may be taken for a docstring
        self._added: dict[Any, int] = {}
        self._plain_calls = _calls_above_null(code, self.old) if _VERSION < (3, 13) else set()
        self._is_numeric = any(f"{os.sep}{name}{os.sep}" in code.co_filename for name in NUMERIC_LIBRARIES)

    def replace(self, k: int) -> Replacement:
        new = self._with_hooks(k)
        if self._is_numeric and self.old[k].name in ("COMPARE_OP", "CONTAINS_OP"):
            return [*self._comparison("test"), *new]
        is_fetched = self.old[k].name.startswith(("LOAD_FAST", "LOAD_ATTR", "BINARY_"))
        if self._is_numeric and is_fetched and self.old[k + 1].name.endswith(_TRUTH_TESTS):
            return [*new, ("COPY", 1), self._load(0), *self._hook("test", 2), ("POP_TOP", 0)]
        return new

    def _with_hooks(self, k: int) -> Replacement:
        name, arg, _, _ = self.old[k]
        same = (name, arg)
        match name:
            case "BINARY_OP":
                return self._hook(_SYMBOLS[arg], 2)
            case "BINARY_SUBSCR":
                return self._hook("[]", 2)
            case "BINARY_SLICE":
                return [("BUILD_SLICE", 2), *self._hook("[]", 2)]
            case "STORE_SUBSCR":
                return [*self._hook("store", 3), ("POP_TOP", 0)]
            case "STORE_SLICE":
                return [("BUILD_SLICE", 2), *self._hook("store", 3), ("POP_TOP", 0)]
            case "UNARY_NEGATIVE":
                return self._hook("negative", 1)
            case "UNARY_POSITIVE" | "CALL_INTRINSIC_1" if name == "UNARY_POSITIVE" or arg == _UNARY_PLUS:
                return self._hook("positive", 1)
            case "LOAD_METHOD":
                return self._attribute(arg) + _null_for_call()
            case "LOAD_ATTR" if _VERSION < (3, 12):
                return self._attribute(arg)
            case "LOAD_ATTR":
                return self._attribute(arg >> 1) + (_null_for_call() if arg & 1 else [])
            case "LOAD_SUPER_ATTR" if arg & 1:
                return [(name, arg - 1), *_null_for_call()]
            case "STORE_ATTR":
                return [self._load(self.code.co_names[arg]), *self._hook("set_attribute", 3), ("POP_TOP", 0)]
            case "UNARY_INVERT" | "BEFORE_WITH" | "BEFORE_ASYNC_WITH" | "LOAD_SPECIAL" | "GET_AWAITABLE" | "GET_AITER":
                return [*self._hook("meet", 1), same]
            case "COMPARE_OP" if self.old[k - 1].name not in _LITERALS:
                relation = dis.cmp_op[arg >> {(3, 11): 0, (3, 12): 4}.get(_VERSION, 5)]
                return [*self._comparison("compare" if relation in ("==", "!=") else "order"), same]
            case "BUILD_SET" if arg == 2:
                return [*self._comparison("compare"), same]
            case "CONTAINS_OP" if self.old[k - 1].name not in _LITERALS:
                return [*self._comparison("search"), same]
            case "IMPORT_NAME":
                return [self._load(self.code.co_names[arg]), *self._hook("import", 3)]
            case "MATCH_CLASS":
                return [*self._hook_at("meet", 3), same]
            case "FORMAT_VALUE":
                spec = [] if arg & 4 else [self._load("")]
                return [*spec, self._load(arg & 3), *self._hook("format", 3)]
            case "CONVERT_VALUE":
                return [self._load(""), self._load(arg), *self._hook("format", 3)]
            case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
                spec = [self._load("")] if name == "FORMAT_SIMPLE" else []
                return [*spec, self._load(0), *self._hook("format", 3)]
            case "BUILD_STRING":
                return [("BUILD_TUPLE", arg), *self._hook("join", 1)]
            case "CALL_FUNCTION_EX":
                keywords = 1 if _VERSION >= (3, 14) else arg & 1
                depth = 2 + keywords + (_VERSION >= (3, 13))
                return [*self._hook_at("elements", 1 + keywords), *self._hook_at("callee", depth), same]
            case "KW_NAMES":
                return [*self._resolve(k + 1), same]
            case "PRECALL" | "CALL" | "CALL_KW" if self.old[k - 1].name not in ("KW_NAMES", "PRECALL"):
                return [*self._resolve(k), same]
            case _ if name in _ITERATING:
                return [*self._hook("elements", 1), same]
        return [same]

    def _comparison(self, hook: str) -> list[tuple[str, int]]:
        return [("COPY", 2), ("COPY", 2), *self._hook(hook, 2), ("POP_TOP", 0)]

    def _load(self, constant: Any) -> tuple[str, int]:
        if constant not in self._added:
            self._added[constant] = len(self.constants)
            self.constants.append(constant)
        return "LOAD_CONST", self._added[constant]

    def _hook(self, name: str, count: int) -> list[tuple[str, int]]:
        """Calls it on the top of the stack. Its first operand stands where a method's object would."""
        to_bottom = [("SWAP", depth) for depth in range(count + 1, 1, -1)]
        prepare = [("PRECALL", count - 1)] if _VERSION < (3, 12) else []
        return [self._load(HOOKS[name]), *to_bottom, *prepare, ("CALL", count - 1)]

    def _hook_at(self, name: str, depth: int) -> list[tuple[str, int]]:
        swap = [("SWAP", depth)] if depth > 1 else []
        return [*swap, *self._hook(name, 1), *swap]

    def _attribute(self, name: int) -> list[tuple[str, int]]:
        return [self._load(self.code.co_names[name]), *self._hook("attribute", 2)]

    def _resolve(self, k: int) -> Replacement:
        name, count, start, _ = self.old[k]
        return self._hook_at("callee", count + 2 + (name == "CALL_KW") - (start in self._plain_calls))


def _null_for_call() -> list[tuple[str, int]]:
    return [("PUSH_NULL", 0)] if _VERSION >= (3, 13) else [("PUSH_NULL", 0), ("SWAP", 2)]


def _calls_above_null(code: CodeType, old: list[Instruction]) -> set[int]:
    """Before Python 3.13, a callable lies above a NULL, except in the calls that the compiler itself adds."""
    index = {instruction.start: k for k, instruction in enumerate(old)}
    pending = [(index[row.target // 2], row.depth + row.lasti + 1, ()) for row in handlers(code)]
    paths: list[tuple[int, int, tuple[int, ...]]] = [*pending, (0, bool(code.co_flags & _RESUMABLE), ())]
    found, seen = set(), set()
    while paths:
        k, depth, nulls = paths.pop()
        while k not in seen:
            seen.add(k)
            name, arg, start, target = old[k]
            if name == ("PRECALL" if _VERSION < (3, 12) else "CALL") and depth - arg - 2 in nulls:
                found.add(start)
                nulls = nulls[:-1]
            elif name == "CALL_FUNCTION_EX":
                nulls = nulls[:-1]
            opcode = dis.opmap[name]
            oparg = arg if opcode >= dis.HAVE_ARGUMENT else None
            if target is not None:
                paths.append((index[target], depth + dis.stack_effect(opcode, oparg, jump=True), nulls))
            if name in _ENDS_A_PATH:
                break
            depth += dis.stack_effect(opcode, oparg, jump=False)
            has_flag = name == "LOAD_GLOBAL" or (name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and _VERSION >= (3, 12))
            if name == "PUSH_NULL":
                nulls = (*nulls, depth - 1)
            elif name == "LOAD_METHOD" or (has_flag and arg & 1):
                nulls = (*nulls, depth - 2)
            k += 1
    return found
