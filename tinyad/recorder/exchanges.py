"""Data that the function shares with one of the user's threads from before the call.

Such a thread is not followed, and needs no signal to take the argument from there and leave an answer. Either may be
gone again a moment later, so this goes by what the code on each side can do, as well as by what has changed. A thread
that only watches is let be, and so is one that only supplies data.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from tinyad.frontend.source import original_code
from tinyad.recorder import introspection, other_threads, reach
from tinyad.recorder.memory import identity_of
from tinyad.recorder.snapshots import Snapshot
from tinyad.recorder.uses import uses_of
from tinyad.recorder.watching import following

_CONTAINERS = (np.ndarray, list, dict, collections.deque)
_WRITE_ARGUMENTS = frozenset({"setitem", "copyto", "put", "heappush", "insort"})
_ASSIGN_ANYTHING = frozenset({"setattr", "globals", "vars", "__dict__"})


class _Side:
    """The names that the code of one side uses."""

    def __init__(self, codes: Iterable[CodeType], frames: Sequence[FrameType] = ()) -> None:
        self.stored: set[str] = set()
        self.written: set[str] = set()
        self.read = {name for frame in frames for name in frame.f_locals}
        self.writes_aliases = self.assigns_anything = False
        for code in codes:
            for kind in ("ATTR", "GLOBAL", "DEREF"):
                for own, found in zip((self.stored, self.written, self.read), uses_of(code, kind), strict=True):
                    own |= found
            self.written |= (aliases := uses_of(code, "FAST").written)
            aliases = aliases.difference(["self"], *(frame.f_locals for frame in frames if frame.f_code is code))
            has_out = any(type(names) is tuple and "out" in names for names in code.co_consts)
            self.writes_aliases |= bool(aliases) or has_out or not _WRITE_ARGUMENTS.isdisjoint(code.co_names)
            self.assigns_anything |= not _ASSIGN_ANYTHING.isdisjoint(code.co_names)


class Exchange:
    """Made as a recording begins. `reached` is what the function can get at, and `is_own` picks the user's packages."""

    def __init__(self, frames: Sequence[FrameType], reached: Sequence[Any], is_own: Callable[[str], bool]) -> None:
        self._frames, self._is_own = frames, is_own
        self._held = list(reach.walk(other_threads.variables_of(frames), is_own))
        ours = set(map(identity_of, reached))
        shared = [item for item in self._held if identity_of(item) in ours]
        namespaces = {id(introspection.attributes_of(item)) for item in shared}
        containers = [x for x in shared if issubclass(type(x), _CONTAINERS) and id(x) not in namespaces]
        self._containers = set(map(identity_of, containers))
        self._holders = [*frames, *shared, *(item for item in reached if type(item) is FunctionType)]
        self._snapshot, self._before = Snapshot(containers), _variables(self._holders)
        self._names, self._our_names = _names_in([*frames, *self._held, *reached]), _names_in(reached)

    def may_have_answered(self, was_sent: bool) -> bool:
        """Once the function has returned. `was_sent` says that the argument has gone to the thread through a queue."""
        followed = (x for x in following.functions() if self._is_own(following.package_of(x)))
        codes = {code for x in followed if x.__name__ != "__init__" for code in _nested(original_code(x))}
        ours, theirs = _Side(codes), _Side(self._their_code(besides=codes), self._frames)
        changed = set(map(identity_of, self._snapshot.changed()))
        old, now = {(name, id(value)) for name, value in self._before}, _variables(self._holders)
        renewed = {name for name, value in now if (name, id(value)) not in old}
        shared = {name for name, value in (*self._before, *now) if type(value) not in (bool, int)}

        def written_by(side: _Side) -> set[int]:
            named = {key for key in self._containers if self._names[key] & (side.written | side.stored)}
            in_hand = {key for key in changed if side is ours or self._names[key] & side.read}
            return named | in_hand if side.writes_aliases else named

        def assigned_by(side: _Side) -> set[str]:
            return shared & (side.stored | renewed if side.assigns_anything else side.stored)

        is_asked = was_sent or written_by(ours) or assigned_by(ours) & theirs.read
        answers = assigned_by(theirs) & ours.read & (renewed | ours.stored)
        filled = (self._our_names[key] for key in written_by(theirs) & (changed | written_by(ours)))
        return bool(is_asked and (answers or any(not names or names & ours.read for names in filled)))

    def _their_code(self, besides: set[CodeType]) -> list[CodeType]:
        """That of the frames, of the functions that they name, and so on. Another call of ours is no server."""
        functions: dict[str, list[CodeType]] = collections.defaultdict(list)
        for name, value in _variables([*self._frames, *self._held]):
            if type(value) is FunctionType and self._is_own(following.package_of(value)):
                functions[name] += _nested(original_code(value))
        codes = [code for frame in self._frames for code in _nested(frame.f_code) if code not in besides]
        for code in codes:
            names = (*code.co_names, *code.co_varnames, *code.co_freevars)
            codes += [callee for name in names for callee in functions.pop(name, ()) if callee not in besides]
        return codes


def _variables(holders: Iterable[Any]) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    for holder in holders:
        if type(holder) is FrameType:
            found += [(name, holder.f_globals.get(name)) for name in holder.f_code.co_names]
            found += holder.f_locals.items()
        elif type(holder) is FunctionType:
            cells = (introspection.contents(cell).get(None) for cell in holder.__closure__ or ())
            found += [*introspection.contents(holder).items(), *zip(holder.__code__.co_freevars, cells, strict=True)]
        elif issubclass(type(holder), type):
            found += vars(holder).items()
        else:
            slots = introspection.contents(holder) if introspection.slots_of(type(holder)) else {}
            found += [(getattr(slot, "__name__", ""), value) for slot, value in slots.items()]
            found += introspection.attributes_of(holder).items()
    return found


def _names_in(holders: Iterable[Any]) -> dict[int, set[str]]:
    names = collections.defaultdict(set)
    for name, value in _variables(holders):
        names[identity_of(value)].add(name)
    return names


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _nested(constant) if isinstance(constant, CodeType) else ()
