"""Every test here runs in the emulator, or on a real GPU under `python -m tests.cuda`."""

import importlib
import os
import sys

import pytest

from tests.cuda.emulator import kernels
from tests.cuda.emulator.modules import modules
from tests.cuda.harness import ON_GPU


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    if not ON_GPU:
        if reason := kernels.missing_tool():
            (pytest.fail if os.environ.get("TINYAD_TEST_NEEDS_CUDA_TOOLS") else pytest.skip)(reason)
        for name, module in modules().items():
            monkeypatch.setitem(sys.modules, name, module)
    elif os.environ.get("TINYAD_TEST_WITHOUT_POOL"):  # so that compute-sanitizer sees where each array ends
        importlib.import_module("cupy").cuda.set_allocator(None)
    return importlib.import_module("cupy")


@pytest.fixture
def counts():
    """What the emulated device has been asked to do."""
    if ON_GPU:
        pytest.skip("only the emulator counts and checks")
    kernels.counts.clear()
    return kernels.counts
