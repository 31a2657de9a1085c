"""The math kernels: their accuracy against mpmath, and that every form of one gives the same bits."""

import functools

import mpmath
import numpy as np
import pytest

from tests.runtime.building import compiled
from tinyad.ir.definition import REGISTRY
from tinyad.ir.types import MemRefType, f32, f64
from tinyad.runtime.cpu import toolchain
from tinyad.runtime.cpu.mathlib import calls
from tinyad.runtime.cpu.mathlib.kernels import KERNELS

pytestmark = [pytest.mark.parametrize("name", KERNELS), pytest.mark.parametrize("type", [f64, f32], ids=str)]


def elementwise(name, type):
    def fill(builder, x):
        y = builder.alloc_like(x)
        kind = REGISTRY[f"math.{name}"]
        builder.for_each(builder.shape(x), lambda at: builder.store(builder.emit(kind, builder.load(x, at)), y, at))
        return [y]

    return compiled([MemRefType((None,), type)], fill)


shared_elementwise = functools.cache(elementwise)


def arguments(type):
    random, limits = np.random.default_rng(0), np.finfo(type.dtype)
    least, greatest = np.log(float(limits.smallest_subnormal)), np.log(float(limits.max))
    sizes = np.concatenate(
        [
            random.uniform(0, 3, 150),
            random.uniform(0, 40, 50),
            np.exp(random.uniform(least, greatest, 100)),
            np.exp(random.uniform(-40, 22, 100)),
            1 + np.exp(random.uniform(-36, 0, 30)) * random.choice([-1, 1], 30),
            np.pi / 2 * np.round(np.exp(random.uniform(0, 22, 50))),
            random.uniform(greatest - 45, -least + 2, 100),
            [greatest, -least, limits.tiny, limits.smallest_subnormal, limits.max, 0, 1, np.inf, np.nan],
        ]
    ).astype(type.dtype)
    return random.permutation(np.concatenate([sizes, -sizes]))


def test_kernel_is_within_three_ulp(name, type):
    x = arguments(type)
    (got,) = shared_elementwise(name, type)(x)
    with np.errstate(all="ignore"):
        rough = getattr(np, name)(x.astype(np.float64)).astype(type.dtype)
    is_exact = ~np.isfinite(rough) | ~np.isfinite(x) | (x == 0) | (rough == 0)
    np.testing.assert_array_equal(got[is_exact], rough[is_exact])
    with mpmath.workprec(120):
        for argument, result, near in zip(x[~is_exact], got[~is_exact], rough[~is_exact], strict=True):
            error = abs(getattr(mpmath, name)(float(argument)) - float(result))
            assert error <= 3 * float(np.spacing(abs(near))), argument


def test_scalar_vector_and_library_forms_give_the_same_bits(name, type, monkeypatch):
    x = arguments(type)
    (in_a_loop,) = shared_elementwise(name, type)(x)
    scalar = compiled([type], lambda builder, x: [builder.emit(REGISTRY[f"math.{name}"], x)])
    np.testing.assert_array_equal(in_a_loop, np.array([scalar(number)[0] for number in x], type.dtype))
    monkeypatch.setattr(calls, "_MOST_INLINED", {True: 0, False: 0})
    np.testing.assert_array_equal(in_a_loop, elementwise(name, type)(x)[0])


def test_loop_becomes_vector_code(name, type):
    if not toolchain.host().has_fma:
        pytest.skip("the kernels need FMA")
    calls_made = [line for line in shared_elementwise(name, type).llvm.splitlines() if " call <" in line]
    assert any("@llvm.fma.v" in line or f"@tinyad_{name}_v" in line for line in calls_made)
