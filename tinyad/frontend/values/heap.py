"""Mutable Python state under staged control flow.

Variables, lists, dicts and objects are changed in place at compile time. An open region remembers the first state of
each one that is older than itself, so that it can report what it changed and undo it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from tinyad.frontend.stage import Region, builder, current, refuse
from tinyad.ir.location import Location


@dataclass(frozen=True)
class Marker:
    name: str


UNBOUND = Marker("unbound")
IRRELEVANT = Marker("never read on this path")


class Ambiguous(BaseException):
    """Staging needs to know which of these objects are one and the same. See `control.lists.resolve_aliasing`."""

    def __init__(self, aliases: list[Mutable], cause: str, location: Location) -> None:
        self.aliases, self.cause, self.location = aliases, cause, location


class Mutable:
    """Its contents are one immutable `state`, which control flow merges like any other value."""

    born: int
    origin: str | None = None  # for one of the caller's objects: "argument" or "captured"
    copied_from: Mutable | None = None  # for a derivative's copy of its argument
    aliases: list[Mutable] | None = None  # objects that may be this very object at run time
    stale = False  # an alias has changed since
    merged_at: Hashable = None  # the site of the loop that carried it
    is_cache_key = False  # a cached function was called on it or has read it, and would not see a change
    held_by: Any = None  # a run-time list that has a copy of the contents

    def begin_life(self, name: str = "") -> None:
        stage = current()
        self.born, self.address = stage.clock, stage.loop_memory.enrol(self, (stage.builder.location, type(self), name))

    def get_state(self) -> Any:
        raise NotImplementedError

    def set_state(self, state: Any) -> None:
        raise NotImplementedError

    def before_read(self) -> None:
        self.is_cache_key |= self.born < current().cached_since
        if self.stale:
            self.refuse_aliasing("this container may have been changed through another name")

    def refuse_aliasing(self, cause: str) -> NoReturn:
        raise Ambiguous(self.aliases or [self], cause, builder().location)

    def is_changeable(self) -> bool:
        """A derivative may change its arguments, since it drops the changes."""
        return not self.origin or (self.origin == "argument" and any(region.isolated for region in current().regions))

    def mark_copy_of(self, original: Mutable) -> None:
        self.copied_from = original

    def require_changeable(self) -> None:
        self.before_read()
        stage = current()
        if not self.is_changeable():
            refuse(
                "a compiled function cannot change a list, dict, attribute or variable that belongs to its caller",
                "Return the new value, or write into an array.",
            )
        if self.is_cache_key:
            refuse(
                "this changes something that a cached function has read or been given",
                "Remove the cache.",
            )
        if self.origin or self.copied_from is not None:
            stage.changed_inputs.setdefault(id(self), (self, stage.builder.location))

    def before_write(self) -> None:
        self.require_changeable()
        stage = current()
        for alias in self.aliases or [self]:
            if alias.held_by is not None:
                alias.held_by.keep_static(
                    "this changes an object in a list whose length is known only at run time",
                    "Hold the numbers in arrays, or build a new object.",
                )
            if alias is not self and not alias.stale:
                alias.stale = True
                stage.stale.append(alias)
        for region in stage.regions if stage.catching else ():
            if region.watched is not None and region.first_change is None and self.born < region.opened:
                region.first_change = len(region.watched.ops)
        if stage.regions and self.born < (region := stage.regions[-1]).opened and id(self) not in region.saved:
            region.saved[id(self)] = (self, self.get_state())

    def assign(self, state: Any) -> None:
        self.before_write()
        self.set_state(state)

    def may_be(self, other: Mutable) -> None:
        group = {id(member): member for member in (*(self.aliases or [self]), *(other.aliases or [other]))}
        members = list(group.values())
        for member in members:
            member.aliases = members
        self.origin = self.origin or other.origin
        self.copied_from = other.copied_from if self.copied_from is None else self.copied_from


class Cell(Mutable):
    """A variable."""

    def __init__(self, value: Any = UNBOUND, name: str = "", born: int | None = None) -> None:
        self.value, self.name = value, name
        self.begin_life(name)
        self.born = self.born if born is None else born

    def get_state(self) -> Any:
        return self.value

    def set_state(self, state: Any) -> None:
        self.value = state


@contextmanager
def open_region(**traits: Any) -> Iterator[Region]:
    """Undoes all changes to older objects on leaving, and notes them in the region."""
    stage = current()
    stage.clock += 1
    region = Region(stage.clock, **traits)
    stage.regions.append(region)
    try:
        yield region
    finally:
        stage.regions.pop()
        for key, (mutable, state) in region.saved.items():
            region.changes[key] = (mutable, mutable.get_state())
            mutable.set_state(state)


def control_regions_since(thing: Any) -> list[Region]:
    """The open branches and loops that are younger than the object, outermost first."""
    regions = current().regions
    return [r for r in regions if r.opened > thing.born and not r.isolated and r.watched is None]
