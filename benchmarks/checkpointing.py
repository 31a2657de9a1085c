"""Runs `wave` for 20,000 steps under a memory limit, beside the plain gradient for its usual 300.

    python -m benchmarks.checkpointing

Without the limit, the long run's tape would be 6.4 GB. Its gradient is checked against central differences along one
direction.
"""

import numpy as np

import tinyad
from benchmarks import workloads
from benchmarks.measuring import median_seconds, peak_memory

STEPS = 20_000
LIMIT = "200MB"


def main() -> None:
    speed, pulse, observed = workloads.inputs("wave")
    long = np.pad(pulse, (0, STEPS - len(pulse))), np.resize(observed, (STEPS, observed.shape[1]))
    limited, plain = tinyad.grad(workloads.wave, memory_limit=LIMIT), tinyad.grad(workloads.wave)

    gradient = limited(speed, *long)
    peak = peak_memory()
    limited_step = median_seconds(lambda: limited(speed, *long), rounds=3) / STEPS
    plain(speed, pulse, observed)
    plain_step = median_seconds(lambda: plain(speed, pulse, observed)) / len(pulse)

    nudge, misfit = 1e-8 * gradient / abs(gradient).max(), tinyad.jit(workloads.wave)
    difference = (misfit(speed + nudge, *long) - misfit(speed - nudge, *long)) / 2
    np.testing.assert_allclose(np.sum(gradient * nudge), difference, rtol=1e-4)

    print(f"{STEPS} steps with memory_limit={LIMIT}: the process peaks at {peak / 1e6:.0f} MB")
    print(f"µs per step: {limited_step * 1e6:.0f} limited, {plain_step * 1e6:.0f} plain")
    print(f"ratio: {limited_step / plain_step:.2f}")


if __name__ == "__main__":
    main()
