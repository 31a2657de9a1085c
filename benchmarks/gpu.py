"""Times value and gradient of six workloads on a GPU, beside jitted JAX on the same card.

    python -m benchmarks.gpu [NAME ...]     # JAX is left out unless it sees the GPU

Every result must agree with the CPU back end's. `MB` is the most memory that a call holds beyond its arguments. `share`
is the least traffic that the work needs, over tinyad's time, as a share of the bandwidth of a plain copy. `lead` is
JAX's time over tinyad's.
"""

import argparse
import importlib
import importlib.util
import os
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import tinyad
from benchmarks import gpu_workloads, workloads
from benchmarks.race import ROUNDS, timed

_TOLERANCES = {np.float64: 1e-8, np.float32: 1e-2}  # of the gradient's norm
_WAVE_PASSES = 13  # over the grid, for one step: 5 forward and 8 in reverse
_COPIED_BYTES = 1 << 29


class Result(NamedTuple):
    seconds: float
    peak_bytes: int
    gradient: Any


def median_seconds(run: Callable[[], Any]) -> float:
    return statistics.median(timed(run)[0] for _ in range(ROUNDS))


def in_tinyad(cupy: Any, name: str, args: Sequence[Any]) -> Result:
    function, pool = tinyad.value_and_grad(getattr(workloads, name)), cupy.cuda.MemoryPool()
    given = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in args]

    def run() -> None:
        function(*given)
        cupy.cuda.runtime.deviceSynchronize()

    with cupy.cuda.using_allocator(pool.malloc):
        gradient, peak = function(*given)[1].get(), pool.total_bytes()
        seconds = median_seconds(run)
    pool.free_all_blocks()
    return Result(seconds, peak, gradient)


def in_jax(name: str, args: Sequence[Any]) -> Result:
    import jax

    from benchmarks import in_jax

    arrays = [jax.device_put(a) for a in args if isinstance(a, np.ndarray)]
    function = jax.value_and_grad(lambda *given: getattr(in_jax, name)(*given, *args[len(arrays) :]))
    compiled = jax.jit(function).lower(*arrays).compile()
    gradient, memory = np.asarray(compiled(*arrays)[1]), compiled.memory_analysis()
    seconds = median_seconds(lambda: jax.block_until_ready(compiled(*arrays)))
    return Result(seconds, memory.temp_size_in_bytes + memory.output_size_in_bytes, gradient)


def jax_sees_the_gpu() -> bool:
    if not importlib.util.find_spec("jax"):
        return False
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # or its float32 products would be TF32
    return bool(jax.default_backend() == "gpu")


def copy_bandwidth(cupy: Any, size: int) -> float:
    """Bytes read and written in a second."""
    source, target = cupy.zeros(size // 8), cupy.empty(size // 8)

    def run() -> None:
        target[...] = source
        cupy.cuda.runtime.deviceSynchronize()

    return 2 * size / median_seconds(run)


def least_traffic(name: str, args: Sequence[Any]) -> int:
    once = args[0].nbytes + sum(a.nbytes for a in args if isinstance(a, np.ndarray))
    return int(once + (_WAVE_PASSES * len(args[1]) * args[0].nbytes if name == "wave" else 0))


def require_agreement(label: str, result: Result, expected: Any, dtype: Any) -> None:
    error = np.linalg.norm(result.gradient - expected) / np.linalg.norm(expected)
    if result.gradient.dtype != dtype or not error <= _TOLERANCES[dtype]:
        raise AssertionError(f"{label}: the {result.gradient.dtype} gradient is off by {error:.1e} of its norm")


def report(cupy: Any, names: Sequence[str], with_jax: bool, small: bool = False) -> None:
    bandwidth, leads = copy_bandwidth(cupy, 1 << 16 if small else _COPIED_BYTES), []
    print(f"a copy moves {bandwidth / 1e9:.0f} GB/s")
    print(f"{'':24}{'tinyad ms':>10}{'MB':>8}{'share':>7}{'JAX ms':>10}{'MB':>8}{'lead':>7}")
    for name in names:
        on_cpu = tinyad.grad(getattr(workloads, name), memory_limit="2GB" if name == "wave" else None)
        expected = on_cpu(*gpu_workloads.inputs(name, small=small))
        for dtype in (np.float64,) if name == "kepler" else _TOLERANCES:  # float32 cannot reach its tolerance
            args, label = gpu_workloads.inputs(name, dtype, small), f"{name} {dtype.__name__}"
            ours = in_tinyad(cupy, name, args)
            require_agreement(label, ours, expected, dtype)
            share = least_traffic(name, args) / ours.seconds / bandwidth
            row = f"{label:24}{ours.seconds * 1e3:10.2f}{ours.peak_bytes / 1e6:8.0f}{share:7.0%}"
            if with_jax:
                theirs = in_jax(name, args)
                require_agreement(f"{label} in JAX", theirs, expected, dtype)
                leads.append(theirs.seconds / ours.seconds)
                row += f"{theirs.seconds * 1e3:10.2f}{theirs.peak_bytes / 1e6:8.0f}{leads[-1]:7.2f}"
            print(row, flush=True)
    if leads:
        print(f"lead over JAX: geometric mean {statistics.geometric_mean(leads):.2f}, least {min(leads):.2f}")


def real_cupy() -> Any:
    """Ends the process if there is no GPU."""
    if not importlib.util.find_spec("cupy"):
        raise SystemExit("CuPy is not installed. Install tinyad[cuda12] or tinyad[cuda13], to suit the driver.")
    cupy = importlib.import_module("cupy")
    try:
        card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise SystemExit(f"CuPy finds no GPU: {error}") from None
    print(f"{card}, CuPy {cupy.__version__}", flush=True)
    return cupy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"out of {', '.join(gpu_workloads.NAMES)}")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in gpu_workloads.NAMES]:
        parser.error(f"there is no workload {', '.join(unknown)}")
    report(real_cupy(), names or gpu_workloads.NAMES, jax_sees_the_gpu())


if __name__ == "__main__":
    main()
