"""Reachability, in a graph given as lists of successors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def reachable(start: Iterable[Node], successors: Mapping[Node, Iterable[Node]]) -> set[Node]:
    reached = set(start)
    pending = list(reached)
    while pending:
        fresh = [node for node in successors.get(pending.pop(), ()) if node not in reached]
        reached.update(fresh)
        pending += fresh
    return reached
