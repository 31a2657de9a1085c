"""The builder's folding and its prover never change a result.

A random program is a Python function over an abstract machine. It runs once on a builder, whose output is interpreted,
and once on plain integers. Every value that it computes on the way must agree, and every bound that the prover
accepts on the way must hold.
"""

import operator
from functools import reduce
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyad.ir.builder import Builder
from tinyad.ir.core import ZERO, Block, Constant, Function, constant
from tinyad.ir.definition import REGISTRY
from tinyad.ir.linear import interval, linear
from tinyad.ir.ops import arith
from tinyad.ir.parser import parse_function
from tinyad.ir.printer import print_function
from tinyad.ir.types import SCALAR_TYPES, i1, i64
from tinyad.ir.verifier import verify
from tinyad.runtime.interpreter import Interpreter, interpret

LEAST, GREATEST = -(2**63), 2**63 - 1
SMALL = [-3, -2, -1, -1, 0, 0, 1, 1, 2, 2, 3, 4, 6]
HUGE = [LEAST, LEAST + 1, -(2**62), -(2**32), 2**31, 2**32, 2**62, GREATEST - 1, GREATEST]
ARGUMENTS = 3
MAX_TRIPS = 12

ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "floordivsi": lambda a, b: a // b if b else 0,
    "floormodsi": lambda a, b: a % b if b else 0,
    "minsi": min,
    "maxsi": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
}
OFTEN = [*ARITHMETIC, *["addi", "subi"] * 3, "muli", "floordivsi", "floormodsi"]


def wrapped(number):
    return (number - LEAST) % 2**64 + LEAST


class TooLong(Exception):
    pass


class Plain:
    """Runs a program on Python's integers."""

    def __init__(self):
        self.trace = []

    def number(self, number):
        return number

    def observe(self, value):
        self.trace.append(int(value))

    def probe(self, scope):
        self.observe(scope[-1])

    def binary(self, name, a, b):
        result = ARITHMETIC[name](a, b)
        return result if isinstance(result, bool) else wrapped(result)

    def overflows(self, name, a, b):
        return not LEAST <= ARITHMETIC[name](a, b) <= GREATEST

    def compare(self, relation, a, b):
        return relation(a, b)

    def negate(self, condition):
        return not condition

    def select(self, condition, a, b):
        return a if condition else b

    def narrowed(self, value, name):
        if name == "i1":
            return int(value != 0)
        bits = int(name.lstrip("ui"))
        least = 0 if name.startswith("u") else -(2 ** (bits - 1))
        return (value - least) % 2**bits + least

    def check(self, condition):
        if not condition:
            raise ValueError

    def branch(self, condition, then, otherwise):
        return then() if condition else otherwise()

    def loop(self, lower, upper, step, initial, body):
        if upper - lower > MAX_TRIPS:
            raise TooLong
        return reduce(lambda carried, index: body(index, carried), range(lower, upper, step), initial)


class Staged:
    """Builds a program. An observation is an op that the builder knows nothing about."""

    def __init__(self, random):
        self.random = random
        self.claims = {}  # for an observation, forms that were proved nonnegative there
        self.function = Function("f", Block([i64] * ARGUMENTS))
        self.builder = builder = Builder(self.function.body)
        self.number, self.compare, self.negate, self.select = constant, builder.compare, builder.negate, builder.select
        self.cell = builder.alloc(i64, [])

    def observe(self, value):
        self.builder.store(self.builder.cast(value, i64), self.cell)

    def probe(self, scope):
        """Asks for the tightest bounds that the prover will give, since it is there that a slip by one shows."""
        self.observe(scope[-1])
        pairs = [self.random.choices(scope, k=2) for _ in range(3)]
        definitions = [self.builder.block.owner, scope[-1].op]
        if owner := self.builder.block.owner:
            definitions.append(owner.operands[0].op)
        for op in filter(None, definitions):
            integers = [value for value in (*op.operands[:2], scope[-1]) if value.type is i64]
            pairs += permutations(integers, 2)
        forms = [linear(a) - linear(b) for a, b in pairs]
        if (division := scope[-1].defined_by(arith.floordivsi)) and isinstance(division.operands[1], Constant):
            forms.append(linear(scope[-1]) * division.operands[1].value - linear(division.operands[0]))
        proved = [next(filter(self.builder.proves, (form - k for k in range(2, -4, -1))), None) for form in forms]
        self.claims[self.builder.ops[-1]] = list(filter(None, proved))

    def binary(self, name, a, b):
        return self.builder.emit(REGISTRY[f"arith.{name}"], a, b)

    def overflows(self, name, a, b):
        return self.binary(f"{name}_overflows", a, b)

    def narrowed(self, value, name):
        return self.builder.cast(self.builder.cast(value, SCALAR_TYPES[name]), i64)

    def check(self, condition):
        self.builder.check(condition, ValueError, "")

    def branch(self, condition, then, otherwise):
        return self.builder.branch(condition, lambda: [then()], lambda: [otherwise()])[0]

    def loop(self, lower, upper, step, initial, body):
        return self.builder.loop(lower, upper, lambda *args: [body(*args)], [initial], step=step)[0]


class Tracer(Interpreter):
    """Records what is stored, and holds every integer to what was derived or proved about it."""

    def __init__(self, claims):
        super().__init__()
        self.claims = claims
        self.trace = []

    def store(self, op, value, buffer):
        self.trace.append(value)
        stored = op.operands[0]
        low, high = interval(stored)
        assert low <= value <= high
        assert value == self.value_of(linear(stored))
        assert all(self.value_of(form) >= 0 for form in self.claims.get(op, ()))

    def value_of(self, form):
        return form.offset + sum(scale * self.values[atom] for atom, scale in form.terms.items())


