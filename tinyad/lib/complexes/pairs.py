"""What every complex function is built on: conversion, elementwise maps and assignment, and the table of rules."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tinyad.frontend.calls import call
from tinyad.frontend.control import distribute, usable
from tinyad.frontend.control.iteration import Indexed, iterable
from tinyad.frontend.control.lists import RunTimeList
from tinyad.frontend.stage import builder, count_visit, current, fail
from tinyad.frontend.values import Array, Scalar, convert, dtypes, ir_value, kinds, number_type, scalar
from tinyad.frontend.values.complexes import Complex, as_pair, from_parts, is_complex
from tinyad.frontend.values.containers import materialised
from tinyad.frontend.values.dtypes import DType
from tinyad.frontend.values.kinds import Choice
from tinyad.ir.core import Value
from tinyad.lib.core import arrays
from tinyad.lib.core.arrays import as_array
from tinyad.lib.numpy import ufuncs

Rule = Callable[..., Any]
"""`rule(real, *args, **kwargs)`, where `real` is the function's own implementation. It may return NotImplemented."""
Plain = TypeVar("Plain", bound=Callable[..., Any])

RULES: dict[Any, Rule] = {}
"""By the function, or by the name of a method or an attribute."""


def extends(*functions: Any) -> Callable[[Plain], Plain]:
    """Registers what the functions do with complex arguments."""

    def register(implementation: Plain) -> Plain:
        RULES.update(dict.fromkeys(functions, lambda real, /, *args, **kwargs: implementation(*args, **kwargs)))
        return implementation

    return register


def has_complex(value: Any) -> bool:
    """Whether a number, an array or a nested sequence would become a complex array."""
    if isinstance(value, tuple | list | Choice):
        count_visit()
        return any(map(has_complex, value.options if isinstance(value, Choice) else value))
    if isinstance(value, RunTimeList):
        return _covers_complex(value.kind)
    return is_complex(value) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")


def _covers_complex(kind: kinds.Kind) -> bool:
    if isinstance(kind, kinds.Compound | kinds.OneOf):
        inner = kind.children if isinstance(kind, kinds.Compound) else kind.options
        return isinstance(kind, kinds.Pair) or any(map(_covers_complex, inner))
    return False


