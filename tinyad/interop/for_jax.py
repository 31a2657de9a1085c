"""A flat function as a `jax.custom_vjp`, whose two rules are callbacks to the host."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tinyad.driver.dispatch import Compiled
from tinyad.interop.flat import Frozen, Positions, flat_function, in_split_mode, is_recorded
from tinyad.interop.layout import Layout, flatten
from tinyad.interop.shapes import Described, describe_results
from tinyad.interop.traced import Traced, trial_run
from tinyad.ir.errors import UnsupportedError

_MOST_WAITING = 16  # tapes of one traced call; JAX does not say when a backward pass will never come
_NUMBER = Described((), np.dtype(np.int32))
_tape_numbers = itertools.count()


def _is_jax_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array)


def _is_float(array: Any) -> bool:
    return bool(array.dtype.kind == "f")


def wrap(fn: Callable[..., Any], result_shape: Any) -> Callable[..., Any]:
    @functools.wraps(fn, updated=())
    def jax_function(*args: Any, **kwargs: Any) -> Any:
        layout, leaves = flatten((args, kwargs), _is_jax_array)
        foreign = tuple(k for k, leaf in enumerate(leaves) if _is_jax_array(leaf))
        flat = flat_function(fn, layout, foreign)
        examples = [_example(leaf) if k in foreign else leaf for k, leaf in enumerate(leaves)]

        def freeze(fn: Callable[..., Any], leaves: list[Any]) -> tuple[Frozen, Frozen]:
            flat, varying = flat_function(fn, layout, foreign), _varying(leaves, foreign)
            return Frozen(flat, leaves, foreign), Frozen(in_split_mode(flat, varying), leaves, foreign)

        if is_recorded(flat, examples):
            with trial_run():
                result_layout, results = _tried(flat, examples, result_shape)
            traced = Traced((fn, examples))
            frozen = functools.cache(lambda: freeze(*traced.take()))
        else:
            result_layout, results = describe_results(flat, leaves, foreign)
            (frozen := functools.cache(lambda: freeze(fn, leaves)))()
        shapes = _with_given_shapes(result_layout, results, result_shape)
        arrays = iter(_differentiable(frozen, leaves, foreign, shapes)(*(leaves[k] for k in foreign)))
        return result_layout.build(next(arrays) if isinstance(leaf, Described) else leaf for leaf in results)

    return jax_function


def _example(leaf: Any) -> Any:
    """Its value if JAX knows that yet, and otherwise ones."""
    known = leaf.to_concrete_value() if isinstance(leaf, jax.core.Tracer) else leaf
    return np.ones(leaf.shape, leaf.dtype) if known is None else np.array(known, order="C")


def _tried(flat: Compiled, examples: list[Any], result_shape: Any) -> tuple[Layout, list[Any]]:
    """The results of a function that does not compile, as the user or else a trial run describes them."""
    layout, results = flat(*examples) if result_shape is None else flatten(result_shape, _is_described)
    return layout, [Described(tuple(x.shape), np.dtype(x.dtype)) if _is_described(x) else x for x in results]


def _is_described(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype")


def _with_given_shapes(layout: Layout, results: list[Any], result_shape: Any) -> list[Described]:
    """The results that are arrays."""
    found = [leaf for leaf in results if isinstance(leaf, Described)]
    if result_shape is None:
        if any(leaf.shape is None for leaf in found):
            raise UnsupportedError(
                "the shape of a result depends on the values in a JAX array, but JAX must know it in advance",
                "Pass that argument as a Python number or a NumPy array, or give to_jax a result_shape.",
            )
        return found
    positions = iter(range(len(found)))
    numbered = layout.build(next(positions) if isinstance(leaf, Described) else None for leaf in results)
    given = dict(zip(jax.tree.leaves(numbered), jax.tree.structure(numbered).flatten_up_to(result_shape), strict=True))
    return [leaf._replace(shape=tuple(given[k].shape)) for k, leaf in enumerate(found)]


def _callback(
    run: Callable[[list[Any]], Sequence[Any]], expected: Sequence[Any], dtypes: Sequence[Any], arrays: Sequence[Any]
) -> Any:
    """Calls `run` on the arrays, as `dtypes`. JAX may narrow the results to 32 bits."""
    structs = [jax.ShapeDtypeStruct(leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype)) for leaf in expected]

    def on_host(*given: Any) -> list[Any]:
        results = run([np.array(array, dtype, order="C") for array, dtype in zip(given, dtypes, strict=True)])
        found = [leaf for leaf in results if isinstance(leaf, np.ndarray)]
        return [_narrowed(array, struct.dtype) for array, struct in zip(found, structs, strict=True)]

    return jax.pure_callback(on_host, structs, *arrays, vmap_method="sequential")


def _narrowed(array: Any, dtype: Any) -> Any:
    narrow = array.astype(dtype, copy=False)
    if not _is_float(array) and not np.array_equal(narrow, array):
        raise OverflowError(f"a result does not fit in {dtype}, and jax_enable_x64 is off")
    return narrow


def _varying(leaves: list[Any], foreign: Positions) -> Positions:
    return tuple(k for k in foreign if _is_float(leaves[k]))


def _differentiable(
    frozen: Callable[[], tuple[Frozen, Frozen]], leaves: list[Any], foreign: Positions, results: list[Described]
) -> Any:
    """`frozen()` gives the plain call and the split one, with what they capture as it was while JAX was tracing."""
    varying = _varying(leaves, foreign)
    cotangents = [leaf for leaf in results if _is_float(leaf)]
    dtypes = [leaves[k].dtype for k in foreign]
    gradient_shapes = [Described(leaves[k].shape, leaves[k].dtype) for k in varying]
    # JAX can keep only arrays for a backward pass, so it keeps a tape's number. One that is lost is made again.
    waiting: dict[int, Any] = {}

    def forward_sweep(arrays: list[Any]) -> list[Any]:
        call, number = frozen()[1].split_call(arrays), next(_tape_numbers) % 2**31
        found = call.forward()[1]
        waiting[number] = call
        for stale in list(waiting)[:-_MOST_WAITING]:
            waiting.pop(stale, None)
        return [*found, np.array(number, _NUMBER.dtype)]

    def reverse_sweep(given: list[Any]) -> Any:
        number, *arrays = given[: 1 + len(foreign)]
        call = waiting.pop(int(number), None) or frozen()[1].split_call(arrays)
        return call.reverse(given[1 + len(foreign) :])[1]

    def forward(*arrays: Any) -> tuple[Any, Any]:
        *found, number = _callback(forward_sweep, [*results, _NUMBER], dtypes, arrays)
        return found, (number, *arrays)

    def backward(kept: Sequence[Any], adjoints: Sequence[Any]) -> tuple[Any, ...]:
        seeds = [adjoint for adjoint, leaf in zip(adjoints, results, strict=True) if _is_float(leaf)]
        given_dtypes = [_NUMBER.dtype, *dtypes, *(leaf.dtype for leaf in cotangents)]
        found = _callback(reverse_sweep, gradient_shapes, given_dtypes, [*kept, *seeds])
        return tuple(map(dict(zip(varying, found, strict=True)).get, foreign))

    function = jax.custom_vjp(lambda *arrays: _callback(lambda given: frozen()[0](given)[1], results, dtypes, arrays))
    function.defvjp(forward, backward)
    return function
