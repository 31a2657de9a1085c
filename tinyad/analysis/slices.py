"""Backward slices: the ops that some values are computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tinyad.ir.core import Block, Op, Value, captured


def is_isolated(op: Op) -> bool:
    """Whether the op's regions are promised to use nothing from outside but through its operands."""
    return bool(op.attrs.get("isolated"))


def inputs_of(op: Op) -> list[Value]:
    """The operands, and what the regions capture."""
    return [*op.operands, *captured(op)] if op.regions and not is_isolated(op) else op.operands


def backward_slice(
    values: Iterable[Value],
    stop: Callable[[Value], bool] = lambda value: False,
    past_block_arguments: bool = False,
    inputs: Callable[[Op], Iterable[Value]] = inputs_of,
) -> list[Op]:
    """The ops that define the values, and their inputs in turn, each after those that it uses.

    A value for which `stop` holds is taken as given. So is a block argument, unless `past_block_arguments`: then the op
    that owns its block joins the slice.
    """

    def definitions(used: Iterable[Value]) -> Iterator[Op]:
        for value in used:
            owner = value.owner
            if isinstance(owner, Block):
                owner = owner.owner if past_block_arguments else None
            if owner is not None and not stop(value):
                yield owner

    found: list[Op] = []
    seen: set[Op] = set()
    path: list[tuple[Op | None, Iterator[Op]]] = [(None, definitions(values))]
    while path:
        op = next((op for op in path[-1][1] if op not in seen), None)
        if op is not None:
            seen.add(op)
            path.append((op, definitions(inputs(op))))
        elif (finished := path.pop()[0]) is not None:
            found.append(finished)
    return found
