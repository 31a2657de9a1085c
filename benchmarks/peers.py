"""Runs the workloads in JAX and in Enzyme. Importing this module needs JAX.

Enzyme runs at its best: one combined forward and reverse function, sizes known at compile time, -O3, fast-math, and the
host's CPU. `primal` is the same C++ without a derivative.
"""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from llvmlite.binding import get_host_cpu_name

from benchmarks import in_jax

jax.config.update("jax_enable_x64", True)
CPP = Path(__file__).with_name("in_enzyme.cpp").read_text()
FLAGS = ("-O3", "-target-cpu", get_host_cpu_name(), "-ffast-math", "-vectorize-loops", "-vectorize-slp")


def entrants(name: str, args: Sequence[Any]) -> dict[str, Callable[[], Any]]:
    field = {"jax": jax_entrant(name, args)}
    if importlib.util.find_spec("enzyme_ad") and f"double {name}(" in CPP:
        field["enzyme"] = cpp_entrant(name, args, differentiate=True)
        field["primal"] = cpp_entrant(name, args, differentiate=False)
    return field


def _jitted(function: Callable[..., Any], args: Sequence[Any]) -> Callable[[], Any]:
    arrays = [jax.device_put(a) for a in args if isinstance(a, np.ndarray)]
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arrays))


def jax_entrant(name: str, args: Sequence[Any]) -> Callable[[], Any]:
    scalars = [a for a in args if not isinstance(a, np.ndarray)]  # they follow the arrays
    return _jitted(jax.value_and_grad(lambda *arrays: getattr(in_jax, name)(*arrays, *scalars)), args)


def cpp_entrant(name: str, args: Sequence[Any], differentiate: bool) -> Callable[[], Any]:
    from enzyme_ad.jax import cpp_call

    arrays = [a for a in args if isinstance(a, np.ndarray)]
    kinds = ["const double*" if a.dtype.kind == "f" else "const long*" for a in arrays]
    params = ", ".join(f"{kind} __restrict a{i}" for i, kind in enumerate(kinds))
    actuals = [", ".join([f"a{i}", *map(str, a.shape)]) for i, a in enumerate(arrays)]
    actuals += map(repr, args[len(arrays) :])
    first, *others = [f"({kind})&t{i}" for i, kind in enumerate(kinds)]
    if differentiate:
        call = f"""double *g = (double*)&gradient, seed = 1;
            for (long i = 0; i < {arrays[0].size}; i++) g[i] = 0;
            __enzyme_autodiff((void*)objective, enzyme_dup, (double*)&value, &seed, enzyme_dup, {first}, g
                              {"".join(f", enzyme_const, {other}" for other in others)});"""
    else:
        call = f"objective((double*)&value, {', '.join([first, *others])});"
    source = f"""{CPP}
        extern int enzyme_dup, enzyme_const;
        template <class... T> void __enzyme_autodiff(void*, T...);
        static void objective(double* __restrict out, {params}) {{ *out = {name}({", ".join(actuals)}); }}
        template <class V, class G, {", ".join(f"class T{i}" for i in range(len(arrays)))}>
        void f(V& value, G& gradient, {", ".join(f"const T{i}& t{i}" for i in range(len(arrays)))}) {{ {call} }}"""
    shapes = [jax.core.ShapedArray(shape, np.float64) for shape in ((1,), arrays[0].shape)]
    return _jitted(lambda *a: cpp_call(*a, out_shapes=shapes, source=source, argv=FLAGS), args)
