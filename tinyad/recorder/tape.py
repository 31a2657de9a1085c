"""The tape, and the side table that says which Python objects are active.

Every active float has a *position*, counted from 1 for the life of the process. 0 stands for a constant. A scalar
operation leaves a packed record, and anything else an `Entry`. There is one tape for all recordings, whether they nest
or run side by side in threads, and each sweeps the stretch that was written while it lasted.
"""

from __future__ import annotations

import copy
import ctypes
import itertools
import struct
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinyad.driver.dispatch import RECORDINGS
from tinyad.recorder.watching.rewriting import HOOKS

if TYPE_CHECKING:
    from tinyad.recorder.entries import Entry, Opaque

RECORD = np.dtype([("code", "i8"), ("out", "i8"), ("positions", "i8", 2), ("values", "f8", 2)])
"""`code` names the function, and the last two fields describe its operands."""
ENTRY = 0
"""The code of a record that marks the place of an entry."""
RECENT, RECENT_SHIFT = 256, 5
"""The rows of `State.recent`, and the low bits of an id that play no part in choosing one."""
_BATCH, _CHUNK_BYTES = 1024, 1 << 19

pack = struct.Struct("=qqqqdd").pack
records = bytearray()
positions: dict[int, Any] = {}
"""By the id of a scalar. That of a complex number is complex, with a position for each part."""
taints: dict[int, Any] = {}
"""By the id of an object that native code made from active values, such as a string: why it has no derivative."""
kept: list[Any] = []
_tainted: list[Any] = []
"""These keep alive the objects in those two tables, whose ids would otherwise be used again."""
paused: set[int] = set()
"""The threads in which hooks do nothing but the plain operation."""
TICKERS: list[Callable[[], None]] = []
"""Called every so often as the tape grows."""


class Bound(tuple[Any, ...]):
    """The `__self__` of a native hook."""


class Chunk(NamedTuple):
    records: Any
    entries: list[Entry]


class Stretch:
    """What is written between two points in time."""

    def __init__(self) -> None:
        self.base = self.end = state.top  # its own positions are those above `base`, up to `end`
        self.thread = threading.get_ident()
        self.chunks: list[Chunk] = []
        self.arguments: list[tuple[Any, Any]] = []  # the place and the value of each that is differentiated
        self.has_ended = False
        self.holds_sweeps = False  # so that its own derivatives are higher ones
        self.holds_limits = False  # so that it has blanks, which only a replay fills
        self.skipped: set[Entry] = set()  # known to lie on no path from the stretch's inputs to its outputs
        self.narrowed: dict[Entry, Opaque] = {}  # what stands for an entry that has such a path from only some outputs
        self.sides: dict[Entry, tuple[Entry, ...]] = {}  # what stands for an entry on either side of a kink

    def on_side(self, side: int) -> Stretch:
        def chosen(entries: list[Entry]) -> list[Entry]:
            return [self.sides[entry][side] if entry in self.sides else entry for entry in entries]

        return self.with_chunks([Chunk(records, chosen(entries)) for records, entries in self.chunks])

    def with_chunks(self, chunks: list[Chunk]) -> Stretch:
        stretch = copy.copy(self)
        stretch.chunks, stretch.sides = chunks, {}
        stretch.skipped, stretch.narrowed = set(self.skipped), dict(self.narrowed)
        return stretch


class State(ctypes.Structure):
    """`hooks.native` shares it."""

    _fields_ = (
        ("top", ctypes.c_int64),  # the last position given out
        ("limit", ctypes.c_int64),  # for the length of `kept`
        ("recent", ctypes.c_int64 * (2 * RECENT)),  # a cache of `positions`: rows of an id and its position, or 0
        ("may_be_replayed", ctypes.c_bool),  # since a decomposition may have met a tie; see `sweeps.ties`
    )


state = State(0, _BATCH)
_recent = memoryview(state.recent).cast("B").cast("q")
lock = threading.RLock()
open_stretches: list[Stretch] = RECORDINGS
_entries: dict[int, Entry] = {}
_serials = itertools.count(1)


def reserve(count: int) -> int:
    """The first of so many new positions."""
    top = state.top = state.top + count  # no call, so no other thread gets in between
    return int(top) - count + 1


def append(entry: Entry) -> None:
    _entries[serial := next(_serials)] = entry
    records.extend(pack(ENTRY, state.top, serial, 0, 0.0, 0.0))
    for tick in TICKERS:
        tick()


def record(code: int, result: Any, first: int, second: int, x: Any, y: Any) -> None:
    position = reserve(1)
    records.extend(pack(code, position, first, second, x, y))
    activate(result, position)


def activate(scalar: Any, position: Any) -> None:
    """The scalar must be a new object."""
    if (key := id(scalar)) not in positions:
        kept.append(scalar)
    positions[key] = position
    _recent[2 * (key >> RECENT_SHIFT & RECENT - 1)] = 0
    if len(kept) > state.limit:
        collect()


def taint(value: Any, cause: Any) -> None:
    if id(value) not in taints:
        taints[id(value)] = cause
        _tainted.append(value)
        if not len(_tainted) % _BATCH:
            _forget_taints()


def _forget_taints() -> None:
    """Those of objects that have no more references than a new one in the same list has."""
    with lock:
        batch = [*_tainted[: (count := len(_tainted))], object()]
        del _tainted[:count]
        *counts, least = map(sys.getrefcount, batch)
        for value, references in zip(batch, counts, strict=False):
            _tainted.append(value) if references > least else taints.pop(id(value))


def collect() -> None:
    """Forgets the scalars that the program has dropped."""
    state.limit = 2 * HOOKS["prune"]() + _BATCH
    if len(records) > _CHUNK_BYTES:
        seal()
    for tick in TICKERS:
        tick()


def seal() -> None:
    """Hands what has been written to the stretches that are open."""
    with lock:
        if size := len(records):
            chunk = np.frombuffer(records[:size], RECORD)
            del records[:size]
            serials = chunk["positions"][chunk["code"] == ENTRY, 0].tolist() if _entries else []
            sealed = Chunk(chunk, list(map(_entries.pop, serials)))
            for stretch in open_stretches:
                if not stretch.has_ended:
                    stretch.chunks.append(sealed)


def end(stretch: Stretch) -> None:
    """It stays open for a while, during which other threads may write."""
    with lock:
        seal()
        stretch.end, stretch.has_ended = state.top, True


def is_recording() -> bool:
    return bool(open_stretches) and not (paused and threading.get_ident() in paused)


class Pause:
    """A context in which this thread is paused, or is not. It is a class since `contextlib` may be being followed."""

    def __init__(self, is_paused: bool = True) -> None:
        self._is_paused = is_paused

    def __enter__(self) -> None:
        self._was_paused = threading.get_ident() in paused
        (paused.add if self._is_paused else paused.discard)(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        (paused.add if self._was_paused else paused.discard)(threading.get_ident())


def clear() -> None:
    for table in (positions, taints, kept, _tainted, records, _entries):
        table.clear()
    state.limit, state.may_be_replayed = _BATCH, False
    ctypes.memset(state.recent, 0, ctypes.sizeof(state.recent))
