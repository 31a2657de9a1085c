"""Chooses the grid and the scratch memory for one launch, from the sizes that it meets."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyad.ir.core import Op, Value
from tinyad.ir.types import ScalarType
from tinyad.runtime.cuda.codegen import KernelCode
from tinyad.runtime.cuda.device import Device
from tinyad.runtime.cuda.memory import held_by
from tinyad.runtime.cuda.nests import levels
from tinyad.runtime.cuda.plan import Kernel
from tinyad.runtime.cuda.prelude import BLOCK, WARP
from tinyad.runtime.cuda.storage import Home
from tinyad.runtime.cuda.writer import field_types

WORD = np.dtype(np.int64)
_BUSY_THREADS = 1024  # on each multiprocessor, to hide the latency of memory
_WAVES = 4  # without scratch memory, more threads than that cost nothing, and even out the load
_MAX_SCRATCH = 1 << 30  # bytes for one launch, unless a single team needs more
_UNKNOWN_TRIPS = 1 << 14  # a guess costs less than waiting for the device

Number = Callable[[Value], Any]
"""The number that the host has for a value, or None if only the device has it."""


class Room(NamedTuple):
    """How much each thread may push on a stack, and take from its heap. A call that needs more is repeated."""

    stack_depth: int
    heap_words: int

    @staticmethod
    def first(kernel: Kernel) -> Room:
        return Room(32, 256) if kernel.is_parallel else Room(1 << 14, 1 << 17)


class Settings(NamedTuple):
    """The arguments that are not values of the IR."""

    team_size: int
    team_count: int
    stack_depth: int
    heap_words: int
    heap: int
    status: int
    max_iterations: int


class Launch(NamedTuple):
    team_size: int
    team_count: int
    scratch_words: dict[Value | None, int]  # for each buffer and stack. None stands for the heap

    def grid(self) -> tuple[int, int]:
        """Blocks, and threads in each. Shuffles need whole warps."""
        threads = self.team_size * self.team_count
        return -(-threads // BLOCK), min(BLOCK, -(-threads // WARP) * WARP)


class Launcher:
    def __init__(self, kernel: Kernel, code: KernelCode) -> None:
        self.code, self.storage = code, code.storage
        self._nest = levels(kernel.ops[0]) if kernel.is_parallel else []
        inner = [levels(loop) for loop in self.storage.team_loops]
        known = self.storage.is_known_to_host
        self._inner = [nest for nest in inner if all(known(bound) for level in nest for bound in level.operands[:2])]
        self._is_ragged = len(self._inner) < len(inner)
        self._buffers = {
            buffer: home for buffer, home in self.storage.homes.items() if home in (Home.THREAD, Home.TEAM)
        }
        loops = [*self._nest, *(level for nest in self._inner for level in nest)]
        sizes = [size for buffer in self._buffers if buffer.op for size in buffer.op.operands]
        self.steering = list(dict.fromkeys([*(bound for loop in loops for bound in loop.operands[:3]), *sizes]))
        """All the values that `choose` asks about."""

    def choose(self, device: Device, number: Number, room: Room) -> Launch:
        points, busy = max(_points(self._nest, number), 1), device.processors * _BUSY_THREADS
        members = self.team_size(points, busy, number) if self.storage.team_loops else 1
        words = self._words_for_a_team(members, number, room)
        teams = self.team_count(points, busy * (1 if words else _WAVES) // members)
        if total := sum(words.values()):
            affordable = min(_MAX_SCRATCH, device.memory // 16) // (total * WORD.itemsize)
            teams = min(teams, affordable // WARP * WARP or max(affordable, 1))
        if self.code.sums_columns and teams < points:
            teams -= teams % min(_points(self._nest[1:], number), teams)
        return Launch(members, teams, {value: count * teams for value, count in words.items()})

    def team_count(self, points: int, enough: int) -> int:
        return max(min(points, enough), 1)

    def team_size(self, points: int, busy: int, number: Number) -> int:
        """Teams make up for too few points, and read long rows in order. Single threads share out sums better."""
        width = max((_points(nest, number) for nest in self._inner), default=0)
        if points >= busy // 2:
            return WARP if width >= 2 * WARP and not self.code.sums_over_warps else 1
        if width >= 2 * BLOCK and points * WARP < busy:
            return BLOCK
        return WARP if self._is_ragged or width >= WARP // 2 else 1

    def _words_for_a_team(self, members: int, number: Number, room: Room) -> dict[Value | None, int]:
        words: dict[Value | None, int] = {None: room.heap_words} if self.storage.has_heap else {}
        for buffer, home in self._buffers.items():
            assert buffer.op
            count = math.prod([max(number(size), 0) for size in buffer.op.operands])
            words[buffer] = _words(count * (members if home is Home.THREAD else 1), buffer.memref.element)
        for stack in self.storage.stacks:
            held = held_by(stack)
            is_number = isinstance(held, ScalarType)
            words[stack] = _words(room.stack_depth, held) if is_number else room.stack_depth * len(field_types(held))
        return words


def _words(count: int, element: Any) -> int:
    return -(-count * int(element.dtype.itemsize) // WORD.itemsize)


def _points(nest: list[Op], number: Number) -> int:
    count = 1
    for loop in nest:
        lower, upper, step = map(number, loop.operands[:3])
        count *= _UNKNOWN_TRIPS if lower is None or upper is None else max(-((lower - upper) // step), 0)
    return count
