"""Builds small functions, and runs them natively beside the interpreter."""

import numpy as np

from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Function, constant
from tinyad.ir.ops import arith
from tinyad.ir.types import Layout, MemRefType, f64
from tinyad.ir.verifier import verify
from tinyad.runtime import cpu
from tinyad.runtime.interpreter import interpret

VECTOR = MemRefType((None,), f64)
MATRIX = MemRefType((None, None), f64)
STRIDED_MATRIX = MemRefType((None, None), f64, Layout.STRIDED)


def build(types, fill, overlaps=()):
    """The function whose body is `fill(builder, *arguments)`."""
    block = Block(types)
    block.results = list(fill(Builder(block), *block.args) or ())
    function = Function("test", block, overlaps)
    verify(function)
    return function


def compiled(types, fill):
    return cpu.compile_function(build(types, fill))


def with_attributes(builder, **attrs):
    """Sets attributes on the op that was emitted last."""
    builder.ops[-1].attrs.update(attrs)


def number(value):
    return constant(value, f64)


def plus(builder, first, second):
    return builder.emit(arith.addf, first, second)


def as_float(builder, integer):
    return builder.cast(integer, f64)


def agree(function, *cases):
    """Checks the results, and what is left in the arguments, for each tuple of arguments."""
    native, reference = cpu.compile_function(function), interpret(function)
    for case in cases:
        ours, theirs = ([a.copy("K") if isinstance(a, np.ndarray) else a for a in case] for _ in range(2))
        for got, expected in zip([*native(*ours), *ours], [*reference(*theirs), *theirs], strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-13, strict=isinstance(expected, np.ndarray))
    return native
