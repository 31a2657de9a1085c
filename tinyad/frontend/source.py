"""Finds the syntax tree of a function, and makes sure that it is the code that Python would run."""

from __future__ import annotations
import __future__

import ast
import functools
import io
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda
Text = tuple[str, tuple[str, ...]]
"""The name and the lines of a file."""

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_PICKLED_FILE = "<dynamic-code>"  # what cloudpickle calls every file
_TIMED_FILES = ("<timed exec>", "<timed eval>")  # what IPython calls the code under `%time`
_TOP_LEVEL_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


@dataclass(frozen=True)
class Source:
    node: Definition
    file: str
    lines: tuple[str, ...]
    is_as_written: bool = True


class Original:
    """The last constant of code that the recorder has put in the place of a function's own."""

    def __init__(self, code: CodeType) -> None:
        self.code = code


def is_rewritten(code: CodeType) -> bool:
    constants = code.co_consts
    return bool(constants) and type(constants[-1]) is Original


def original_code(function: Any) -> CodeType:
    code: CodeType = function.__code__
    return code.co_consts[-1].code if is_rewritten(code) else code


REWRITERS: list[Callable[[Definition], Definition]] = []
"""Each may give another tree for a user's function, with the same values and effects. Any object may be a constant."""

_found: dict[tuple[CodeType, str], Source] = {}
_offered: dict[Text, None] = {}


def declare_source(code: CodeType, source: Source) -> None:
    """For code that was compiled from a tree."""
    _found[code, code.co_filename] = source


def offer_source(file: str, lines: tuple[str, ...]) -> None:
    """The text of a file in another process, for functions that come from there."""
    _offered[file, lines] = None


def _texts(function: FunctionType) -> Iterator[Text]:
    """Where the function may be defined."""
    file = function.__code__.co_filename
    yield from (text for text in reversed(list(_offered)) if file in (text[0], _PICKLED_FILE))
    if file == _PICKLED_FILE:
        file = function.__globals__.get("__file__") or file
    yield file, tuple(linecache.getlines(file, function.__globals__))
    linecache.checkcache(file)
    yield file, tuple(linecache.getlines(file, function.__globals__))
    if typed := getattr(linecache, "_getlines_from_code", None):  # what the prompt keeps, since a release of 3.13
        yield file, tuple(typed(original_code(function)))
    if file == "<string>":
        yield from ((file, _lines(word.removeprefix("-c"))) for word in sys.orig_argv[1:])
    if file in _TIMED_FILES:
        yield from ((file, _lines(cell)) for cell in _timed_cells())


def _lines(text: str) -> tuple[str, ...]:
    return tuple(io.StringIO(text, newline=None))


def _timed_cells() -> Iterator[str]:
    """IPython keeps no source for the code under `%%time`, but it keeps the call that it turned the cell into."""
    shell: Any = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    for entry in reversed(list(linecache.cache.values())) if shell else ():
        lines = tuple(entry[2]) if len(entry) == 4 and entry[1] is None else ()  # only a file has a time
        module = _parse(lines) if any("_magic('time'" in line for line in lines) else None
        for node in ast.walk(module) if module else ():
            match node:
                case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(code))]):
                    yield shell.transform_cell(code)


def has_been_read(function: FunctionType) -> bool:
    """False if it has certainly not been compiled."""
    code = original_code(function)
    return (code, code.co_filename) in _found


def find_source(function: FunctionType) -> Source | None:
    """None if there is no source, or if the file has been edited since the function was defined."""
    code = original_code(function)
    key = (code, code.co_filename)
    if key not in _found:
        for file, lines in _texts(function):
            if node := _matching_definition(code, lines):
                new = node
                for rewriter in () if str(function.__globals__.get("__name__")).startswith("tinyad.") else REWRITERS:
                    new = rewriter(new)
                _found[key] = Source(new, file, lines, new is node)
                break
    return _found.get(key)


@functools.lru_cache(maxsize=64)
def _parse(lines: tuple[str, ...]) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return None


def _nodes(root: ast.AST, owner: str = "", line: int | None = None) -> Iterator[tuple[ast.AST, str]]:
    """Those that span the line, or all, outermost first. Each comes with the name of the class around it."""
    pending: list[tuple[Any, str]] = [(root, owner)]
    for node, around in pending:
        if line is None or not hasattr(node, "lineno") or _first_line(node) <= line <= node.end_lineno:
            yield node, around
            inner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else around
            pending += [(child, inner) for child in ast.iter_child_nodes(node)]


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def _mangle_private_attributes(definition: Definition, owner: str) -> None:
    """Inside `class C`, `self.__x` means `self._C__x`."""
    for node, around in _nodes(definition, owner):
        if around and isinstance(node, ast.Attribute) and node.attr.startswith("__") and not node.attr.endswith("__"):
            node.attr = f"_{around}{node.attr}"


def _matching_definition(code: CodeType, lines: tuple[str, ...]) -> Definition | None:
    module = _parse(lines)
    if module is None:
        return None
    candidates = [
        (node, owner, statement)
        for statement in module.body
        for node, owner in _nodes(statement, line=code.co_firstlineno)
        if isinstance(node, Definition) and _first_line(node) == code.co_firstlineno
        if getattr(node, "name", "<lambda>") == code.co_name and _spans(node, code)
    ]
    if not candidates:
        return None
    node, owner, statement = candidates[-1]  # of lambdas within lambdas, the innermost
    # A module is compiled whole, and a notebook cell one statement at a time; the bytecode differs.
    for unit in (module, statement):
        if any(
            _same_code(code, fresh)
            for fresh in _compiled(unit, code.co_flags & _FUTURE_FLAGS).get(code.co_firstlineno, ())
        ):
            _mangle_private_attributes(node, owner)
            return node
    return None


def _spans(node: Definition, code: CodeType) -> bool:
    """Tells apart the lambdas on one line."""
    if isinstance(node, ast.FunctionDef):
        return True
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [((a or 0, c or 0), (b or 0, d or 0)) for a, b, c, d in code.co_positions() if d]
    return all(start <= first and last <= end for first, last in places)


@functools.lru_cache(maxsize=64)
def _compiled(unit: ast.Module | ast.stmt, flags: int) -> dict[int, list[CodeType]]:
    module = unit if isinstance(unit, ast.Module) else ast.Module([unit], [])
    by_line: dict[int, list[CodeType]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            top = compile(module, "", "exec", flags | _TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return by_line
    for code in _nested(top):
        by_line.setdefault(code.co_firstlineno, []).append(code)
    return by_line


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _fingerprint(code: CodeType) -> Any:
    constants = [
        _fingerprint(c) if isinstance(c, CodeType) else (type(c), c if isinstance(c, frozenset) else repr(c))
        for c in code.co_consts
    ]
    return code.co_name, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _same_code(running: CodeType, fresh: CodeType) -> bool:
    if any(name.startswith("@pytest") for code in _nested(running) for name in code.co_names):
        return running.co_name == fresh.co_name  # pytest rewrites asserts, so the bytecode cannot match
    return bool(_fingerprint(running) == _fingerprint(fresh))
