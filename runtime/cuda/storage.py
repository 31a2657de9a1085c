"""Decides where the buffers that a kernel makes for itself live, and whether its threads can work in teams.

A *team* of threads takes one iteration of a kernel's loop, and shares out the parallel loops inside it. Everything else
in the iteration is computed alike by each member, and written by the first.
"""

from __future__ import annotations

import math
from enum import Enum, auto

from tinyad.ir.core import Op, Value, used_values, walk
from tinyad.ir.ops import cache, memref
from tinyad.runtime.cuda.nests import levels, wide_loops
from tinyad.runtime.cuda.plan import Kernel

_MAX_LOCAL_ELEMENTS = 64


class Home(Enum):
    LOCAL = auto()  # a C array, which may become registers
    THREAD = auto()  # scratch memory, sized by the host. Neighbouring threads interleave their elements
    TEAM = auto()  # the same, with one buffer for each team
    HEAP = auto()  # cut from the thread's own heap, since its size or its lifetime is not known in advance


def root(buffer: Value) -> Value:
    while (op := buffer.op) and op.kind.is_view:
        buffer = op.operands[0]
    return buffer


class Storage:
    def __init__(self, kernel: Kernel, on_device: set[Value]) -> None:
        inside = walk(kernel.ops)
        carriers = [op for op in inside if op.regions or op.kind is cache.push]
        self.escaping = {root(value) for op in carriers for value in used_values(op) if value.is_memref}
        self._known_to_host = set(kernel.inputs) - on_device
        self.homes = {op.result: self._home(op) for op in inside if op.kind is memref.alloc}
        self.stacks = [op.result for op in inside if op.kind is cache.init]
        self.has_heap = Home.HEAP in self.homes.values()

        self.team_loops: list[Op] = []
        if kernel.is_parallel and not self.stacks and not self.has_heap:
            self.team_loops = list(wide_loops(levels(kernel.ops[0])[-1].body.ops))
        shared_out = walk(self.team_loops)
        reached = {root(value) for op in shared_out for value in op.operands if value.is_memref}
        for buffer in self.homes.keys() - {result for op in shared_out for result in op.results}:
            if buffer in reached:
                self.homes[buffer] = Home.TEAM

    def _home(self, alloc: Op) -> Home:
        shape = alloc.result.memref.shape
        if alloc.result in self.escaping or not all(map(self.is_known_to_host, alloc.operands)):
            return Home.HEAP
        count = math.prod(math.inf if extent is None else extent for extent in shape)
        return Home.LOCAL if count <= _MAX_LOCAL_ELEMENTS else Home.THREAD

    def is_known_to_host(self, value: Value) -> bool:
        return value.owner is None or value in self._known_to_host

    def is_per_thread(self, buffer: Value) -> bool:
        return self.homes.get(root(buffer), Home.TEAM) is not Home.TEAM

    def frees_heap(self, loop: Op) -> bool:
        """Whether the loop takes memory from the heap, and none of it outlives the iteration."""
        made = [r for op in loop.walk() for r in op.results if self.homes.get(r) is Home.HEAP]
        return bool(made) and self.escaping.isdisjoint(made)
