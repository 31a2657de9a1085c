"""The pullback that `vjp` returns. It keeps copies of all inputs, and runs both sweeps on them whenever it is called."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.dispatch import Compiled, Rule, array_module


def _float_pairs(value: Any, cotangent: Any) -> list[tuple[Any, Any]]:
    """Each float leaf of `value` with its cotangent, in the order in which the front end lists leaves."""
    if dataclasses.is_dataclass(value) or (
        hasattr(value, "__dict__") and not hasattr(value, "dtype") and not isinstance(value, tuple)
    ):
        value, cotangent = _fields(value), cotangent and _fields(cotangent)
    if isinstance(value, dict):
        if cotangent is not None and (not isinstance(cotangent, dict) or cotangent.keys() != value.keys()):
            raise TypeError("a cotangent must have the structure of its value")
        value, cotangent = list(value.values()), cotangent and [cotangent[key] for key in value]
    if isinstance(value, tuple | list):
        others = [None] * len(value) if cotangent is None else cotangent
        if not hasattr(others, "__len__") or len(others) != len(value):
            raise TypeError("a cotangent must have the structure of its value")
        return [pair for item, other in zip(value, others, strict=True) for pair in _float_pairs(item, other)]
    is_float = isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"
    return [(value, cotangent)] if is_float else []


def _fields(instance: Any) -> dict[str, Any]:
    if hasattr(instance, "__dict__"):
        return dict(vars(instance))
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _zeros_like(leaf: Any) -> Any:
    return array_module([leaf]).zeros(np.shape(leaf), getattr(leaf, "dtype", float))


def frozen_pullback(
    value_rule: Rule, pullback_rule: Rule, fn: Any, options: Any, primals: tuple[Any, ...]
) -> tuple[Any, Callable[[Any], Any]]:
    result = Compiled(value_rule, fn, options)(*primals)
    value = copy.deepcopy(result[0])
    seeds = tuple(_zeros_like(leaf) for leaf, _ in _float_pairs(value, None))
    variant, inputs = Compiled(pullback_rule, fn, options).prepare((seeds, *primals), {})
    slots = [next(k for k, given in enumerate(inputs) if given is seed) for seed in seeds]
    frozen = [given.copy() if hasattr(given, "strides") else given for given in inputs]

    def pullback(cotangent: Any) -> Any:
        current = list(frozen)
        for slot, (_, given) in zip(slots, _float_pairs(value, cotangent), strict=True):
            zeros = frozen[slot]
            if given is not None:
                current[slot] = array_module([zeros]).array(given, zeros.dtype, order="C")
            if current[slot].shape != zeros.shape:
                raise ValueError(f"a cotangent of shape {np.shape(given)} was given for a value of shape {zeros.shape}")
        return variant.run(tuple(current))

    return result, pullback
