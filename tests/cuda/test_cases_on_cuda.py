"""The cases and the workloads give plain Python's value and derivatives, however their kernels are launched."""

import pytest

from benchmarks import workloads
from tests.cases import arrays, loops, oracle, programs
from tests.cuda.harness import launching, on_cuda, sample
from tinyad.runtime.cuda.prelude import BLOCK, WARP


def check(function, args, expected):
    with on_cuda(verify=True):
        oracle.check(function, args, expected)
        for team_size in (WARP, BLOCK):
            with launching(team_size):
                oracle.check(function, args, expected)


@pytest.mark.parametrize("case", sample([*loops.CASES, *arrays.CASES, *programs.CASES], 6), ids=lambda c: c[0].__name__)
def test_case(case):
    check(*case)


@pytest.mark.parametrize("name", workloads.NAMES)
def test_workload(name):
    check(getattr(workloads, name), workloads.small_inputs(name), None)
