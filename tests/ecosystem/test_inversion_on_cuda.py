"""The inversion's objective on CuPy arrays, in the emulator."""

import numpy as np

from tests.cuda.conftest import cupy  # noqa: F401


def test_the_objective_agrees_with_the_cpus(example, cupy):  # noqa: F811
    inversion = example("inversion")
    truth, sources, speed = inversion.hidden_speeds(16), inversion.source_cells(16, 2), np.full((16, 16), 0.5)
    on_gpu, on_cpu = (
        inversion.summed_over_sources(truth, sources, inversion.make_survey(16, 4, xp), xp)(speed) for xp in (cupy, np)
    )
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)
