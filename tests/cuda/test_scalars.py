"""Every scalar op in CUDA C and in the interpreter, on edge values."""

import numpy as np

from tests.cuda.harness import through_the_device
from tests.runtime.building import build
from tests.runtime.test_cpu_scalars import edge_values, elementwise, signatures
from tinyad.ir.core import constant
from tinyad.ir.definition import REGISTRY
from tinyad.ir.types import MemRefType, f32, f64, i64
from tinyad.runtime.interpreter import interpret


def flushed(values):
    """As CuPy has the GPU do."""
    is_subnormal = values.dtype == np.float32 and abs(values) < np.finfo(np.float32).tiny
    return np.where(is_subnormal, values.dtype.type(0), values)


def test_ops_agree_with_the_interpreter():
    cases = [(kind, *signature) for kind in REGISTRY.values() if kind.evaluate for signature in signatures(kind)]
    operands = dict.fromkeys(tuple(types) for _, types, _, _ in cases)
    grids = {types: [flushed(grid.ravel()) for grid in np.meshgrid(*map(edge_values, types))] for types in operands}

    def fill(builder, *columns):
        remaining = iter(columns)
        given = {types: [next(remaining) for _ in types] for types in grids}
        return [elementwise(builder, kind, attrs, out, given[tuple(types)]) for kind, types, attrs, out in cases]

    function = build([MemRefType((None,), type) for types in grids for type in types], fill)
    arrays = [array for columns in grids.values() for array in columns]
    for case, got, expected in zip(
        cases, through_the_device(function)(*arrays), interpret(function)(*arrays), strict=True
    ):
        if got.dtype.kind != "f" or case[0].cost < 20:
            np.testing.assert_array_equal(flushed(got), flushed(expected), str(case), strict=True)
        else:
            limits = np.finfo(got.dtype)
            np.testing.assert_allclose(got, expected, 16 * limits.eps, limits.tiny, err_msg=str(case), strict=True)


def test_constants_keep_their_bits():
    floats = [0.1, -0.0, 1e22, 1e-7, np.inf, -np.inf, np.nan]
    numbers = {f64: [*floats, 5e-324], f32: floats, i64: [-(2**63), 2**63 - 1, -1]}

    def fill(builder):
        buffers = {type: builder.alloc(type, [len(values)]) for type, values in numbers.items()}
        for type, values in numbers.items():
            for position, value in enumerate(values):
                builder.store(constant(value, type), buffers[type], [position])
        return buffers.values()

    for found, (type, values) in zip(through_the_device(build([], fill))(), numbers.items(), strict=True):
        assert found.tobytes() == np.array(values, type.dtype).tobytes()
