"""Shows each workload's tape, memory and time when every needed value is cached, and with the min-cut.

    python -m benchmarks.tape [NAME ...]

`tape` is `tinyad.explain`'s `tape_bytes`. `memory` is how far the resident memory of a fresh process rises during its
first call, once compiled, so it includes the function's own arrays and their shadows. `time` is the median for value
and gradient. The two strategies must agree on the gradient.
"""

import numpy as np

from benchmarks import workloads
from benchmarks.measuring import chosen_workloads, footprint, in_fresh_process

STRATEGIES = {"cache everything": frozenset({"min-cut", "deferral"}), "min-cut": frozenset()}


def main() -> None:
    names = chosen_workloads(__doc__)
    print(f"{'':16}" + "".join(f"{strategy:>33}" for strategy in STRATEGIES))
    print(f"{'':16}" + f"{'tape MB':>11}{'memory MB':>11}{'time ms':>11}" * len(STRATEGIES))
    for name in names:
        row = [in_fresh_process(footprint, name, workloads.inputs(name), off) for off in STRATEGIES.values()]
        first, second = (figures.gradient for figures in row)
        np.testing.assert_allclose(second, first, atol=1e-7 * abs(first).max(), err_msg=name)
        cells = (f"{f.tape / 1e6:11.2f}{f.memory / 1e6:11.2f}{f.seconds * 1e3:11.1f}" for f in row)
        print(f"{name:16}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
