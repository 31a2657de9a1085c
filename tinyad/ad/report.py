"""What reverse mode decided, for `tinyad.explain`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tinyad.ir.core import Op, Value
from tinyad.ir.location import Location

if TYPE_CHECKING:
    from tinyad.ad.cut import Plan


@dataclass
class Kept:
    """Something that the forward sweep keeps for the reverse one."""

    kind: str
    value: Value
    location: Location
    forced_by: Op | None  # the write that stops it from being recomputed
    bytes: float = 0.0  # estimated, over one run of its scope


@dataclass
class Report:
    sizes: dict[int, float] = field(default_factory=dict)  # the call's integer arguments, by position
    kept: list[Kept] = field(default_factory=list)
    recomputed: list[Op] = field(default_factory=list)
    untaped: list[Op] = field(default_factory=list)  # loops whose iterations are each reversed as they run
    plans: list[Plan] = field(default_factory=list)
