import numpy as np
import pytest

from tests.ir_text import STRIDED, VECTOR, Text, count, ramp
from tinyad.analysis.alias import Aliasing, base
from tinyad.analysis.effects import Summary, may_interfere, outer_accesses
from tinyad.ir.definition import Effect
from tinyad.runtime.interpreter import interpret


def test_views_alias_their_root_and_nothing_else():
    ir = Text(
        f"(%a: memref<6xf64>, %b: memref<6xf64>) -> ({STRIDED}, memref<6xf64>, memref<6xf64>)",
        f"""%grid = memref.reshape(%a, %c2, %c3) : memref<2x3xf64>
        %column = memref.view(%grid, %c0, %c1, %c2, %c1) {{axes = [[0, 0]]}} : {STRIDED}
        %fresh = memref.alloc(%c6) : memref<6xf64>
        func.return %column, %b, %fresh""",
    )
    aliasing, a = Aliasing(ir.function), ramp(6)
    assert base(ir["column"]) is ir["a"]
    assert [aliasing.may_alias(ir["a"], value) for value in ir.function.body.results] == [True, False, False]
    assert [np.shares_memory(a, got) for got in interpret(ir.function)(a, ramp(6))] == [True, False, False]


@pytest.mark.parametrize("overlap", [False, True])
def test_only_arguments_that_overlapped_in_the_call_alias(overlap):
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %c: {VECTOR}) -> (f64)" + " attributes {overlaps = [[0, 1]]}" * overlap,
        f"""%tail = memref.view(%b, %c1, %c2, %c1) {{axes = [[0, 0]]}} : {STRIDED}
        memref.store %one, %a[%c1]
        memref.store %two, %tail[%c0]
        %x = memref.load %a[%c1]
        func.return %x""",
    )
    aliasing = Aliasing(ir.function)
    assert aliasing.may_alias(ir["a"], ir["tail"]) == aliasing.may_alias(ir["tail"], ir["a"]) == overlap
    assert not aliasing.may_alias(ir["c"], ir["tail"])
    a = ramp(3)
    assert count(ir.after("forward-stores", (a, a if overlap else ramp(3), ramp(3))), "memref.load") == overlap


def test_a_branch_and_a_cache_pass_their_roots_on():
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %other: {VECTOR}, %p: i1)",
        f"""%chosen = scf.if %p -> ({VECTOR}) {{ scf.yield %a }} else {{ scf.yield %b }}
        %stack = cache.init() : !cache<{VECTOR}>
        cache.push(%stack, %chosen)
        %popped = cache.pop(%stack) : {VECTOR}""",
    )
    aliasing = Aliasing(ir.function)
    assert aliasing.roots(ir["chosen"]) == aliasing.roots(ir["popped"]) == {ir["a"], ir["b"]}
    assert aliasing.may_alias(ir["popped"], ir["b"])
    assert not aliasing.may_alias(ir["popped"], ir["other"])


@pytest.mark.parametrize(("yielded", "may_alias"), [("%q, %p", False), ("%q, %q", True), ("%b, %q", True)])
def test_buffers_that_trade_places_stay_distinct(yielded, may_alias):
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %n: i64) -> ({VECTOR}, {VECTOR})",
        f"""%r, %s = scf.for %i = %c0 to %n iter_args(%p = %a, %q = %b) -> ({VECTOR}, {VECTOR}) {{
          scf.yield {yielded}
        }}
        func.return %r, %s""",
    )
    aliasing = Aliasing(ir.function)
    assert aliasing.may_alias(ir["p"], ir["q"]) == aliasing.may_alias(ir["r"], ir["s"]) == may_alias
    assert any(np.shares_memory(*interpret(ir.function)(ramp(2), ramp(2), n)) for n in range(4)) == may_alias


def test_a_loop_that_never_runs_gives_its_initial_buffer():
    ir = Text(
        f"(%a: {VECTOR}, %n: i64) -> ({VECTOR})",
        f"""%last = scf.for %i = %c0 to %n iter_args(%p = %a) -> ({VECTOR}) {{
          %fresh = memref.alloc(%n) : {VECTOR}
          scf.yield %fresh
        }}
        func.return %last""",
    )
    aliasing, a = Aliasing(ir.function), ramp(2)
    assert interpret(ir.function)(a, 0)[0] is a
    assert aliasing.may_alias(ir["last"], ir["a"])
    assert not aliasing.may_alias(ir["p"], ir["fresh"])
    assert aliasing.share_roots(ir["p"], ir["fresh"])


def test_a_region_has_the_effects_of_what_it_holds_but_for_its_own_memory():
    ir = Text(
        f"(%a: {VECTOR}, %b: {VECTOR}, %n: i64, %p: i1)",
        f"""%tail = memref.view(%b, %c1, %n, %c1) {{axes = [[0, 0]]}} : {STRIDED}
        scf.for %i = %c0 to %n {{
          %scratch = memref.alloc() : memref<f64>
          %x = memref.load %a[%i]
          memref.store %x, %scratch[]
          scf.if %p {{
            memref.accumulate %x, %tail[%i]
          }}
        }}
        %y = memref.load %b[%c0]
        %z = memref.load %a[%c0]
        memref.accumulate %one, %b[%c1]
        cf.assert(%p) {{error = @ValueError, message = ""}}""",
    )
    aliasing = Aliasing(ir.function)
    outer = outer_accesses(ir.op("scf.for"), aliasing)
    assert [(access.effect, access.target) for access in outer] == [(Effect.READ, ir["a"]), (Effect.ADD, ir["tail"])]
    others = [Summary([ir.op(text)]).accesses for text in ("%y =", "%z =", "accumulate %one")]
    assert [may_interfere(outer, accesses, aliasing) for accesses in others] == [True, False, False]
    assert Summary(ir.function.body.ops).may_fail
    assert not Summary([ir.op("scf.for")]).may_fail


def test_push_writes_its_cache_and_pop_reads_and_writes_it():
    ir = Text("()", "%s = cache.init() : !cache<f64>\ncache.push(%s, %one)\n%x = cache.pop(%s) : f64")
    accesses = [(access.effect, access.target) for access in Summary(ir.ops).accesses]
    assert accesses == [(Effect.WRITE, ir["s"]), (Effect.READ | Effect.WRITE, ir["s"])]
