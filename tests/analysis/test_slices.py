import pytest

from tests.ir_text import Text
from tinyad.analysis.slices import backward_slice
from tinyad.ir.core import Block, Function, clone_op
from tinyad.ir.verifier import verify
from tinyad.runtime.interpreter import interpret


def run_slice(ir, name, *arguments):
    """Computes the value from its slice alone, which must hold all that it needs, in order."""
    body = Block(arg.type for arg in ir.function.body.args)
    mapping = dict(zip(ir.function.body.args, body.args, strict=True))
    body.set_ops([clone_op(op, mapping) for op in backward_slice([ir[name]])])
    body.results = [mapping[ir[name]]]
    verify(sliced := Function("sliced", body))
    return interpret(sliced)(*arguments)


NEST = """%bound = arith.addi %n, %c1
    %factor = math.sin %x
    %yielded = math.cos %x
    %unused = math.exp %x
    %result = scf.for %i = %c0 to %bound iter_args(%s = %x) -> (f64) {
      %positive = arith.cmpf ogt, %s, %zero
      %next = scf.if %positive -> (f64) {
        %scaled = arith.mulf %s, %factor
        scf.yield %scaled
      } else {
        scf.yield %yielded
      }
      scf.yield %next
    }
    func.return %result"""


def test_a_slice_follows_what_regions_capture_and_yield():
    ir = Text("(%x: f64, %n: i64) -> (f64)", NEST)
    assert backward_slice([ir["result"]]) == [ir[name].op for name in ("bound", "yielded", "factor", "result")]
    assert run_slice(ir, "result", -0.5, 3) == interpret(ir.function)(-0.5, 3)


@pytest.mark.parametrize(
    ("past", "names"), [(False, {"factor", "scaled"}), (True, {"factor", "scaled", "result", "bound", "yielded"})]
)
def test_going_past_block_arguments_is_an_option(past, names):
    ir = Text("(%x: f64, %n: i64) -> (f64)", NEST)
    assert set(backward_slice([ir["scaled"]], past_block_arguments=past)) == {ir[name].op for name in names}


def test_a_slice_stops_at_given_values():
    ir = Text("(%x: f64)", "%a = math.sin %x\n%b = math.cos %a\n%c = arith.mulf %b, %b")
    assert backward_slice([ir["c"]], lambda value: value is ir["a"]) == [ir["b"].op, ir["c"].op]


ISOLATED = """%start = math.sin %x
    %outer = math.cos %x
    %result = scf.for %i = %c0 to %c3 iter_args(%s = %start) -> (f64) attributes {{isolated}} {{
      %next = arith.mulf %s, {factor}
      scf.yield %next
    }}
    %last = math.exp %result
    func.return %last"""


def test_an_isolated_op_is_in_the_slice_and_its_operands_are_followed():
    ir = Text("(%x: f64) -> (f64)", ISOLATED.format(factor="%s"))
    assert backward_slice([ir["last"]]) == [ir[name].op for name in ("start", "result", "last")]
    assert run_slice(ir, "last", 0.7) == interpret(ir.function)(0.7)
    assert ir["start"].op in backward_slice([ir["next"]], past_block_arguments=True)


def test_an_isolated_op_is_not_searched_for_captured_values():
    ir = Text("(%x: f64) -> (f64)", ISOLATED.format(factor="%outer"))
    assert ir["outer"].op not in backward_slice([ir["last"]])
    del ir["result"].op.attrs["isolated"]
    assert ir["outer"].op in backward_slice([ir["last"]])


def test_a_long_chain_that_uses_each_value_twice():
    ir = Text("(%v0: f64)", "\n".join(f"%v{k + 1} = arith.maximumf %v{k}, %v{k}" for k in range(10_000)))
    assert backward_slice([ir.ops[-1].result]) == ir.ops
