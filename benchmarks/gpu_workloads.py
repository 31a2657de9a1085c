"""Inputs for the workloads that suit a GPU, at the size of one, or small enough to emulate."""

from typing import Any

import numpy as np

NAMES = ["wave", "lennard_jones", "kepler", "springs", "mixture", "mlp"]


def inputs(name: str, dtype: Any = np.float64, small: bool = False) -> tuple[Any, ...]:
    made = _in_float64(name, small)
    return tuple(x.astype(dtype, copy=False) if isinstance(x, np.ndarray) and x.dtype == float else x for x in made)


def _in_float64(name: str, small: bool) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    match name:
        case "wave":
            width, steps = (23, 30) if small else (2048, 300)
            pulse = np.exp(-(((np.arange(steps) / steps - 0.07) * 50) ** 2))
            return rng.uniform(0.6, 0.7, (width, width)), pulse, 0.01 * rng.normal(size=(steps, width))
        case "lennard_jones":
            grid = np.indices((4, 4, 5) if small else (20, 20, 40)).reshape(3, -1).T.copy()
            return 1.1 * grid + 0.05 * rng.normal(size=grid.shape), 3.0
        case "kepler":
            return rng.uniform(0, 2 * np.pi, 300 if small else 10**7), 0.6
        case "springs":
            nodes = 60 if small else 2 * 10**6
            first = np.repeat(np.arange(nodes), 5)
            second = (first + rng.integers(1, min(nodes, 500), len(first))) % nodes
            return rng.normal(size=(nodes, 3)), np.stack([first, second], axis=1), rng.uniform(1, 2, len(first))
        case "mixture":
            return 0.3 * rng.normal(size=(2, 32, 16)), rng.normal(size=(520 if small else 10**6, 16))
        case "mlp":
            width, batch = (24, 40) if small else (4096, 2048)
            weights = rng.normal(size=(4, width, width)) / width**0.5
            return weights, rng.normal(size=(batch, width)), rng.normal(size=(batch, width))
    raise KeyError(name)
