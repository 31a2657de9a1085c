"""A NumPy function, with its loops and in-place writes, as one differentiable op of PyTorch or JAX."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

__all__ = ["to_jax", "to_torch"]


def _require(package: str, fn: Any) -> None:
    if not callable(fn):
        raise TypeError(f"expected a function, got {type(fn).__name__}")
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(f"tinyad.interop.to_{package} needs {package}: pip install {package}", name=package)


def to_torch(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` as a function of tensors, which applies a `torch.autograd.Function`.

    Tensors may be anywhere in tuples, lists, dicts and dataclasses. Other arguments reach `fn` as they are.
    """
    _require("torch", fn)
    from tinyad.interop.for_torch import TorchFunction

    return TorchFunction(fn)


def to_jax(fn: Callable[..., Any], result_shape: Any = None) -> Callable[..., Any]:
    """`fn` as a function of JAX arrays with a custom VJP, which works under `jax.jit`, `jax.grad` and `jax.vmap`.

    `result_shape` is needed only if the shape of a result depends on the values in a JAX array. It is like the result,
    with a `jax.ShapeDtypeStruct` for each array.
    """
    _require("jax", fn)
    from tinyad.interop.for_jax import wrap

    return wrap(fn, result_shape)
