"""The checks of the CPU back end, repeated on the CUDA back end: cases, workloads, generated programs, the library."""

from random import Random

import pytest

from benchmarks import workloads
from tests.cases import arrays, loops, oracle, programs
from tests.cuda.harness import in_every_launch, launching, on_cuda, sample
from tests.generated.checks import Expectation, IllConditioned
from tests.generated.programs import generate
from tests.lib import harness, test_table
from tests.lib.inputs import SIZES
from tinyad.runtime.cuda.prelude import WARP

CASES = [*loops.CASES, *arrays.CASES, *programs.CASES]


@pytest.mark.parametrize("case", sample(CASES, one_in=6), ids=lambda case: case[0].__name__)
def test_case(case):
    in_every_launch(lambda: oracle.check(*case), verify=True)


@pytest.mark.parametrize("case", sample(CASES[1::3], one_in=6), ids=lambda case: case[0].__name__)
def test_case_when_everything_is_pushed(case):
    with on_cuda(disabled=frozenset({"min-cut", "flat-tapes", "deferral"})):
        oracle.check(*case)


@pytest.mark.parametrize("name", workloads.NAMES)
def test_workload(name):
    in_every_launch(lambda: oracle.check(getattr(workloads, name), workloads.small_inputs(name), None), verify=True)


def check_generated(seed):
    random = Random(f"cuda {seed}")
    while True:
        program = generate(random, False)
        try:
            expectation = Expectation(program.function, program.arguments)
        except IllConditioned:
            continue
        print(program)
        return in_every_launch(
            lambda: [*map(expectation.check, program.transforms)], disabled=program.disabled, verify=True
        )


@pytest.mark.parametrize("seed", sample(range(24), one_in=8))
def test_generated_program(seed):
    check_generated(seed)


@pytest.mark.parametrize("row", sample(test_table.ROWS[::10], one_in=12))
def test_library_row(row):
    with on_cuda(), launching(WARP):
        harness.check(row, *SIZES["dynamic"])
