"""The entries of the tape. Each is a linear map from the derivatives at its inputs to those at its outputs.

An entry says what its map is made of, and the sweep decides how the parts are applied: see `sweeps`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tinyad.recorder.formulas import Formula
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import Place

if TYPE_CHECKING:
    from tinyad.recorder.causes import Cause

Map = Callable[..., Any]


class Elementwise:
    """`saved` has the result and then the operands. Those that no slope needs have the value None."""

    __slots__ = ("formula", "inputs", "out", "saved")

    def __init__(self, formula: Formula, out: Place, inputs: Sequence[Place | None], saved: Sequence[Saved]) -> None:
        self.formula, self.out, self.inputs, self.saved = formula, out, inputs, saved


class Multilinear:
    """A sum of products of its inputs' elements, such as `sum` or `@`.

    `push(k, tangent, *saved)` is the share of input k in the result's tangent, and `pull(k, cotangent, *saved)` is its
    transpose.
    """

    __slots__ = ("inputs", "out", "pull", "push", "saved")

    def __init__(
        self, out: Place, inputs: Sequence[Place | None], push: Map, pull: Map, saved: Sequence[Saved]
    ) -> None:
        self.out, self.inputs, self.push, self.pull, self.saved = out, inputs, push, pull, saved


class Opaque:
    """Compiled code, or a function with a rule of its own.

    `push(tangents, saved)` and `pull(cotangents, saved)` each give a list, in which None stands for zero. They record
    their own work when they are given active values. `passes_nans` promises that a NaN goes where a derivative can.

    One that `may_tie` can have a pole, at repeated eigenvalues, and `narrowed(is_wanted)` is the entry for only some of
    its outputs. For a replay, `rerun(values)` gives the changes in the outputs at other values of `saved`, and the
    `push` and `pull` to use there.
    """

    __slots__ = ("inputs", "may_tie", "narrowed", "outputs", "passes_nans", "pull", "push", "rerun", "saved")

    def __init__(
        self,
        outputs: Sequence[Place | None],
        inputs: Sequence[Place | None],
        push: Map,
        pull: Map,
        saved: Sequence[Saved],
        rerun: Map | None = None,
        passes_nans: bool = False,
        may_tie: bool = False,
        narrowed: Map | None = None,
    ) -> None:
        self.outputs, self.inputs, self.push, self.pull, self.saved = outputs, inputs, push, pull, saved
        self.rerun, self.passes_nans, self.may_tie, self.narrowed = rerun, passes_nans, may_tie, narrowed


class Poison:
    """Values that depend on `inputs` in a way that has no rule."""

    __slots__ = ("cause", "inputs", "out")

    def __init__(self, out: Place, cause: Cause) -> None:
        self.out, self.inputs, self.cause = out, cause.inputs, cause


Entry = Elementwise | Multilinear | Opaque | Poison
