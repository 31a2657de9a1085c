"""Shows each workload's tape, memory and time when every needed value is cached, and with the min-cut.

    python -m benchmarks.tape [NAME ...]

`tape` is `tinyad.explain`'s `tape_bytes`. `memory` is how far the resident memory of a fresh process rises during its
first call, once compiled, so it includes the function's own arrays and their shadows; it is measured on Linux with
glibc. `time` is the median for value and gradient. The two columns must agree on the gradient.
"""

import argparse
import ctypes
import math
import multiprocessing
import platform
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tinyad
from benchmarks import workloads
from tinyad import options
from tinyad.ir.core import Function
from tinyad.runtime import cpu

ROUNDS = 7
STRATEGIES = {"cache everything": frozenset({"min-cut", "deferral"}), "min-cut": frozenset()}
MEASURES_MEMORY = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"


class Figures(NamedTuple):
    tape: int
    memory: float
    seconds: float
    gradient: Any


def peak_memory() -> float:
    if not MEASURES_MEMORY:
        return math.nan
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def forget_peak_memory() -> None:
    if MEASURES_MEMORY:
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what the compiler freed, unseen
        Path("/proc/self/clear_refs").write_text("5")


def measure(name: str, disabled: frozenset[str]) -> Figures:
    function, args, baseline = tinyad.value_and_grad(getattr(workloads, name)), workloads.inputs(name), math.nan

    def compile_and_mark(lowered: Function) -> options.Executable:
        nonlocal baseline
        executable = cpu.compile_function(lowered)
        forget_peak_memory()
        baseline = peak_memory()
        return executable.run

    with options.using(disabled=disabled, backend=compile_and_mark):
        _, gradient = function(*args)
        memory = peak_memory() - baseline
        seconds = statistics.median(timeit.repeat(lambda: function(*args), number=1, repeat=ROUNDS))
        return Figures(tinyad.explain(function, *args).tape_bytes, memory, seconds, gradient)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(workloads.NAMES))
    names = parser.parse_args().names or workloads.NAMES
    if unknown := [name for name in names if name not in workloads.NAMES]:
        parser.error(f"there is no workload {unknown[0]!r}; the workloads are {', '.join(workloads.NAMES)}")

    print(f"{'':16}" + "".join(f"{strategy:>33}" for strategy in STRATEGIES))
    print(f"{'':16}" + f"{'tape MB':>11}{'memory MB':>11}{'time ms':>11}" * len(STRATEGIES))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        for name in names:
            row = [fresh_processes.submit(measure, name, disabled).result() for disabled in STRATEGIES.values()]
            first, second = (figures.gradient for figures in row)
            np.testing.assert_allclose(second, first, atol=1e-7 * abs(first).max(), err_msg=name)
            cells = (f"{f.tape / 1e6:11.2f}{f.memory / 1e6:11.2f}{f.seconds * 1e3:11.1f}" for f in row)
            print(f"{name:16}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
