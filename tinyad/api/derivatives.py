"""Stages a derivative: the function goes inside an `ad.forward` or `ad.reverse` op, which the pipeline expands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinyad.analysis.cache_tests import cache_test
from tinyad.frontend.calls import call
from tinyad.frontend.control import outlives, run_guarded, usable
from tinyad.frontend.control.export import exporter
from tinyad.frontend.control.iteration import unpack
from tinyad.frontend.control.lists import ListOfArrays, RunTimeList
from tinyad.frontend.control.packed_lists import pack
from tinyad.frontend.control.specialise import static
from tinyad.frontend.stage import Diverged, Region, builder, current, fail, refusal, refuse
from tinyad.frontend.values import Array, dtypes, ir_value, kinds, number_type, scalar
from tinyad.frontend.values.complexes import holds_complex
from tinyad.frontend.values.containers import leaves, map_leaves, materialised, mutables, split
from tinyad.frontend.values.heap import open_region
from tinyad.frontend.values.kinds import Choice
from tinyad.ir.core import Block, Op, Value, with_callees
from tinyad.ir.definition import Effect, OpDef
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.ops import ad, extern, func, memref
from tinyad.lib.core import arrays


def is_float(leaf: Any) -> bool:
    typed = leaf if isinstance(leaf, Array) else number_type(leaf)
    return typed is not None and typed.dtype.kind == "f"


def float_leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if is_float(leaf)]


def with_floats(tree: Any, replacements: Iterator[Any], otherwise: Callable[[Any], Any] | None = None) -> Any:
    """The tree with its float leaves replaced, in order, and `otherwise` applied to the rest."""
    # its length is an integer leaf, which `otherwise` must not replace
    if isinstance(tree, RunTimeList) and not isinstance(tree, ListOfArrays):
        made = map_leaves(lambda leaf: next(replacements) if is_float(leaf) else leaf, tree)
        return _floats_only(made) if otherwise else made
    if parts := split(tree):
        return parts[0].build([with_floats(child, replacements, otherwise) for child in parts[1]])
    return next(replacements) if is_float(tree) else otherwise(tree) if otherwise else tree


def _floats_only(items: RunTimeList) -> RunTimeList:
    """The list with None in the place of its integers."""
    columns, kept = iter(items.columns), []

    def visit(kind: kinds.Kind) -> kinds.Kind:
        if isinstance(kind, kinds.Compound):
            return replace(kind, children=tuple(map(visit, kind.children)))
        own = [next(columns) for _ in kind.types()]
        if isinstance(kind, kinds.Fixed) or (isinstance(kind, kinds.Number) and kind.type.dtype.kind != "f"):
            return kinds.Fixed(None)
        kept.extend(own)
        return kind

    return RunTimeList(visit(items.kind), items.length, kept, items.site)


def as_differentiable(argument: Any) -> Any:
    """An int or an int array that is named for differentiation counts as float64."""
    if isinstance(usable(argument), Array):
        return argument if is_float(argument) else arrays.cast(argument, dtypes.FLOAT)
    if (given := number_type(argument)) and not is_float(argument):
        return scalar(ir_value(argument, dtypes.FLOAT), weak=given.weak)
    if given is None and split(argument) is None:
        fail(TypeError, f"cannot differentiate with respect to a {call(type, argument).__name__}")
    return argument


def seeds_for(tree: Any, given: Any, what: str) -> list[Any]:
    """The leaves of `given` that match the float leaves of `tree`, in their dtypes. None stands for zeros."""
    if isinstance(tree, RunTimeList):
        return _column_seeds(tree, given, what)
    parts = split(tree)
    if parts is None:
        return [_seed(tree, given, what)] if is_float(tree) else []
    structure, children = parts
    if given is None:
        return [seed for child in children for seed in seeds_for(child, None, what)]
    if isinstance(tree, tuple | list):
        others = unpack(given, len(children))
    else:
        found = split(given)
        if found is None or set(found[0].keys) != set(structure.keys):
            fail(TypeError, f"a {what} must have the structure of its value")
        by_key = dict(zip(found[0].keys, found[1], strict=True))
        others = [by_key[key] for key in structure.keys]
    return [seed for child, other in zip(children, others, strict=True) for seed in seeds_for(child, other, what)]


def _column_seeds(items: RunTimeList, given: Any, what: str) -> list[Any]:
    row = items.kind
    is_table = isinstance(row, kinds.Compound) and issubclass(row.structure.python_type, tuple | list)
    is_table = is_table and all(isinstance(part, kinds.Number) for part in list(kinds.walk(row))[1:])
    if given is not None and not is_table and not isinstance(items.kind, kinds.Number):
        items.keep_static(f"a {what} cannot be matched with this list of containers", "Use arrays.")
    seeds = []
    for position, column in enumerate(items.columns):
        if is_float(column):
            seeds.append(seed := _seed(column, None, what))
            if given is not None:
                numbers = call(map, call(operator.itemgetter, position), given) if is_table else given
                used = seed[: items.size()]  # a column may have room for more items
                used[...] = _seed(used, call(list, numbers) if is_table else numbers, what)
    return seeds


def _seed(leaf: Any, given: Any, what: str) -> Any:
    model = arrays.as_array(leaf)
    seed = arrays.as_array(call(np.zeros_like, model) if given is None else given, model.dtype)
    arrays.require_shape(seed.shape, model.shape, f"a {what} of shape {{}} was given for a value of shape {{}}")
    return materialised(seed) if isinstance(leaf, Array) else arrays.unwrapped(seed)


@dataclass(frozen=True)
class _Layout:
    """How a leaf becomes an IR value. An array goes in memory order, so that its strides stay known."""

    leaf: Any
    order: tuple[int, ...]

    def lower(self, like: Any) -> Value:
        if isinstance(self.leaf, Array):
            return arrays.transpose(like, self.order).buffer
        return ir_value(arrays.unwrapped(like) if isinstance(like, Array) else like, self._number_type().dtype)

    def lift(self, value: Value, writable: bool = True) -> Any:
        if not isinstance(self.leaf, Array):
            return scalar(value, *self._number_type())
        shape = [self.leaf.shape[axis] for axis in self.order]
        builder().create(memref.assume_shape, [value, *map(ir_value, shape)])
        ordered = Array(shape, self.leaf.dtype, value, writable)
        return arrays.transpose(ordered, [self.order.index(axis) for axis in range(len(shape))])

    def _number_type(self) -> dtypes.NumberType:
        given = number_type(self.leaf)
        assert given
        return given


def _layouts(tree: Any, in_memory_order: bool) -> list[_Layout]:
    def order(leaf: Any) -> tuple[int, ...]:
        return () if not isinstance(leaf, Array) else leaf.order if in_memory_order else tuple(range(leaf.ndim))

    return [_Layout(leaf, order(leaf)) for leaf in float_leaves(tree)]


def _require_one_structure(tree: Any, what: str) -> None:
    for leaf in leaves(tree):
        if isinstance(leaf, ListOfArrays):
            leaf.keep_static(f"the {what} is a list of arrays that grew in a loop", "Stack it into one array.")
        if isinstance(leaf, Choice):
            cause = f"the {what} has different types on different paths"
            static(leaf, what, refusal(cause, "Give it one structure, rank and dtype on all."))


def _snapshot(output: Any, aux: Any) -> tuple[Any, Any]:
    """Copies the results into new containers, since changes to the old ones are undone when the region closes."""
    for mutable in mutables((output, aux)):
        mutable.before_read()
    _require_one_structure(output, "result")
    return map_leaves(usable, output), map_leaves(pack, aux)


def _private_copy(point: Any, inner: Iterator[Any]) -> Any:
    copy = with_floats(point, inner)
    for own, original in zip(mutables(copy), mutables(point), strict=True):
        if own is not original:
            own.mark_copy_of(original)
    return copy


def differentiate(
    mode: OpDef,
    function: Callable[[Any], tuple[Any, Any]],
    point: Any,
    seeds: Sequence[Any] | None,
    runs_once: bool = False,
    **attrs: Any,
) -> tuple[Any, Any, Any]:
    """`function(point)` gives `(output, aux)`. Returns those two, and the derivative.

    There is a seed for each float leaf: of the point in forward mode, and of the output in reverse mode. The derivative
    is a tree like the other of the two. Without seeds, this is split mode: the whole call suspends between the sweeps,
    hands `aux` to its caller, and is resumed with the seeds. `runs_once` promises that the function is run only here,
    which allows it to advance a random generator from outside.
    """
    _require_one_structure(point, "argument")
    emit, inputs = builder(), _layouts(point, in_memory_order=True)
    operands = [layout.lower(layout.leaf) for layout in inputs]
    op = Op(mode, operands, (), attrs, [Block(value.type for value in operands)], emit.location)
    op.block = emit.block
    with emit.inside(op.body), open_region(isolated=True) as region:
        region.generators = {} if runs_once else None
        pairs = zip(inputs, op.body.args, strict=True)
        inner = [layout.lift(arg, not isinstance(layout.leaf, Array) or layout.leaf.writable) for layout, arg in pairs]
        try:
            result = _snapshot(*run_guarded(lambda: function(_private_copy(point, iter(inner)))))
        except Diverged:
            result = None
        if holds_complex((point, result and mode is ad.reverse and result[0])):
            refuse("complex inputs and results cannot be differentiated", "Use their real and imaginary parts.")
        outputs = _layouts(result and result[0], in_memory_order=False)
        lowered = [layout.lower(layout.leaf) for layout in outputs]
        if seeds is None and result is not None:
            _suspend(op.body, result[1], lowered)
            result = result[0], None
        states = list((region.generators or {}).values())
        advanced = result and (*result, tuple(materialised(arrays.copy(state)) for state in states))
        kind = kinds.describe(advanced, outlives(op, region))
        op.body.results = [*lowered, *kind.flatten(advanced)]
    emit.location = op.location
    if operands:
        _refuse_caches(op.body, region)

    seeded = inputs if mode is ad.forward else outputs
    if seeds is not None and (result is not None or mode is ad.forward):
        op.operands += [layout.lower(seed) for layout, seed in zip(seeded, seeds, strict=True)]
    op.attrs["outputs"] = count = len(outputs)
    derived = op.body.results[:count] if mode is ad.forward else operands
    types = [*(value.type for value in op.body.results[:count]), *kind.types()]
    op.results = [Value(type, op) for type in (*types, *(ad.derivative_type(value.type) for value in derived))]
    emit.append(op)
    if result is None:
        raise Diverged

    output, aux, new_states = kind.rebuild(iter(op.results[count:]))
    for state, new in zip(states, new_states, strict=True):
        arrays.assign(state, new)
    model = output if mode is ad.forward else point
    layouts = _layouts(output, in_memory_order=False) if mode is ad.forward else inputs
    lifted = (layout.lift(value) for layout, value in zip(layouts, op.results[len(types) :], strict=True))
    return output, aux, with_floats(model, lifted, lambda leaf: None)


def _refuse_caches(body: Block, region: Region) -> None:
    """The recorder can tell whether one holds a result of an earlier call."""
    old = [mutable.get_state() for mutable, _ in region.changes.values() if mutable.origin]
    if test := cache_test(body, current().inputs.floats_within(old)):
        raise UnsupportedError(
            "this may test a cache of the last result, and what that holds has no derivative",
            "Turn off the cache.",
            test.location,
        )


def _suspend(body: Block, handed: Any, outputs: list[Value]) -> None:
    for op in (op for each in with_callees(body) for op in each.walk() if not op.regions and not op.callee):
        is_visible = any(Effect.VISIBLE in effect for effect, _ in op.kind.effects(op))
        if is_visible and (op.kind is not extern.call or extern.call_parts(op)[1]):
            raise UnsupportedError("a pullback may have to run this again, and it cannot be repeated", "", op.location)
    operands: list[Value] = []
    current().export_at_suspension = exporter(handed, operands)
    builder().create(func.suspend, operands, [ad.derivative_type(output.type) for output in outputs])


def isolated(function: Callable[[], Any]) -> Any:
    """The function's result. What it writes outside itself is discarded."""
    return differentiate(ad.forward, lambda _: (None, function()), (), [])[1]
