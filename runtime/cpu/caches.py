"""Cache stacks. A stack's state is a local structure that never escapes, so LLVM keeps it in registers."""

from __future__ import annotations

from collections.abc import Sequence

from tinyad.ir.core import Op, Value
from tinyad.ir.definition import OpDef
from tinyad.ir.ops import cache
from tinyad.ir.types import CacheType, MemRefType, ScalarType
from tinyad.runtime.cpu.emitter import Emitter, Handler
from tinyad.runtime.cpu.llvm_text import WORD, Field, Procedure, Reg
from tinyad.runtime.cpu.support.records import UNMANAGED, Block
from tinyad.runtime.cpu.values import load_words, part_types

_BLOCK, _DATA, _USED, _CAPACITY = Field(0, "ptr"), Field(8, "ptr"), Field(16), Field(24)
STATE_PARTS = [field.type for field in (_BLOCK, _DATA, _USED, _CAPACITY)]


def _element(stack: Value) -> ScalarType | MemRefType:
    assert isinstance(stack.type, CacheType)
    return stack.type.element


def entry_bytes(stack: Value) -> int:
    element = _element(stack)
    return element.dtype.itemsize if isinstance(element, ScalarType) else WORD * len(part_types(element))


def new_state(code: Procedure, parts: Sequence[Reg]) -> Reg:
    state = code.stack(f"{{{', '.join(STATE_PARTS)}}}")
    code.store_words(state, parts)
    return state


def _init(emitter: Emitter, op: Op) -> None:
    empty = map(emitter.code.constant, (UNMANAGED, 0, 0, 0), STATE_PARTS)
    emitter.stacks[op.result] = new_state(emitter.code, list(empty))


def end_cache(emitter: Emitter, stack: Value) -> None:
    state = emitter.stacks[stack]
    if isinstance(_element(stack), MemRefType):
        with emitter.code.counting(0, state[_USED], entry_bytes(stack)) as position:
            emitter.release(state[_DATA].offset(position).load("ptr"))
    emitter.count_tape(-state[_USED])
    emitter.release(state[_BLOCK])


def _push(emitter: Emitter, op: Op) -> None:
    code, (stack, value) = emitter.code, op.operands
    state, size = emitter.stacks[stack], entry_bytes(stack)
    used = state[_USED]
    with code.when(used + size > state[_CAPACITY], rarely=True):
        block = code.call("ptr", "tinyad_grow", emitter.context, state[_BLOCK], used)
        emitter.fail_if(block.equals(0), op, MemoryError, "cannot allocate room for the values that this code keeps")
        state[_BLOCK], state[_DATA], state[_CAPACITY] = block, block[Block.DATA], block[Block.CAPACITY]
    top = state[_DATA].offset(used)
    for position, part in enumerate(emitter.parts(value, _element(stack))):
        top.word(position).store(part, emitter.alias_tag("stack"))
    state[_USED] = used + size
    emitter.retain(value)
    emitter.count_tape(size)
    if value.is_memref:
        emitter.count_as_tape(emitter.buffers[value].block)


def _read(emitter: Emitter, op: Op, position: Reg) -> None:
    entry = emitter.stacks[op.operands[0]][_DATA].offset(position)
    emitter.bind(op.result, load_words(entry, part_types(op.result.type), emitter.alias_tag("stack")))


def _pop(emitter: Emitter, op: Op) -> None:
    """The cache's reference to a buffer passes to the result."""
    state, size = emitter.stacks[op.operands[0]], entry_bytes(op.operands[0])
    state[_USED] -= size
    _read(emitter, op, state[_USED])
    emitter.count_tape(-size)


def _at(emitter: Emitter, op: Op) -> None:
    _read(emitter, op, emitter.scalar(op.operands[1]) * entry_bytes(op.operands[0]))
    emitter.retain(op.result)


HANDLERS: dict[OpDef, Handler] = {cache.init: _init, cache.push: _push, cache.pop: _pop, cache.at: _at}
