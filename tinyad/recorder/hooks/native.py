"""The commonest case of the commonest hooks, as native code. In Python each would cost many times the operation.

Each native hook leaves every other case to `otherwise`, which is the whole hook in Python. They use Python's C API
alone, but for reading an object's type and reference count.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import numpy as np

from tinyad.recorder import tape
from tinyad.recorder.last_results import NEAR
from tinyad.runtime.cpu import linker
from tinyad.runtime.cpu.llvm_text import WORD, Field, Module, Reg
from tinyad.runtime.symbols import python_function

Hook = Callable[..., Any]

_FLOATS, _INTEGERS = (float, np.float64), (int, bool, np.int64)
_SHARED = {name: getattr(tape, name) for name in ("positions", "taints", "kept", "records", "paused", "collect")}
_SHARED |= {kind.__name__: kind for kind in list[type]([*_FLOATS, *_INTEGERS, MethodType])}
_OWN = ("otherwise", "function", "table", "names")
_NUMBERS = ("code", "arity", "contrasts")
_FASTCALL_WITH_KEYWORDS = 0x82
_COUNT, _TYPE = Field(0, "i32"), Field(WORD, "ptr")
_TOP, _LIMIT = Field(tape.State.top.offset), Field(tape.State.limit.offset)
_ADDRESS, _POSITION = Field(0, "ptr"), Field(WORD)


class _Settings(ctypes.Structure):
    """What a hook is bound to. Its code can then be cached on disk, since it has no address in it."""

    _fields_ = (
        *((name, ctypes.py_object) for name in (*_SHARED, *_OWN)),
        ("state", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in _NUMBERS),
    )


class _Method(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("entry", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Body:
    """That of one hook, as it is written."""

    def __init__(self, module: Module, name: str) -> None:
        self.code, (bound, *self._given) = module.define(f"tinyad_{name}", "ptr", "ptr", "ptr", "i64", "ptr")
        self.args, self.count, self.keywords = self._given
        self._settings = self.code.call("ptr", "PyLong_AsVoidPtr", self.code.call("ptr", "PyTuple_GetItem", bound, 0))

    def __getitem__(self, name: str) -> Reg:
        return self._settings[Field(getattr(_Settings, name).offset, "i64" if name in _NUMBERS else "ptr")]

    def argument(self, index: Reg | int) -> Reg:
        return self.args.word(index).load("ptr")

    def forward_to(self, name: str) -> Reg:
        return self.code.call("ptr", "PyObject_Vectorcall", self[name], *self._given)

    def give_up_if(self, condition: Reg) -> None:
        with self.code.when(condition):
            self.code.give(self.forward_to("otherwise"))

    def give_borrowed(self, item: Reg) -> None:
        self.code.run("Py_IncRef", item)
        self.code.give(item)

    def is_one_of(self, item: Reg, kinds: tuple[type, ...]) -> Reg:
        return functools.reduce(Reg.__or__, (item[_TYPE].equals(self[kind.__name__]) for kind in kinds))

    def is_in(self, item: Reg, name: str) -> Reg:
        return self.code.call("i32", "PySet_Contains", self[name], item).equals(1)

    def is_any_paused(self) -> Reg:
        return self.code.call("i64", "PySet_Size", self["paused"]).differs(0)

    def by_id(self, result: str, function: str, table: str, item: Reg, *rest: Reg) -> Reg:
        """`function(table, id(item), *rest)`."""
        with self.code.when((key := self.code.call("ptr", "PyLong_FromVoidPtr", item)).equals(0), rarely=True):
            self.code.give(0)
        found = self.code.call(result, function, self[table], key, *rest)
        self.code.run("Py_DecRef", key)
        return found

    @contextmanager
    def finding(self, table: str, item: Reg) -> Iterator[Reg]:
        """The block runs if the table has the item's id."""
        with self.code.when((found := self.by_id("ptr", "PyDict_GetItemWithError", table, item)).differs(0)):
            yield found

    def recent(self, item: Reg) -> Reg:
        """The item's row of `tape.state.recent`."""
        row = (item.cast("ptrtoint", "i64") >> tape.RECENT_SHIFT) & (tape.RECENT - 1)
        return self["state"].offset(tape.State.recent.offset).word(row * 2)


