"""Fusion, contraction, splitting, speculation, carried buffers and store forwarding."""

import numpy as np
import pytest

from tests.ir_text import STRIDED, VECTOR, Text, count, find, loops, outcome, ramp
from tinyad.ir.errors import Misspeculation

SIZED = "%n = arith.assume_range %size {low = 0, high = 1000}\n"


def two_loops(subscript="%i", between=""):
    return Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %size: i64)",
        f"""{SIZED}%last = arith.subi %n, %c1
        %t = memref.alloc(%n) : {VECTOR}
        scf.parallel %i = %c0 to %n {{
          %x = memref.load %a[%i]
          %y = math.sin %x
          memref.store %y, %t[%i]
        }}
        {between}
        scf.parallel %i = %c0 to %n {{
          %mirrored = arith.subi %last, %i
          %x = memref.load %t[{subscript}]
          memref.store %x, %b[%i]
        }}""",
    )


@pytest.mark.parametrize(
    ("subscript", "between", "left"),
    [
        ("%i", "", 1),
        ("%mirrored", "", 2),
        ("%i", "memref.store %one, %a[%c0]", 1),
        ("%i", "memref.store %one, %b[%c0]", 1),
        ("%i", "memref.store %one, %t[%c0]", 2),
    ],
)
def test_loops_fuse_unless_that_would_reorder_a_write(subscript, between, left):
    assert len(loops(two_loops(subscript, between).after("fuse", (ramp(5), -ramp(5), 5)))) == left


def test_a_fused_temporary_contracts_to_a_scalar_and_then_to_nothing():
    call = (ramp(5), -ramp(5), 5)
    (alloc,) = find(two_loops().after("fuse contract", call), "memref.alloc")
    assert (alloc.result.memref.shape, alloc.parent.kind.name) == ((), "scf.parallel")
    assert count(two_loops().after("fuse contract mem2reg dce", call), "memref.alloc") == 0


@pytest.mark.parametrize(("row", "shape"), [("%i", (3,)), ("%c0", (6, 3))])
def test_contraction_drops_only_an_axis_that_every_access_walks_alike(row, shape):
    ir = Text(
        f"(%a: {VECTOR})",
        f"""%t = memref.alloc(%c6, %c3) {{zeroed}} : memref<6x3xf64>
        scf.for %i = %c0 to %c6 {{
          %x = memref.load %a[%i]
          memref.accumulate %x, %t[%i, %c1]
          %y = memref.load %t[{row}, %c1]
          memref.store %y, %a[%i]
        }}""",
    )
    assert find(ir.after("contract", (ramp(6),)), "memref.alloc")[0].result.memref.shape == shape


def test_splitting_takes_the_wraps_out_of_the_main_loop():
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %size: i64)",
        SIZED
        + """scf.for %i = %c0 to %n {
          %next = arith.addi %i, %c1
          %right = arith.floormodsi %next, %n
          %behind = arith.subi %i, %c2
          %left = arith.floormodsi %behind, %n
          %x = memref.load %a[%right]
          %y = memref.load %a[%left]
          %z = arith.subf %x, %y
          memref.accumulate %z, %b[%i]
        }""",
    )
    after = ir.after("split simplify dce", *((ramp(n), -ramp(n), n) for n in range(7)))
    _, main, _ = find(after, "scf.for")
    assert count(main, "arith.floormodsi", "arith.select") == 0


CHECKED = f"""{SIZED}%m = memref.dim(%a) {{axis = 0}} : i64
    %r = scf.for %i = %c0 to %n iter_args(%s = %zero) -> (f64) {{
      %inside = arith.cmpi slt, %i, %m
      cf.assert(%inside) {{error = @IndexError, message = "outside"}}
      %x = memref.load %a[%i]
      %t = arith.addf %s, %x
      scf.yield %t
    }}
    func.return %r"""


def test_speculation_tests_a_bound_once_and_misspeculates_where_the_loop_would_fail():
    ir = Text(f"(%a: {VECTOR}, %size: i64) -> (f64)", CHECKED)
    after = ir.after("speculate", (ramp(4), 4), (ramp(4), 2), (ramp(0), 0))
    assert count(find(after, "scf.for")[0], "cf.assert") == 0
    with pytest.raises(IndexError):
        outcome(ir.function, (ramp(4), 5))
    with pytest.raises(Misspeculation):
        outcome(after, (ramp(4), 5))


