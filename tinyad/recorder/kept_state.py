"""What running code keeps between calls: the variables that its bytecode assigns to, once they are set up."""

from __future__ import annotations

import collections
import dis
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tinyad.frontend.source import is_rewritten, original_code
from tinyad.recorder import introspection, reach
from tinyad.recorder.uses import uses_of
from tinyad.recorder.watching.following import functions, package_with, running

SEARCHED = (list, set, collections.deque)
_IN_FORMULAS = ("LOAD_", "BINARY_", "BUILD_", "CALL", "PRECALL", "KW_NAMES", "PUSH_NULL", "FORMAT_", "UNARY_NEGATIVE")
_CALLERS = 4  # how far a test may be from the object that keeps the key
_PARTS = 200  # of a kept object, searched for the key

from_before: set[int] = set()
"""The ids of the objects that the function could reach as the call began, and of the owners of its arrays' memory."""
clear = from_before.clear


class Variable(NamedTuple):
    holder: Any
    key: Any
    name: str
    value: Any = None

    def parts(self) -> Iterator[Any]:
        """Its value, and what that holds."""
        yield self.value
        for part in itertools.islice(reach.walk([self.value], reach.nowhere), 0 if callable(self.value) else _PARTS):
            yield part
            if type(part) in (dict, tuple, *SEARCHED):
                yield from itertools.islice(part.values() if type(part) is dict else part, _PARTS)


def callers() -> list[FrameType]:
    """The user's innermost frames, and SciPy's among them, since some of its objects have caches too."""
    found, count = [], 0
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and count < _CALLERS:
        is_foreign = reach.is_foreign(package := package_with(frame.f_globals))
        if (is_foreign or package == "scipy") and is_rewritten(frame.f_code):
            found.append(frame)
            count += is_foreign
        frame = frame.f_back
    return found


def states(frame: FrameType) -> Iterator[list[Variable]]:
    """That of each object that the frame names, of its closure and of its module. In SciPy, only that of `self`."""
    own, variables = _code_of(frame), frame.f_locals
    is_users = reach.is_foreign(package_with(frame.f_globals))
    named = [*variables.values(), *map(frame.f_globals.get, own.co_names)] if is_users else [variables.get("self")]
    for value in named:
        if attributes := _attributes(value):
            methods = (member for base in type(value).__mro__ for member in vars(base).values())
            yield _assigned(attributes, "ATTR", [own, *_codes(methods)])
    if not is_users:
        return
    for name in own.co_varnames[: own.co_argcount + own.co_kwonlyargcount]:
        if type(variables.get(name)) is dict and name in uses_of(own, "FAST").written:
            yield [Variable(None, None, name, variables[name])]
    closures = (zip(own.co_freevars, function.__closure__ or (), strict=True) for function in running(frame.f_code))
    cells = [Variable(cell, None, name) for name, cell in itertools.chain.from_iterable(closures)]
    siblings = (value for cell in cells for value in introspection.contents(cell.holder).values())
    yield _assigned(cells, "DEREF", [own, *_codes(siblings)])
    used = [Variable(frame.f_globals, name, name) for name in frame.f_globals if not name.startswith("__")]
    neighbours = (x for x in frame.f_globals.values() if type(x) is FunctionType and x.__globals__ is frame.f_globals)
    yield _assigned(used, "GLOBAL", [own, *_codes(neighbours)])


def lasting(found: list[list[Variable]]) -> list[list[Variable]]:
    """Without the states of objects that only the running frames hold, which this call must have made."""

    def is_known(state: list[Variable]) -> bool:
        holder = state[0].holder
        is_module = type(holder) is dict and "__builtins__" in holder
        return is_module or issubclass(type(holder), type) or id(state[0].value if holder is None else holder) in known

    known = from_before
    if not all(map(is_known, found)):
        known = from_before | set(map(id, reach.changeable([*reach.held, *functions()])))
    return list(filter(is_known, found))


def names_read(frame: FrameType) -> set[str]:
    return {name for kind in ("ATTR", "GLOBAL", "DEREF", "FAST") for name in uses_of(_code_of(frame), kind).read}


def only_notes_result(frame: FrameType) -> bool:
    """Whether the statement that it is at ends by filing its value away, as in `log.append(norm(x - last))`."""
    here = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    instructions = list(dis.get_instructions(_code_of(frame)))
    start = max((k for k, each in enumerate(instructions) if each.positions == here), default=len(instructions))
    for each in instructions[start + 1 :]:
        if each.opname in ("POP_TOP", "STORE_ATTR"):
            return each.opname == "POP_TOP" or each.argval not in names_read(frame)
        if not each.opname.startswith(_IN_FORMULAS):
            break
    return False


def _code_of(frame: FrameType) -> CodeType:
    code: CodeType = frame.f_code.co_consts[-1].code
    return code


def _attributes(owner: Any) -> list[Variable]:
    if issubclass(type(owner), type):
        return [Variable(owner, name, name) for name in vars(owner) if reach.is_users(owner)]
    own = introspection.attributes_of(owner)
    slots = [Variable(owner, slot, slot.__name__) for slot in introspection.slots_of(type(owner))]
    return [*(Variable(own, name, name) for name in own), *slots]


def _codes(members: Iterator[Any]) -> Iterator[CodeType]:
    for member in members:
        for function in (member.fget, member.fset) if issubclass(type(member), property) else (member,):
            if type(function) is FunctionType and function.__name__ not in ("__init__", "__post_init__"):
                yield original_code(function)


def _assigned(variables: list[Variable], kind: str, codes: list[CodeType]) -> list[Variable]:
    """Those that the code assigns to, and the containers and arrays in which it assigns to an item."""
    stored, written, _ = (set().union(*names) for names in zip(*(uses_of(code, kind) for code in codes), strict=True))
    found, changed = [], stored | written
    for holder, key, name, _ in (variable for variable in variables if variable.name in changed):
        value = (vars if issubclass(type(holder), type) else introspection.contents)(holder).get(key)
        if name in stored or issubclass(type(value), np.ndarray | list | dict | set | collections.deque):
            found.append(Variable(holder, key, name, value))
    return found