def _arithmetic(hook: _Body) -> None:
    """`function` of one or two real numbers. If one is active, that leaves a record with the given `code`."""
    code = hook.code
    hook.give_up_if(hook.count.differs(hook["arity"]) | hook.keywords.differs(0))
    operands, positions = [hook.argument(0), hook.argument(hook.count - 1)], [code.variable(0), code.variable(0)]
    for k, (operand, position) in enumerate(zip(operands, positions, strict=True)):
        is_float = hook.is_one_of(operand, _FLOATS)
        hook.give_up_if(~(is_float | hook.is_one_of(operand, _INTEGERS)))
        with code.when(is_float & (hook.count > k)):
            row = hook.recent(operand)
            with code.when(row[_ADDRESS].differs(operand)):
                with hook.finding("positions", operand) as found:
                    position.set(code.call("i64", "PyLong_AsLongLong", found))
                row[_ADDRESS], row[_POSITION] = operand, position.get()
            position.set(row[_POSITION])
    with code.when((positions[0].get() | positions[1].get()).equals(0)):
        code.give(hook.forward_to("function"))
    hook.give_up_if(hook.is_any_paused())
    with code.when((result := hook.forward_to("function")).equals(0), rarely=True):
        code.give(0)
    with code.when(~hook.is_one_of(result, _FLOATS), rarely=True):  # a power may be complex
        code.run("Py_DecRef", result)
        code.give(hook.forward_to("otherwise"))
    values = [code.call("double", "PyFloat_AsDouble", operand) for operand in operands]
    has_constant = positions[0].get().equals(0) | positions[1].get().equals(0)
    with code.when(hook["contrasts"].differs(0) & has_constant & values[0].equals(values[1]), rarely=True):
        code.run("Py_DecRef", result)
        code.give(hook.forward_to("otherwise"))
    _record(hook, result, [*(position.get() for position in positions), *values])
    code.give(result)


def _record(hook: _Body, result: Reg, fields: list[Reg]) -> None:
    """As `tape.record` does."""
    code, state, records, kept = hook.code, hook["state"], hook["records"], hook["kept"]

    def fail_if(condition: Reg) -> None:
        with code.when(condition, rarely=True):
            code.run("Py_DecRef", result)
            code.give(0)

    fail_if(code.call("ptr", "PyErr_Occurred").differs(0))
    state[_TOP] = position = state[_TOP] + 1
    size = code.call("i64", "PyByteArray_Size", records)
    fail_if(code.call("i32", "PyByteArray_Resize", records, size + tape.RECORD.itemsize).differs(0))
    code.store_words(code.call("ptr", "PyByteArray_AsString", records).offset(size), [hook["code"], position, *fields])
    fail_if(code.call("i32", "PyList_Append", kept, result).differs(0))
    fail_if((number := code.call("ptr", "PyLong_FromLongLong", position)).equals(0))
    status = hook.by_id("i32", "PyDict_SetItem", "positions", result, number)
    code.run("Py_DecRef", number)
    fail_if(status.differs(0))
    row = hook.recent(result)
    row[_ADDRESS], row[_POSITION] = result, position
    with code.when(code.call("i64", "PyList_Size", kept) > state[_LIMIT], rarely=True):
        fail_if((done := code.call("ptr", "PyObject_CallNoArgs", hook["collect"])).equals(0))
        code.run("Py_DecRef", done)


def _comparison(hook: _Body) -> None:
    """Passes over two real numbers, unless they are floats that are near each other, or integers that may be keys."""
    first, second = operands = [hook.argument(0), hook.argument(1)]
    for operand in operands:
        hook.give_up_if(~hook.is_one_of(operand, (*_FLOATS, *_INTEGERS)))
    with hook.code.when(hook.is_one_of(first, _INTEGERS)):
        hook.give_up_if(hook.code.call("i32", "PyDict_Contains", hook["table"], first).equals(1))
    with hook.code.when(hook.is_one_of(first, _FLOATS) & hook.is_one_of(second, _FLOATS)):
        a, b = (hook.code.call("double", "PyFloat_AsDouble", operand) for operand in operands)
        hook.give_up_if((a - b).intrinsic("fabs") <= (a.intrinsic("fabs") + NEAR) * NEAR)
    hook.give_borrowed(first)