def test_an_expectation_becomes_a_test_and_its_other_arm_goes():
    ir = Text(
        "(%x: f64, %p: i1) -> (f64)",
        """%q = cf.expect %p
        %r = scf.if %q -> (f64) { scf.yield %x } else { scf.yield %one }
        func.return %r""",
    )
    after = ir.after("speculate simplify", (0.5, True))
    assert count(after, "scf.if") == 0
    with pytest.raises(Misspeculation):
        outcome(after, (0.5, False))


def stepping(yielded, last="", inside=""):
    """`u` is replaced by a fresh array on each trip, and `v` is yielded as told."""
    pair = "memref<2xf64>, memref<2xf64>"
    return Text(
        "(%a: memref<2xf64>, %b: memref<2xf64>, %n: i64) -> (f64, f64)",
        f"""%ru, %rv = scf.for %i = %c0 to %n iter_args(%u = %a, %v = %b) -> ({pair}) {{
          %fresh = memref.alloc(%c2) : memref<2xf64>
          %x = memref.load %u[%c1]
          %y = memref.load %v[%c0]
          %z = arith.subf %x, %y
          memref.store %z, %fresh[%c0]
          memref.store %y, %fresh[%c1]
          {inside}
          scf.yield {yielded}
        }}
        {last}
        %p = memref.load %ru[%c0]
        %q = memref.load %rv[%c0]
        func.return %p, %q""",
    )


STEPS = [(ramp(2), -ramp(2), n) for n in range(4)]


@pytest.mark.parametrize("yielded", ["%fresh, %u", "%v, %fresh", "%fresh, %fresh"])
def test_a_carried_array_gets_storage_of_its_own_and_then_registers(yielded):
    (loop,) = (op for op in stepping(yielded).after("carry-in-place", *STEPS).body.ops if op.kind.name == "scf.for")
    assert loop.results == []
    assert count(stepping(yielded).after("carry-in-place simplify mem2reg dce", *STEPS), "memref.alloc") == 0


@pytest.mark.parametrize(
    "write",
    [
        {"last": "memref.store %two, %ru[%c0]"},
        {"last": "memref.store %two, %a[%c0]"},
        {"inside": "memref.store %two, %v[%c1]"},
    ],
)
def test_a_carried_array_is_left_alone_if_a_write_would_show_the_copy(write):
    after = stepping("%fresh, %fresh", **write).after("carry-in-place", *STEPS)
    assert any(result.is_memref for result in find(after, "scf.for")[0].results)


@pytest.mark.parametrize(
    ("between", "loads", "stores"),
    [
        ("", 0, 1),
        ("memref.store %one, %b[%i]", 0, 2),
        ("memref.store %one, %a[%next]", 0, 2),
        ("memref.store %one, %a[%c1]", 1, 3),
        ("scf.for %j = %c0 to %k { memref.store %one, %a[%j] }", 1, 3),
        ('cf.assert(%p) {error = @ValueError, message = ""}', 0, 2),
    ],
)
def test_a_store_is_forwarded_and_dropped_unless_something_between_may_meet_it(between, loads, stores):
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %x: f64, %k: i64, %p: i1) -> (f64)",
        f"""%i = arith.assume_range %k {{low = 0, high = 9}}
        %next = arith.addi %i, %c1
        memref.store %x, %a[%i]
        {between}
        %y = memref.load %a[%i]
        memref.store %two, %a[%i]
        func.return %y""",
    )
    after = ir.after("forward-stores", *((ramp(4), -ramp(4), 0.25, k, True) for k in range(3)))
    assert (count(after, "memref.load"), count(after, "memref.store")) == (loads, stores)


@pytest.mark.parametrize("buffer", ["%view", "%chosen"])
def test_nothing_is_forwarded_past_another_subscript_of_a_broadcast(buffer):
    ir = Text(
        f"(%a: {VECTOR}, %p: i1) -> (f64)",
        f"""%view = memref.view(%a, %c0, %c3) {{axes = []}} : {STRIDED}
        %chosen = scf.if %p -> ({STRIDED}) {{ scf.yield %view }} else {{ scf.yield %a }}
        memref.store %one, {buffer}[%c0]
        memref.accumulate %two, {buffer}[%c1]
        %x = memref.load {buffer}[%c0]
        func.return %x""",
    )
    after = ir.after("forward-stores", (ramp(3), True), (ramp(3), False))
    assert outcome(after, (np.zeros(3), True))[0] == 3