class Programs:
    """Makes closures `(machine, scope) -> value`, where `scope` lists the integers computed so far."""

    def __init__(self, random):
        self.random = random
        self.numbers = SMALL + HUGE * random.choice([0, 1])

    def operand(self):
        if self.random.random() < 0.3:
            number = self.random.choice(self.numbers)
            return lambda machine, scope: machine.number(number)
        age = int(self.random.expovariate(0.35))
        return lambda machine, scope: scope[-1 - age % len(scope)]

    def applied(self, method, *parts):
        """Calls a method of the machine. Parts that are closures are evaluated, and tuples hold plain arguments."""
        return lambda machine, scope: getattr(machine, method)(
            *(part[0] if isinstance(part, tuple) else part(machine, scope) for part in parts)
        )

    def condition(self, depth=2):
        choose, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.6:
            return self.applied("compare", (choose(arith.RELATIONS),), self.operand(), self.operand())
        if roll < 0.7:
            return self.applied("overflows", (choose(["addi", "subi", "muli"]),), self.operand(), self.operand())
        if roll < 0.77:
            return self.applied("negate", self.condition(depth - 1))
        if roll < 0.84:
            return self.applied("select", *(self.condition(depth - 1) for _ in range(3)))
        name = choose(["andi", "ori", "xori"])
        return self.applied("binary", (name,), self.condition(depth - 1), self.condition(depth - 1))

    def integer(self, depth):
        choose, roll = self.random.choice, self.random.random()
        if roll < 0.12:
            return self.applied("select", self.condition(), self.operand(), self.operand())
        if roll < 0.2:
            return self.applied("narrowed", self.operand(), (choose(["i1", "i8", "ui8", "i32", "ui32"]),))
        if roll < 0.3 and depth:
            return self.branch(depth - 1)
        if roll < 0.4 and depth:
            return self.loop(depth - 1)
        return self.applied("binary", (choose(OFTEN),), self.operand(), self.operand())

    def branch(self, depth):
        condition, then, otherwise = self.condition(), self.block(depth), self.block(depth)
        return lambda machine, scope: machine.branch(
            condition(machine, scope), lambda: then(machine, scope), lambda: otherwise(machine, scope)
        )

    def loop(self, depth):
        lower, upper, initial, body = self.operand(), self.operand(), self.operand(), self.block(depth)
        if self.random.random() < 0.3:  # a short loop anywhere, the ends of the range included
            upper = self.applied("binary", ("addi",), lower, lambda machine, scope: machine.number(3))
        step = self.random.choice([1, 1, 3])
        return lambda machine, scope: machine.loop(
            lower(machine, scope),
            upper(machine, scope),
            step,
            initial(machine, scope),
            lambda index, carried: body(machine, [*scope, carried, index]),
        )

    def block(self, depth):
        statements = [
            (self.integer(depth), self.condition(), self.random.random() < 0.04)
            for _ in range(self.random.randint(2, 4 + 2 * depth))
        ]

        def run(machine, outer):
            scope = list(outer)
            machine.probe(scope)
            for integer, condition, is_checked in statements:
                scope.append(integer(machine, scope))
                machine.probe(scope)
                machine.observe(truth := condition(machine, scope))
                if is_checked:
                    machine.check(truth)
            return scope[-1]

        return run


def passes_its_checks(run, *arguments):
    try:
        run(*arguments)
    except ValueError:
        return False
    return True


def check_random_program(random):
    programs = Programs(random)
    program, staged = programs.block(depth=2), Staged(random)
    program(staged, staged.function.body.args)
    verify(staged.function)
    text = print_function(staged.function)
    assert print_function(parse_function(text)) == text
    for _ in range(8):
        arguments = random.choices(programs.numbers, k=ARGUMENTS)
        plain, tracer = Plain(), Tracer(staged.claims)
        try:
            passed = passes_its_checks(program, plain, arguments)
        except TooLong:
            continue
        assert passes_its_checks(tracer.call, staged.function, arguments) == passed, f"{arguments}\n{text}"
        assert tracer.trace == plain.trace, f"{arguments}\n{text}"


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_folding_changes_no_value(random):
    check_random_program(random)


def test_bounds_of_a_triangular_nest_are_proved():
    """Without this, a prover that never proved anything would pass."""
    block = Block([i64])
    builder = Builder(block)
    n = builder.emit(arith.assume_range, block.args[0], low=0, high=2**40)
    verdicts = []

    def inner(i, j):
        verdicts.append(builder.compare(operator.lt, builder.add(j, 1), n))
        verdicts.append(builder.compare(operator.lt, builder.sub(i, j), 1))
        verdicts.append(builder.compare(operator.lt, builder.add(j, 2), n))

    builder.loop(0, n, lambda i: builder.loop(ZERO, i, lambda j: inner(i, j)))
    assert verdicts[:2] == [constant(True, i1), constant(False, i1)]
    assert not isinstance(verdicts[2], Constant)


@pytest.mark.parametrize("flag", [False, True])
def test_rebuilt_sum_has_only_64_bit_constants(flag):
    block = Block([i1, i1])
    builder = Builder(block)
    x, y = (builder.cast(arg, i64) for arg in block.args)
    block.results = [builder.sub(builder.add(builder.mul(x, LEAST), y), y)]
    function = parse_function(print_function(Function("f", block)))
    assert interpret(function)(flag, True) == [flag * LEAST]
