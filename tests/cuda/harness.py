"""Runs checks that were written for NumPy arrays on the CUDA back end."""

import importlib
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tinyad import backends, options, pipeline
from tinyad.frontend.array_inputs import is_on_gpu
from tinyad.runtime.cuda.launches import Launcher

ON_GPU = bool(os.environ.get("TINYAD_TEST_ON_GPU"))
"""Whether the tests use the real CuPy, and not the emulator."""
EVERYTHING = bool(os.environ.get("TINYAD_TEST_ALL_CUDA"))


def sample(items, one_in):
    """All of them take too long for every run of the tests."""
    return list(items) if EVERYTHING else list(items)[::one_in]


def uploaded(values):
    """Arrays keep their strides, and those that share memory still do."""
    cupy, moved = importlib.import_module("cupy"), list(values)
    arrays = {k: value for k, value in enumerate(values) if isinstance(value, np.ndarray)}
    groups = []
    for low, high, k in sorted((*byte_bounds(array), k) for k, array in arrays.items() if array.size):
        start, end, members = groups.pop() if groups and low < groups[-1][1] else (low - low % 8, high, [])
        groups.append((start, max(end, high), [*members, k]))
    for start, end, members in groups:
        image = np.full(end - start, 0xFF, np.uint8)
        layouts = {
            k: (arrays[k].shape, arrays[k].dtype, arrays[k].ctypes.data - start, arrays[k].strides) for k in members
        }
        for k, (shape, dtype, offset, strides) in layouts.items():
            np.ndarray(shape, dtype, image, offset, strides)[...] = arrays[k]
        block = cupy.asarray(image)
        for k, (shape, dtype, offset, strides) in layouts.items():
            moved[k] = cupy.ndarray(shape, dtype, block.data + offset, strides)
    return [cupy.asarray(value) if isinstance(value, np.ndarray) else value for value in moved]


def downloaded(value):
    return value.get() if is_on_gpu(value) else value


def through_the_device(lowered):
    """A back end that takes and gives NumPy arrays."""
    executable, written = backends.load_on_gpu(lowered), pipeline.written_arguments(lowered)

    def run(*inputs):
        moved = uploaded(inputs)
        try:
            results = executable(*moved)
        finally:
            for position in written:
                inputs[position][...] = moved[position].get()
        return [downloaded(result) for result in results]

    return run


def on_cuda(**changes):
    return options.using(target="cuda", backend=through_the_device, **changes)


@contextmanager
def launching(team_size, team_count=3):
    """Has small inputs take the paths of large ones: teams of many threads, each of which strides over many points."""
    with (
        mock.patch.object(Launcher, "team_size", return_value=team_size),
        mock.patch.object(Launcher, "team_count", return_value=team_count),
    ):
        yield
