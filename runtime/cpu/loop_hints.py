"""What LLVM is told about a counted loop."""

from __future__ import annotations

from tinyad.ir.core import Op
from tinyad.runtime.cpu.loop_shapes import Shape


def loop_hints(loop: Op, shape: Shape, access_group: str) -> list[str]:
    hints = [f'!"llvm.loop.parallel_accesses", {access_group}'] if access_group else []
    if shape is Shape.SHORT:
        return [*hints, '!"llvm.loop.unroll.runtime.disable"']
    hints.append('!"llvm.loop.unroll.disable"')
    if loop.attrs.get("trips", 1000) <= 64:
        hints.append('!"llvm.loop.interleave.count", i32 1')
    return hints
