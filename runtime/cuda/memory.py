"""Buffers, views and stacks inside a kernel."""

from __future__ import annotations

import math

from tinyad.ir.core import Op, Value
from tinyad.ir.definition import accessed
from tinyad.ir.ops import memref
from tinyad.ir.types import CacheType, MemRefType, ScalarType
from tinyad.runtime.cuda.scalars import c_type
from tinyad.runtime.cuda.signature import Role
from tinyad.runtime.cuda.storage import Home, Storage
from tinyad.runtime.cuda.writer import CBuffer, Writer, field_types, product


def held_by(stack: Value) -> ScalarType | MemRefType:
    assert isinstance(stack.type, CacheType)
    return stack.type.element


class Memory:
    """Expects the variables `thread`, `threads`, `team`, `teams`, `member` and `members` in the kernel."""

    def __init__(self, out: Writer, storage: Storage) -> None:
        self.out, self.storage = out, storage
        self._stacks: dict[Value, tuple[str, str]] = {}  # the bottom, and the height

    def start_heap(self) -> None:
        if self.storage.has_heap:
            self.out.line("i64 heap_used = 0;")

    def element(self, access: Op) -> str:
        value, indices = accessed(access)
        buffer = self.out.buffers[value]
        return f"{buffer.pointer}[{buffer.offset([self.out.scalar(index) for index in indices])}]"

    def load(self, op: Op) -> None:
        self.out.scalars[op.result] = self.out.variable(c_type(op.result.scalar), self.element(op))

    def dim(self, op: Op) -> None:
        self.out.scalars[op.result] = self.out.buffers[op.operands[0]].sizes[op.attrs["axis"]]

    def alloc(self, op: Op) -> None:
        out, type, home = self.out, op.result.memref, self.storage.homes[op.result]
        element, sizes = c_type(type.element), [out.scalar(size) for size in op.operands]
        count, spacing = product(*sizes), "1"
        if home is Home.LOCAL:
            pointer = out.fresh("local")
            out.line(f"{element} {pointer}[{max(math.prod(extent or 0 for extent in type.shape), 1)}];")
        elif home is Home.HEAP:
            pointer = out.variable(f"{element}*", f"({element}*){self._from_heap(op, sizes)}")
        else:
            first, spacing = "thread", "threads"
            if home is Home.TEAM:
                first = f"(members == 1 ? team : team * {count})"
                spacing = out.variable("i64", "members == 1 ? teams : 1")
            pointer = out.variable(f"{element}*", f"{out.parameter(f'{element}*', Role.SCRATCH, op.result)} + {first}")
        out.buffers[op.result] = CBuffer.dense(pointer, sizes, spacing)
        if op.attrs.get("zeroed"):
            first, step = ("member", "members") if home is Home.TEAM else ("0", "1")
            clearing = f"for (i64 k = {first}; k < {count}; k += {step}) {pointer}[{product('k', spacing)}] = 0;"
            out.line(f"team_sync(members); {clearing} team_sync(members);" if home is Home.TEAM else clearing)

    def _from_heap(self, op: Op, sizes: list[str]) -> str:
        out, room = self.out, self.out.setting("heap_words")
        # In floating point, so that an absurd size cannot wrap around to a small one.
        share = f"{op.result.memref.element.dtype.itemsize / 8}"
        words = out.variable("double", f"ceil({product(share, *sizes)})")
        out.fail_unless(f"heap_used + {words} <= {room}", op)
        start = out.variable("i64*", f"{out.setting('heap', 'i64*')} + thread * {room} + heap_used")
        out.line(f"heap_used += (i64){words};")
        return start

    def view(self, op: Op) -> None:
        out, parts = self.out, memref.view_parts(op)
        source = out.buffers[parts.source]
        start = f"{source.pointer} + {source.offset([out.scalar(offset) for offset in parts.offsets])}"
        moves: list[list[str]] = [[] for _ in parts.sizes]
        for v, a, step in parts.steps:
            moves[v].append(product(out.scalar(step), source.strides[a]))
        out.buffers[op.result] = CBuffer(
            out.variable(field_types(op.result.type)[0], start),
            [out.variable("i64", f"extent({out.scalar(size)})") for size in parts.sizes],
            [out.variable("i64", " + ".join(move) or "0") for move in moves],
            source.spacing,
        )

    def reshape(self, op: Op) -> None:
        source, sizes = self.out.buffers[op.operands[0]], [self.out.scalar(size) for size in op.operands[1:]]
        self.out.buffers[op.result] = CBuffer.dense(source.pointer, sizes, source.spacing)

    def reinterpret(self, op: Op) -> None:
        source, type = self.out.buffers[op.operands[0]], field_types(op.result.type)[0]
        self.out.buffers[op.result] = source._replace(pointer=self.out.variable(type, f"({type}){source.pointer}"))

    # Each thread has its own stacks, interleaved with its neighbours'. A buffer takes one word for each field.

    def init(self, op: Op) -> None:
        held = held_by(op.result)
        type = f"{c_type(held)}*" if isinstance(held, ScalarType) else "i64*"
        bottom = self.out.variable(type, f"{self.out.parameter(type, Role.SCRATCH, op.result)} + thread", "stack")
        self._stacks[op.result] = bottom, self.out.variable("i64", "0", "height")

    def push(self, op: Op) -> None:
        stack, value = op.operands
        height = self._stacks[stack][1]
        self.out.fail_unless(f"{height} < {self.out.setting('stack_depth')}", op)
        for slot, field in zip(self._slots(stack, height), self.out.fields(value, held_by(stack)), strict=True):
            self.out.line(f"{slot} = {'(i64)' if value.is_memref else ''}{field};")
        self.out.line(f"{height}++;")

    def pop(self, op: Op) -> None:
        height = self._stacks[op.operands[0]][1]
        self.out.line(f"{height}--;")
        self._read(op, height)

    def at(self, op: Op) -> None:
        self._read(op, self.out.scalar(op.operands[1]))

    def _read(self, op: Op, position: str) -> None:
        fields = zip(field_types(op.result.type), self._slots(op.operands[0], position), strict=True)
        self.out.bind(op.result, [self.out.variable(type, f"({type}){slot}") for type, slot in fields])

    def _slots(self, stack: Value, position: str) -> list[str]:
        bottom, width = self._stacks[stack][0], len(field_types(held_by(stack)))
        entries = [f"({position} * {width} + {k})" for k in range(width)] if width > 1 else [position]
        return [f"{bottom}[{entry} * threads]" for entry in entries]
