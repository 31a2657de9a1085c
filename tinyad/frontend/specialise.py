"""Makes a staged integer static where it must be, as an axis or an index into a ragged list must.

That can be done if it depends only on integer arguments, extents and loop indices: staging starts again, with the
first two fixed at their present values and those loops unrolled.
"""

from __future__ import annotations

from typing import Any

from tinyad.frontend.stage import Restart, current, refuse
from tinyad.frontend.values import NEEDS_SOURCE, Scalar, Staged
from tinyad.ir.core import Constant, Value


def static(value: Any, what: str) -> Any:
    """`value` as a Python object, tuples and lists included. `what` names it, in case it must be refused."""
    if isinstance(value, tuple | list) and any(isinstance(item, Staged) for item in value):
        return tuple(static(item, what) for item in value)
    if not isinstance(value, Staged):
        return value
    try_to_make_static(value)
    advice = NEEDS_SOURCE if current().traced else "Compute it from integer arguments, shapes and constants alone."
    refuse(f"{what} must be known when compiling, but depends on run-time data", advice)


def try_to_make_static(value: Any) -> None:
    """Restarts staging if that would make `value` static, and returns otherwise."""
    if not isinstance(value, Scalar):
        return
    stage = current()
    indices = {region.index: region.site for region in stage.regions if region.index is not None}
    inputs, loops = set(), set()
    pending, seen = [value.value], set[Value]()
    while pending:
        source = pending.pop()
        if source in seen or isinstance(source, Constant):
            continue
        seen.add(source)
        if source in stage.inputs.integer_paths:
            inputs.add(stage.inputs.integer_paths[source])
        elif source in indices:
            loops.add(indices[source])
        elif source.op and source.op.kind.evaluate:
            pending += source.op.operands
        else:
            return
    decisions = stage.decisions
    if not (inputs <= decisions.static_inputs and loops <= decisions.unrolled_loops):
        decisions.static_inputs |= inputs
        decisions.unrolled_loops |= loops
        raise Restart
