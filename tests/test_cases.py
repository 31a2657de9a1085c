"""Every case gives plain Python's value and derivatives, on the interpreter and as native code."""

import pytest

from benchmarks import workloads
from tests.cases import arrays, fields, loops, oracle, programs
from tinyad import options
from tinyad.runtime.interpreter import interpret

SMALL_CASES = [*loops.CASES, *arrays.CASES]
BACKENDS = {"interpreter": interpret, "native": None}


def name_of(case):
    return case[0].__name__


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", SMALL_CASES, ids=name_of)
def test_small_case(case, backend):
    with options.using(backend=BACKENDS[backend], verify=True):
        oracle.check(*case)


@pytest.mark.parametrize("case", SMALL_CASES, ids=name_of)
def test_small_case_when_everything_is_pushed(case):
    with options.using(backend=interpret, verify=True, disabled=frozenset({"min-cut", "flat-tapes", "deferral"})):
        oracle.check(*case)


@pytest.mark.parametrize("case", [*programs.CASES, *fields.CASES], ids=name_of)
def test_program(case):
    oracle.check(*case)


@pytest.mark.parametrize("name", workloads.NAMES)
def test_workload(name):
    with options.using(verify=True):
        oracle.check(getattr(workloads, name), workloads.small_inputs(name), None)
