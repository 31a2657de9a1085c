"""Shows how time and memory grow when a workload is given about ten times the work.

    python -m benchmarks.scaling [NAME ...]

Each column is a ratio to the usual inputs. Memory is as in `benchmarks.tape`, and is given in MB as well, since a
ratio of two amounts that are next to nothing says little.
"""

from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.measuring import chosen_workloads, footprint, in_fresh_process


def _tenfold(array: Any) -> Any:
    return np.concatenate([array] * 10)


def larger_inputs(name: str) -> tuple[float, tuple[Any, ...]]:
    """How many times the work they are, and the arguments."""
    first, *others = workloads.inputs(name)
    match name:
        case "lorenz96" | "gauss_seidel":
            return 10, (first, *others[:-1], 10 * others[-1])
        case "wave" | "catchment" | "springs" | "mixture" | "mlp":
            return 10, (first, *map(_tenfold, others))
        case "soft_dtw" | "kepler":
            return 10, (_tenfold(first), *others)
        case "lennard_jones":
            return 9, (np.concatenate([first + shift for shift in (0, 20, 40)]), *others)
        case "cholesky_logdet":
            root = np.random.default_rng(0).normal(size=(646, 646))
            return (646 / len(first)) ** 3, (root @ root.T / 646 + np.eye(646),)
    raise KeyError(name)


def main() -> None:
    names = chosen_workloads(__doc__)
    print(f"{'':16}{'work':>8}{'time':>8}{'memory':>8}{'MB before':>11}{'MB after':>11}")
    for name in names:
        work, args = larger_inputs(name)
        usual, large = (in_fresh_process(footprint, name, given) for given in (workloads.inputs(name), args))
        ratios = f"{work:8.1f}{large.seconds / usual.seconds:8.1f}{large.memory / max(usual.memory, 1):8.1f}"
        print(f"{name:16}{ratios}{usual.memory / 1e6:11.1f}{large.memory / 1e6:11.1f}", flush=True)


if __name__ == "__main__":
    main()
