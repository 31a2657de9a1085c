import itertools
import random

import pytest

from tests.ir_text import STRIDED, VECTOR, Text, loops
from tinyad.analysis.alias import Aliasing
from tinyad.analysis.dependence import collisions, may_cross_iterations
from tinyad.analysis.effects import Summary
from tinyad.analysis.inequalities import may_be_satisfied
from tinyad.ir.linear import Form


def test_elimination_against_enumeration():
    rng, exact = random.Random(0), 0
    box = [Form({atom: sign}, 3) for atom in "xyz" for sign in (1, -1)]
    points = [dict(zip("xyz", point, strict=True)) for point in itertools.product(range(-3, 4), repeat=3)]

    def form():
        return Form({atom: c for atom in "xyz" if (c := rng.randint(-3, 3))}, rng.randint(-7, 4))

    def value(form, point):
        return form.offset + sum(c * point[atom] for atom, c in form.terms.items())

    for _ in range(200):
        bounds, equations = [form() for _ in range(rng.randint(1, 3))], [form() for _ in range(rng.randint(0, 2))]
        truth = any(all(value(f, p) == 0 for f in equations) and all(value(f, p) >= 0 for f in bounds) for p in points)
        answer = may_be_satisfied([*box, *bounds], equations)
        assert answer or not truth
        exact += answer == truth
    assert exact >= 190


def subscript(name, coefficients):
    a, b, c = coefficients
    return f"""%{name}_a = arith.constant {a} : i64 %{name}_b = arith.constant {b} : i64
        %{name}_c = arith.constant {c} : i64
        %{name}_i = arith.muli %i, %{name}_a
        %{name}_j = arith.muli %j, %{name}_b
        %{name}_s = arith.addi %{name}_i, %{name}_j
        %{name} = arith.addi %{name}_s, %{name}_c"""


def random_nest(rng):
    """A nest that reads and writes one element, and for each (i, j) that it visits, which two those are."""
    rows, step, inner, guard = rng.randint(2, 6), rng.choice([1, 1, 2]), rng.choice(["%c4", "%i"]), rng.randint(0, 5)
    forms = [[rng.randint(-2, 2), rng.randint(-2, 2), rng.randint(-2, 2)] for _ in range(4)]
    for axis in (0, 1):
        forms[2 + axis][:2] = forms[axis][:2] if rng.random() < 0.6 else forms[2 + axis][:2]
    ir = Text(
        "(%m: memref<?x?xf64>)",
        f"""scf.for %i = %c0 to %c{rows} step %c{step} {{
          scf.for %j = %c0 to {inner} {{
            {" ".join(subscript(name, form) for name, form in zip("pqrs", forms, strict=True))}
            %x = memref.load %m[%p, %q]
            %early = arith.cmpi sle, %j, %c{guard}
            scf.if %early {{
              memref.store %x, %m[%r, %s]
            }}
          }}
        }}""",
    )
    visits = [(i, j) for i in range(0, rows, step) for j in range(4 if inner == "%c4" else i)]
    touched = {(i, j): [a * i + b * j + c for a, b, c in forms] for i, j in visits}
    return ir, {at: to[:2] for at, to in touched.items()}, {at: to[2:] for at, to in touched.items() if at[1] <= guard}


def test_random_nests_against_enumeration():
    rng, answers = random.Random(1), []
    for _ in range(200):
        ir, reads, writes = random_nest(rng)
        aliasing, accesses = Aliasing(ir.function), zip(Summary(ir.ops[:1]).accesses, (reads, writes), strict=True)
        for (first, earlier), (second, later) in itertools.product(list(accesses), repeat=2):
            for depth, loop in enumerate((ir.op("for %i"), ir.op("for %j"))):
                pairs = [(p, q) for p in earlier for q in later if p[:depth] == q[:depth] and p[depth] < q[depth]]
                truth = any(earlier[p] == later[q] for p, q in pairs)
                answer = may_cross_iterations(first, second, loop, aliasing)
                assert answer or not truth, ir.text
                answers.append((truth, answer))
    assert answers.count((True, True)) > 100
    assert answers.count((False, True)) < answers.count((False, False)) / 10


def test_a_triangular_bound_separates_a_row_from_its_diagonal():
    ir = Text(
        "(%m: memref<?x?xf64>, %n: i64)",
        """scf.for %i = %c0 to %n {
          scf.for %j = %c0 to %i {
            %x = memref.load %m[%j, %i]
            memref.store %x, %m[%i, %j]
          }
        }""",
    )
    assert loops(ir.after("parallel")) == ["scf.parallel", "scf.parallel"]


def test_accumulations_through_an_index_array_collide():
    ir = Text(
        f"(%m: {VECTOR}, %where: memref<?xi64>, %n: i64)",
        """scf.for %i = %c0 to %n {
          %k = memref.load %where[%i]
          memref.accumulate %one, %m[%k]
        }""",
    )
    ((first, second),) = collisions(ir.op("scf.for"), Aliasing(ir.function))
    assert first.op is second.op is ir.op("accumulate")


@pytest.mark.parametrize("buffer", ["%view", "%chosen"])
@pytest.mark.parametrize(("view", "repeats"), [("%n) {axes = []}", True), ("%n, %c2) {axes = [[0, 0]]}", False)])
def test_different_subscripts_of_a_broadcast_are_one_element(buffer, view, repeats):
    ir = Text(
        f"(%m: {VECTOR}, %n: i64, %p: i1)",
        f"""%view = memref.view(%m, %c0, {view} : {STRIDED}
        %chosen = scf.if %p -> ({STRIDED}) {{ scf.yield %view }} else {{ scf.yield %m }}
        scf.for %i = %c0 to %n {{
          memref.accumulate %one, {buffer}[%i]
        }}""",
    )
    assert bool(collisions(ir.op("scf.for"), Aliasing(ir.function))) == repeats
