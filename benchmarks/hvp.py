"""Times `hvp` against `grad` on the workloads with loops, and compares it with central differences of the gradient.

    python -m benchmarks.hvp [NAME ...]

`error` is the largest gap between the two, over the largest entry, at the step size where that is least.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tinyad
from benchmarks import workloads
from benchmarks.measuring import chosen_workloads, median_seconds

WITH_LOOPS = [name for name in workloads.NAMES if name not in ("springs", "mixture", "mlp")]
STEPS = (1e-5, 1e-7, 1e-9)  # a long one may cross a kink, and a short one drowns in rounding
TOLERANCE = 1e-4


def error_against_differences(product: Any, gradient: Callable[[Any], Any], x: Any, v: Any) -> float:
    differences = ((gradient(x + step * v) - gradient(x - step * v)) / (2 * step) for step in STEPS)
    return min(abs(product - estimate).max() for estimate in differences) / abs(product).max()


def measure(name: str, args: Sequence[Any]) -> tuple[float, float, float]:
    """The median seconds of a gradient and of a product, and the product's error."""
    function, (x, *others) = getattr(workloads, name), args
    v = np.random.default_rng(1).normal(size=x.shape)
    gradient, product = tinyad.grad(function), partial(tinyad.hvp, function, x, v, *others)
    error = error_against_differences(product(), lambda point: gradient(point, *others), x, v)
    seconds = []
    for run in (partial(gradient, x, *others), product):
        run()  # warms the caches that the other emptied
        seconds.append(median_seconds(run))
    return seconds[0], seconds[1], error


def main() -> None:
    names = chosen_workloads(__doc__, WITH_LOOPS)
    print(f"{'':16}{'grad, ms':>10}{'hvp, ms':>10}{'gradients':>11}{'error':>10}")
    wrong = []
    for name in names:
        gradient, product, error = measure(name, workloads.inputs(name))
        print(
            f"{name:16}{gradient * 1e3:10.2f}{product * 1e3:10.2f}{product / gradient:11.2f}{error:10.0e}", flush=True
        )
        if not error < TOLERANCE:
            wrong.append(name)
    if wrong:
        raise SystemExit(f"hvp disagrees with differences of the gradient on {', '.join(wrong)}")


if __name__ == "__main__":
    main()
