"""Which variables a piece of bytecode reads and changes, by their names."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import NamedTuple

_TAKERS = frozenset({"pop", "popleft", "popitem"})
_MUTATORS = _TAKERS | {"append", "appendleft", "add", "extend", "insert", "update", "setdefault", "fill", "clear"}
_METHOD_LOADS = ("LOAD_METHOD", "LOAD_ATTR")


class Uses(NamedTuple):
    stored: set[str]
    written: set[str]  # in place
    read: set[str]  # other than to be written


@functools.lru_cache(maxsize=4096)
def uses_of(code: CodeType, kind: str) -> Uses:
    """`kind` is as in the instructions' names: FAST, DEREF, GLOBAL, NAME or ATTR."""
    instructions = list(dis.get_instructions(code))
    stored = {each.argval for each in instructions if each.opname == f"STORE_{kind}"}
    targets = [each.positions for each in instructions if each.opname in ("STORE_SUBSCR", "STORE_SLICE")]
    targets += [each.positions for each in instructions if each.opname in _METHOD_LOADS and each.argval in _MUTATORS]
    starts = {(span.lineno, span.col_offset) for span in targets if span}
    uses = Uses(stored, set(), set())
    for each in (each for each in instructions if each.opname.startswith(f"LOAD_{kind}")):
        if type(each.argval) is tuple:  # two loads in one, whose position is that of the first
            uses.written.add(each.argval[-1])
            uses.read.update(each.argval)
        else:
            is_target = each.positions and (each.positions.lineno, each.positions.col_offset) in starts
            (uses.written if is_target else uses.read).add(each.argval)
    uses.read.update(() if _TAKERS.isdisjoint(code.co_names) else uses.written)
    return uses
