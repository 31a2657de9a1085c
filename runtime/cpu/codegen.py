"""Turns a function into an object file."""

from __future__ import annotations

import zlib

from tinyad.ir.core import Function
from tinyad.runtime.cpu import buffers, caches, control, outside, scalars, toolchain
from tinyad.runtime.cpu.emitter import Emitter, Unit
from tinyad.runtime.cpu.entry import BODY, define_entry
from tinyad.runtime.cpu.lifetimes import Lifetimes
from tinyad.runtime.cpu.loop_shapes import LoopShapes
from tinyad.runtime.cpu.native_code import NativeCode
from tinyad.runtime.cpu.outlining import emit_segment
from tinyad.runtime.cpu.segments import Segments
from tinyad.runtime.cpu.values import part_types

HANDLERS = scalars.HANDLERS | buffers.HANDLERS | control.HANDLERS | caches.HANDLERS | outside.HANDLERS


def generate(function: Function) -> NativeCode:
    shapes = LoopShapes(function)
    segments = Segments(function, shapes)
    unit = Unit(HANDLERS, emit_segment, caches.end_cache, Lifetimes(function, segments.outputs), shapes, segments)
    _define_body(unit, function)
    define_entry(unit.module, function)
    text = unit.module.text()
    source = zlib.compress(text.encode(), level=1)
    return NativeCode(toolchain.object_file(text), tuple(unit.sites), tuple(sorted(unit.libraries)), source)


def _define_body(unit: Unit, function: Function) -> None:
    """Takes the context, where to put the results, and the parts of each argument."""
    shared = {position for pair in function.overlaps for position in pair}
    parameters = []
    for position, arg in enumerate(function.body.args):
        types = part_types(arg.type)
        if arg.is_memref and position not in shared:
            types[1] += " noalias"
        parameters += types
    code, (context, results, *parts) = unit.module.define(
        BODY, "i1", "ptr", "ptr", *parameters, linkage="internal", attributes="noinline"
    )
    emitter, remaining = Emitter(unit, code, context), iter(parts)
    for arg in function.body.args:
        emitter.bind(arg, [next(remaining) for _ in part_types(arg.type)])
    emitter.block(function.body)
    words = [emitter.buffers[v].descriptor() if v.is_memref else [emitter.scalar(v)] for v in function.body.results]
    code.store_words(results, [word for result in words for word in result])
    emitter.finish()