def _test(hook: _Body) -> None:
    """Passes over two objects, unless the class of either is in `table`."""
    for k in range(2):
        hook.give_up_if(hook.is_in(hook.argument(k)[_TYPE], "table"))
    hook.give_borrowed(hook.argument(0))


def _prune(hook: _Body) -> None:
    """Forgets the scalars that only `tape.kept` refers to, and gives the number left."""
    code, kept, alive = hook.code, hook["kept"], hook.code.variable(0)
    with code.counting(0, size := code.call("i64", "PyList_Size", kept)) as index:
        item = code.call("ptr", "PyList_GetItem", kept, index)
        is_dead = item[_COUNT].equals(1)
        with code.when(is_dead):
            hook.by_id("i32", "PyDict_DelItem", "positions", item)
            hook.recent(item)[_ADDRESS] = 0
        with code.when(~is_dead):
            code.run("Py_IncRef", item)
            code.call("i32", "PyList_SetItem", kept, alive.get(), item)
            alive.set(alive.get() + 1)
    code.call("i32", "PyList_SetSlice", kept, alive.get(), size, kept.like(0))
    code.give(code.call("ptr", "PyLong_FromLongLong", alive.get()))


def _require_plain(hook: _Body, owner: Reg, name: Reg) -> None:
    hook.give_up_if(~hook.is_in(owner[_TYPE], "table") | hook.is_in(name, "names"))


def _attribute(hook: _Body) -> None:
    """`getattr`, if the owner's class is in `table`, the name is not in `names`, and the owner is not tainted."""
    owner, name = hook.argument(0), hook.argument(1)
    _require_plain(hook, owner, name)
    with hook.code.when(hook.code.call("i64", "PyDict_Size", hook["taints"]) > 0), hook.finding("taints", owner):
        hook.code.give(hook.forward_to("otherwise"))
    hook.code.give(hook.code.call("ptr", "PyObject_GetAttr", owner, name))


def _set_attribute(hook: _Body) -> None:
    """`setattr`, if the owner's class is in `table` and the name is not in `names`."""
    value, owner, name = map(hook.argument, range(3))
    _require_plain(hook, owner, name)
    with hook.code.when(hook.code.call("i32", "PyObject_SetAttr", owner, name, value).differs(0)):
        hook.code.give(0)
    hook.give_borrowed(value)


def _resolve(hook: _Body) -> None:
    """What `table` has under a callable's id, or a method itself if its function stands for itself there."""
    callee = hook.argument(0)
    hook.give_up_if(hook.is_any_paused())
    with hook.code.when(hook.is_one_of(callee, (MethodType,))):
        function = hook.code.call("ptr", "PyMethod_Function", callee)
        with hook.finding("table", function) as found, hook.code.when(found.equals(function)):
            hook.give_borrowed(callee)
    with hook.finding("table", callee) as found:
        hook.give_borrowed(found)
    hook.code.give(hook.forward_to("otherwise"))


@functools.cache
def _methods() -> dict[str, _Method]:
    module = Module()
    for write in (_arithmetic, _comparison, _test, _prune, _attribute, _set_attribute, _resolve):
        write(_Body(module, write.__name__[1:]))
    entries = linker.load(module, {})
    methods = {name: _Method(b"hook", entry, _FASTCALL_WITH_KEYWORDS, None) for name, entry in entries.items()}
    python_function("Py_IncRef", None, ctypes.py_object)(methods)  # hooks may outlive this module
    return methods


def native_hook(name: str, **own: Any) -> Hook:
    """The one that is written by the function `_name`, with its settings."""
    settings = _Settings(**_SHARED, **own, state=ctypes.addressof(tape.state))
    bind = python_function("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    bound = tape.Bound((ctypes.addressof(settings), settings))
    hook: Hook = bind(ctypes.addressof(_methods()[f"tinyad_{name}"]), bound, None)
    return hook