def is_complex_dtype(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("complex", "complex64", "complex128", "cdouble", "csingle", "c8", "c16")
    if isinstance(value, type):
        return issubclass(value, complex | np.complexfloating)
    return isinstance(value, np.dtype) and value.kind == "c"


def part_dtype(dtype: Any) -> DType:
    """The dtype of each part of a complex dtype. Any other stays as it is."""
    return arrays.as_dtype(np.zeros((), dtype).real.dtype)


def parts(value: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a number, an array or a nested sequence, which are alike in all else."""
    if isinstance(usable(value), Choice):
        return parts(distribute(value, as_complex))
    if isinstance(value, tuple | list):
        split, sequence = [parts(item) for item in value], list if isinstance(value, list) else tuple
        return sequence(pair[0] for pair in split), sequence(pair[1] for pair in split)
    if isinstance(value, RunTimeList | Indexed):
        items = iterable(value)
        assert isinstance(items, Indexed)
        lower, upper, item = items.lower, items.upper, items.item
        return Indexed(lower, upper, lambda k: parts(item(k))[0]), Indexed(lower, upper, lambda k: parts(item(k))[1])
    if isinstance(value, np.ndarray):
        return as_array(value.real), as_array(value.imag)
    if is_complex(value):
        return value.real, value.imag
    if given := number_type(value):
        return value, scalar(ir_value(0, given.dtype), *given)
    array = as_array(value)
    return array, Array.lazy(array.shape, array.dtype, lambda _: ir_value(0, array.dtype), array.order)


def as_complex(value: Any, dtype: Any = None) -> Complex:
    """A number or an array as a pair of `dtype`, which is complex or that of the parts. Only a real one is copied."""
    real, imag = parts(value)
    if not arrays.is_number(real):
        real, imag = as_array(real), as_array(imag)
    own = real if isinstance(real, Array) else number_type(real)
    assert own is not None
    wanted = arrays.inexact(own.dtype) if dtype is None else part_dtype(dtype)
    if not isinstance(real, Array):
        return Complex(*(scalar(ir_value(part, wanted), wanted, own.weak and dtype is None) for part in (real, imag)))
    if has_complex(value) and wanted == own.dtype:
        return Complex(real, imag)
    return Complex(arrays.cast(real, wanted), arrays.cast(imag, wanted))


def as_complex_array(value: Any, dtype: Any = None) -> Complex:
    z = as_complex(value, dtype)
    return Complex(as_array(z.real), as_array(z.imag))


def as_operand(value: Any) -> Any:
    """A real or complex number or array."""
    return as_complex(value) if has_complex(value) else ufuncs.as_operand(value)


def common_part_dtype(operands: Sequence[Any]) -> DType:
    reals = [operand.real if isinstance(operand, Complex) else operand for operand in operands]
    return part_dtype(np.result_type(ufuncs.common_dtype(*reals, 0.0), np.complex64))


def _flattened(operands: Sequence[Any]) -> tuple[list[Array], DType]:
    """Two arrays for each operand, and the dtype in which to work."""
    dtype = common_part_dtype(operands)
    pairs = [(x.real, x.imag) if isinstance(x, Complex) else (x, 0.0) for x in operands]
    flat = [as_array(part, dtype if arrays.is_number(part) else None) for pair in pairs for part in pair]
    return flat, dtype


def _run(kernel: Callable[..., Any], values: Sequence[Value], dtype: DType) -> Any:
    numbers = [Scalar(convert(value, dtype), dtype) for value in values]
    with np.errstate(all="ignore"):  # static parts are computed at once
        return kernel(*zip(numbers[::2], numbers[1::2], strict=True))


def to_real(kernel: Callable[..., Any], operands: Sequence[Any], is_test: bool = False) -> Any:
    """Maps a kernel that takes pairs of numbers, and gives one number or, if `is_test`, one boolean."""
    flat, dtype = _flattened(operands)
    result = dtypes.BOOL if is_test else dtype
    return arrays.elementwise(
        lambda *values: ir_value(_run(kernel, values, dtype), result), flat, [dtype] * len(flat), result
    )


def to_complex(kernel: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Maps a kernel that takes pairs of numbers, and gives a pair. One loop fills both parts."""
    flat, dtype = _flattened(operands)
    reals = flat[::2]
    shape = arrays.broadcast_shapes(*(array.shape for array in reals))
    readers = [arrays.broadcast_reader(array, shape) for array in flat]

    def element(at: Sequence[Value]) -> list[Value]:
        return [ir_value(part, dtype) for part in _run(kernel, [read(at) for read in readers], dtype)]

    if not shape:
        return from_parts(*(scalar(part, dtype) for part in element([])))
    real, imag = (Array.allocate(shape, dtype, arrays.common_order(reals, len(shape))) for _ in range(2))

    def keep_imaginary(at: Sequence[Value]) -> Value:
        x, y = element(at)
        builder().store(y, imag.buffer, at)
        return x

    real.fill(keep_imaginary)
    return Complex(real, imag)


def combined(real: Any, imag: Any) -> Any:
    """A new number or array from two real ones, which are broadcast together."""
    return to_complex(lambda x, y: (x[0], y[0]), [real, imag])


def both_parts(given: Sequence[Any]) -> list[Array]:
    """The derivatives that a rule is given for the two parts of its first array, of which one may be absent."""
    present = given[1] if given[0] is None else given[0]
    return [call(np.zeros_like, present) if part is None else part for part in given[:2]]


def weakened(value: Any) -> Any:
    """A NumPy scalar as Python's own number."""
    if is_complex(value):
        return from_parts(*(call(float, part) for part in (value.real, value.imag)))
    return scalar(ir_value(value, value.dtype), value.dtype, weak=True)


def assign(target: Complex, key: Any, value: Any) -> None:
    key, pair = materialised(key), as_complex(value)
    for part, new in ((target.real, pair.real), (target.imag, pair.imag)):
        call(operator.setitem, part, key, new)


def deliver(result: Any, out: Any) -> Any:
    """Honours an `out` argument."""
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return result
    if not isinstance(out, Complex):
        if is_complex(result):
            cast = f"from {as_pair(result).dtype!r} to {out.dtype!r}"
            fail(TypeError, f"Cannot cast output {cast} with casting rule 'same_kind'")
        return arrays.deliver(result, out)
    pair = as_complex(result)
    arrays.deliver(pair.real, out.real)
    arrays.deliver(pair.imag, out.imag)
    return out


def adopted(value: Any) -> Any:
    """What NumPy computed from static arguments, as the front end holds it."""
    if isinstance(value, np.ndarray):
        return call(np.array, usable(current().inputs.constant(value)))
    return value
