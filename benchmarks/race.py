"""Times value and gradient of each workload in tinyad, Enzyme and JAX, taking turns in one process.

    pip install '.[benchmarks]'             # a peer that is not installed is left out
    python -m benchmarks.race [NAME ...]    # under `taskset -c 0` for one core

Every entrant must return the same value and gradient. `primal` is Enzyme's C++ without a derivative. `lead` is the
faster peer's time over tinyad's.
"""

import importlib.util
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tinyad
from benchmarks import workloads
from benchmarks.measuring import ROUNDS, chosen_workloads, timed

PEERS = ("enzyme", "jax")
COLUMNS = ("primal", *PEERS, "tinyad")


def entrants(name: str, args: Sequence[Any]) -> dict[str, Callable[[], Any]]:
    field = {}
    if importlib.util.find_spec("jax"):
        from benchmarks import peers

        field = peers.entrants(name, args)
    function = tinyad.value_and_grad(getattr(workloads, name))
    return field | {"tinyad": lambda: function(*args)}


def require_agreement(name: str, results: dict[str, Any]) -> None:
    reference, *others = [who for who in results if who != "primal"]
    value, gradient = map(np.asarray, results[reference])
    for who in others:
        label = f"{name}: {who} against {reference}"
        np.testing.assert_allclose(results[who][0], value, rtol=1e-8, err_msg=label)
        np.testing.assert_allclose(results[who][1], gradient, atol=1e-7 * abs(gradient).max(), err_msg=label)


def race(name: str, args: Sequence[Any]) -> tuple[dict[str, float], dict[str, float]]:
    """Returns each entrant's median seconds, and its first call's seconds."""
    field = entrants(name, args)
    first = {who: timed(run) for who, run in field.items()}
    require_agreement(name, {who: result for who, (_, result) in first.items()})
    samples: dict[str, list[float]] = {who: [] for who in field}
    for _ in range(ROUNDS):
        for who, run in field.items():
            run()  # warms the caches that the previous entrant emptied
            samples[who].append(timed(run)[0])
    medians = {who: statistics.median(seconds) for who, seconds in samples.items()}
    return medians, {who: seconds for who, (seconds, _) in first.items()}


def report(names: Sequence[str]) -> None:
    print(f"{'ms':16}" + "".join(f"{column:>9}" for column in (*COLUMNS, "lead")) + "   first call, s")
    leads = []
    for name in names:
        seconds, first = race(name, workloads.inputs(name))
        row = "".join(f"{seconds[who] * 1e3:9.2f}" if who in seconds else f"{'-':>9}" for who in COLUMNS)
        lead = "-"
        if peer_seconds := [seconds[who] for who in PEERS if who in seconds]:
            leads.append(min(peer_seconds) / seconds["tinyad"])
            lead = f"{leads[-1]:.2f}"
        starts = ", ".join(f"{who} {taken:.2f}" for who, taken in first.items() if who != "primal")
        print(f"{name:16}{row}{lead:>9}   {starts}", flush=True)
    if leads:
        mean = statistics.geometric_mean(leads)
        print(f"lead over the faster peer: geometric mean {mean:.2f}, least {min(leads):.2f}")


if __name__ == "__main__":
    report(chosen_workloads(__doc__))
