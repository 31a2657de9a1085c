"""Stages a whole call: an IR function, the guards under which it applies, and how to build the caller's result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyad.frontend.array_inputs import is_on_gpu
from tinyad.frontend.containers import NODES, split
from tinyad.frontend.control import run_guarded, usable
from tinyad.frontend.guards import Matcher, Origin
from tinyad.frontend.inputs import Inputs
from tinyad.frontend.kinds import Choice, Ephemeral
from tinyad.frontend.lists import ListOfArrays
from tinyad.frontend.stage import Decisions, Diverged, Restart, Stage, refuse
from tinyad.frontend.values import Array, Scalar, Staged
from tinyad.ir.core import Function, Value

MAX_RESTARTS = 200

Entry = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
"""Stages the call, given the function and its arguments as the front end sees them."""
Exporter = Callable[[Sequence[Any]], Any]


@dataclass
class Program:
    function: Function
    match: Matcher
    export: Exporter  # from the IR function's results to the caller's
    is_traced: bool  # its guards do not cover all that it read, so it serves this call only


def stage_call(
    entry: Entry, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], decisions: Decisions
) -> Program:
    for _ in range(MAX_RESTARTS):
        stage = Stage(decisions)
        stage.inputs = Inputs(stage)
        try:
            with stage.active():
                return _stage_once(stage, entry, function, args, kwargs)
        except Restart:
            continue
    refuse(f"the function still had undecided lists or static values after {MAX_RESTARTS} passes")


def _stage_once(stage: Stage, entry: Entry, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
    inputs = stage.inputs
    roots = {"function": function, "args": args, "kwargs": kwargs}
    callee, staged_args, staged_kwargs = (inputs.value(Origin(name, v, name, True)) for name, v in roots.items())
    try:
        export = exporter(run_guarded(lambda: entry(callee, staged_args, dict(staged_kwargs))), stage.body.results)
    except Diverged:
        stage.body.results.clear()
        export = list
    stage.body.set_ops([*inputs.prelude.ops, *stage.body.ops])
    name = getattr(function, "__name__", type(function).__name__)
    return Program(Function(str(name), stage.body), inputs.guards.compile(inputs.expressions), export, stage.traced)


def exporter(value: Any, results: list[Value]) -> Exporter:
    """Adds the value's leaves to `results`."""
    position = len(results)
    if isinstance(usable(value), Scalar):
        results.append(value.value)
        convert = {"f": float, "i": int, "b": bool}[value.dtype.kind] if value.weak else value.dtype.type
        if value.weak:
            return lambda values: convert(values[position])
        # What NumPy gives as a scalar of its own, CuPy gives as a 0-d array.
        return lambda values: values[position] if is_on_gpu(values[position]) else convert(values[position])
    if isinstance(value, Array):
        results.append(value.buffer)
        return lambda values: values[position]
    if isinstance(value, Choice):
        results.append(value.tag)
        options = [exporter(option, results) for option in value.options]
        return lambda values: options[int(values[position])](values)
    if isinstance(value, ListOfArrays):
        refuse("a list of arrays that grew in a loop cannot be returned", "Return it stacked into one array.")
    if parts := split(value):
        structure, children = parts[0], [exporter(child, results) for child in parts[1]]
        build = NODES[structure.type].export
        if structure.python_type is tuple and len(children) == 2:  # value_and_grad, where every microsecond shows
            first, second = children
            return lambda values: (first(values), second(values))
        return lambda values: build(structure, [child(values) for child in children])
    if isinstance(value, Staged | Ephemeral):
        refuse("a compiled function cannot return a function, an iterator or a formatted string")
    return lambda values: value.copy() if isinstance(value, np.ndarray) else value
