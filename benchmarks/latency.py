"""Times each workload's first call, with an empty disk cache and with a full one, and then a call that does little.

    python -m benchmarks.latency [NAME ...]

Each first call is in a new process, after its imports. The little call is the gradient of a 10-element Rosenbrock
function, with NumPy arrays in and out, beside jitted JAX if that is installed.
"""

import importlib
import importlib.util
import os
import tempfile
import timeit
from typing import Any

import numpy as np

import tinyad
from benchmarks import workloads
from benchmarks.measuring import ROUNDS, chosen_workloads, in_fresh_process, timed

CALLS = 5000


def first_call(name: str, cache: str) -> float:
    os.environ.update(TINYAD_CACHE="1", TINYAD_CACHE_DIR=cache)
    for needed_later in ("llvmlite.binding", "scipy.linalg.cython_blas"):
        importlib.import_module(needed_later)
    args = workloads.inputs(name)
    return timed(lambda: tinyad.value_and_grad(getattr(workloads, name))(*args))[0]


def rosenbrock(x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def little_calls() -> dict[str, float]:
    x, gradients = np.linspace(0.5, 1.5, 10), {"tinyad": tinyad.grad(rosenbrock)}
    if importlib.util.find_spec("jax"):
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(jax.grad(rosenbrock))
        gradients["jax"] = lambda x: np.asarray(jitted(x))
        np.testing.assert_allclose(gradients["tinyad"](x), gradients["jax"](x), rtol=1e-12)
    runs = {who: timeit.repeat(lambda g=g: g(x), number=CALLS, repeat=ROUNDS) for who, g in gradients.items()}
    return {who: float(np.median(seconds)) / CALLS for who, seconds in runs.items()}


def main() -> None:
    names = chosen_workloads(__doc__)
    print(f"{'first call, s':16}{'compiled':>10}{'from disk':>11}")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (in_fresh_process(first_call, name, cache) for _ in range(2))
        print(f"{name:16}{cold:10.2f}{warm:11.2f}", flush=True)
    print("Rosenbrock, µs: " + ", ".join(f"{who} {seconds * 1e6:.1f}" for who, seconds in little_calls().items()))


if __name__ == "__main__":
    main()
