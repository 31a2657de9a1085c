"""What the benchmarks share: choosing workloads, fresh processes, time and peak memory."""

import argparse
import ctypes
import math
import multiprocessing
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tinyad
from benchmarks import workloads
from tinyad import options
from tinyad.ir.core import Function
from tinyad.runtime import cpu

ROUNDS = 7
_MEASURES_MEMORY = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"


def chosen_workloads(description: str | None, default: Sequence[str] = tuple(workloads.NAMES)) -> Sequence[str]:
    """Those named on the command line."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"out of {', '.join(workloads.NAMES)}")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in workloads.NAMES]:
        parser.error(f"there is no workload {', '.join(unknown)}")
    return names or default


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def median_seconds(run: Callable[[], Any], rounds: int = ROUNDS) -> float:
    return statistics.median(timed(run)[0] for _ in range(rounds))


def peak_memory() -> float:
    """The most bytes that the process has had resident. Measured on Linux with glibc, and NaN elsewhere."""
    if not _MEASURES_MEMORY:
        return math.nan
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _forget_peak_memory() -> None:
    if _MEASURES_MEMORY:
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what the compiler freed, unseen
        Path("/proc/self/clear_refs").write_text("5")


class Footprint(NamedTuple):
    tape: int
    memory: float  # how far resident memory rises in the first call, once it is compiled
    seconds: float
    gradient: Any


def footprint(name: str, args: Sequence[Any], disabled: frozenset[str] = frozenset()) -> Footprint:
    """Of a workload's value and gradient. It needs a fresh process."""
    function, baseline = tinyad.value_and_grad(getattr(workloads, name)), math.nan

    def compile_and_mark(lowered: Function) -> options.Executable:
        nonlocal baseline
        executable = cpu.compile_function(lowered)
        _forget_peak_memory()
        baseline = peak_memory()
        return executable.run

    with options.using(disabled=disabled, backend=compile_and_mark):
        _, gradient = function(*args)
        memory = peak_memory() - baseline
        seconds = median_seconds(lambda: function(*args))
        return Footprint(tinyad.explain(function, *args).tape_bytes, memory, seconds, gradient)
