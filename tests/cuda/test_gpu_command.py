"""The commands for a machine with a GPU, as far as they can be tried without one."""

import sys

import numpy as np
import pytest

from benchmarks import gpu
from tests.cuda import __main__ as command

pytestmark = pytest.mark.usefixtures("counts")


def test_command_fails_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(SystemExit, match="CuPy is not installed"):
        command.main()


def test_each_way_in_which_a_step_can_end():
    assert command.outcome([sys.executable, "-c", "import os; os.environ['TINYAD_TEST_ON_GPU']"], {}, 60) == "passed"
    assert command.outcome([sys.executable, "-c", "raise SystemExit(1)"], {}, 60) == "FAILED"
    assert command.outcome([sys.executable, "-c", "import time; time.sleep(60)"], {}, 0) == "FAILED: out of time"
    assert command.outcome(["no-such-sanitizer"], {}, 60) == "FAILED: no-such-sanitizer is not installed"


def test_benchmark_has_a_row_for_each_precision(cupy, capsys):
    gpu.report(cupy, ["springs", "kepler"], with_jax=False, small=True)
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [["springs", "float64"], ["springs", "float32"], ["kepler", "float64"]]


@pytest.mark.parametrize("gradient", [np.full(3, 1.001), np.full(3, np.nan), np.ones(3, np.float32)])
def test_benchmark_rejects_a_wrong_gradient(gradient):
    with pytest.raises(AssertionError, match="gradient is off"):
        gpu.require_agreement("test", gpu.Result(1.0, 0, gradient), np.ones(3), np.float64)
