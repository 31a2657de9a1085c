"""The algebra of strided views: a view of a view is one view, and an access to a view is one to its source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinyad.ir.core import ONE, ZERO, Constant, Op, Value
from tinyad.ir.ops import memref
from tinyad.ir.ops.memref import ViewParts, view_parts
from tinyad.ir.types import Layout, MemRefType

if TYPE_CHECKING:
    from tinyad.ir.builder import Builder


def source_indices(builder: Builder, view: ViewParts, indices: Sequence[Value]) -> list[Value]:
    mapped = list(view.offsets)
    for v, a, step in view.steps:
        mapped[a] = builder.add(mapped[a], builder.mul(indices[v], step))
    return mapped


def emit_view(builder: Builder, view: ViewParts, at_least: Layout = Layout.STRIDED) -> Value:
    """Emits the view in its simplest form. `at_least` is a layout that it is already known to have."""
    if inner := view.source.defined_by(memref.view):
        view = _compose(builder, view_parts(inner), view)
    steps = sorted((s for s in view.steps if s[2] is not ZERO), key=lambda step: step[:2])
    view = view._replace(steps=steps)
    if _is_whole(builder, view):
        return view.source
    shape = tuple(size.value if isinstance(size, Constant) and size.value >= 0 else None for size in view.sizes)
    type = MemRefType(shape, view.source.memref.element, max(at_least, _layout(builder, view)))
    operands = [view.source, *view.offsets, *view.sizes, *(step for _, _, step in steps)]
    op = Op(memref.view, operands, [type], {"axes": tuple(step[:2] for step in steps)}, (), builder.location)
    key = (memref.view, *operands, op.attrs["axes"], type)
    if known := builder.recall(key):
        return known  # type: ignore[no-any-return]
    builder.remember(key, op.result)
    builder.append(op)
    return op.result


def _compose(builder: Builder, inner: ViewParts, outer: ViewParts) -> ViewParts:
    steps: dict[tuple[int, int], Value] = {}
    for v, middle, outer_step in outer.steps:
        for axis, a, inner_step in inner.steps:
            if axis == middle:
                steps[v, a] = builder.add(steps.get((v, a), ZERO), builder.mul(outer_step, inner_step))
    offsets = source_indices(builder, inner, outer.offsets)
    return ViewParts(inner.source, offsets, outer.sizes, [(v, a, step) for (v, a), step in steps.items()])


def _is_whole(builder: Builder, view: ViewParts) -> bool:
    rank = len(view.offsets)
    if len(view.sizes) != rank or view.steps != [(axis, axis, ONE) for axis in range(rank)]:
        return False
    if any(offset is not ZERO for offset in view.offsets):
        return False
    return all(size is extent for size, extent in zip(view.sizes, builder.shape(view.source), strict=True))


def _layout(builder: Builder, view: ViewParts) -> Layout:
    source = view.source.memref
    moving = [(v, a, step) for v, a, step in view.steps if view.sizes[v] is not ONE]
    long_axes = [v for v, size in enumerate(view.sizes) if size is not ONE]
    if not long_axes:
        return Layout.CONTIGUOUS
    if source.layout is Layout.CONTIGUOUS and [v for v, _, _ in moving] == long_axes and _is_dense(builder, view):
        return Layout.CONTIGUOUS
    last = len(view.sizes) - 1
    if source.layout >= Layout.UNIT and [s for s in view.steps if s[0] == last] == [(last, source.rank - 1, ONE)]:
        return Layout.CONTIGUOUS if long_axes == [last] else Layout.UNIT
    return Layout.STRIDED


def _is_dense(builder: Builder, view: ViewParts) -> bool:
    """Whether the view walks the last axes of its source in order, all but the first of them in full."""
    moving = [(v, a, step) for v, a, step in view.steps if view.sizes[v] is not ONE]
    extents = builder.shape(view.source)
    first = moving[0][1]
    expected = [first, *(a for a in range(first + 1, len(extents)) if extents[a] is not ONE)]
    if [a for _, a, _ in moving] != expected or any(step is not ONE for _, _, step in moving):
        return False
    return all(builder.same(view.sizes[v], extents[a]) for v, a, _ in moving[1:])
