"""Short IR text for the tests of analyses and passes, and a way to run it before and after."""

import copy
import re

import numpy as np

from tinyad.__main__ import run_passes
from tinyad.ir.core import Function
from tinyad.ir.parser import parse_function
from tinyad.ir.printer import print_function
from tinyad.runtime.interpreter import interpret

CONSTANTS = [
    *(f"%c{k} = arith.constant {k} : i64" for k in range(10)),
    *(f"%{name} = arith.constant {k}.0 : f64" for k, name in enumerate(("zero", "one", "two"))),
    "%back = arith.constant -1 : i64",
]
VECTOR = "memref<?xf64>"
STRIDED = "memref<?xf64, strided<[?]>>"


def ramp(*shape):
    """Distinct numbers, none of them round."""
    return 0.6 + np.sin(1.0 + np.arange(np.prod(shape))).reshape(shape) / 2


class Text:
    """A parsed function, whose ops and values go by their names. `%c0` to `%c9`, `%back`, `%zero`, `%one` and `%two`
    are constants."""

    def __init__(self, signature, body):
        self.text = f"func.func @f{signature} {{ {' '.join(CONSTANTS)}\n{body}\n}}"
        self.function = parse_function(self.text)
        self.ops = self.function.body.walk()

    def op(self, fragment):
        """The op on the only line that holds the fragment."""
        lines = self.text.split("\n")
        (found,) = [op for op in self.ops if fragment in lines[op.location.line - 1]]
        return found

    def __getitem__(self, name):
        """The value that is defined as `%name`."""
        for number, line in enumerate(self.text.split("\n"), start=1):
            defined = re.findall(r"%(\w+)(?=:)" if number == 1 else r"(?<!= )%(\w+)(?=(?:, %\w+)* =)", line)
            if name in defined and number == 1:
                return self.function.body.args[defined.index(name)]
            if name in defined:
                (op,) = [op for op in self.ops if op.location.line == number]
                return [*op.results, *(op.regions[0].args if op.regions else ())][defined.index(name)]
        raise KeyError(name)

    def after(self, passes, *calls):
        """The function after the passes, which must not change what any call returns or leaves in its arguments."""
        changed = self.function.clone()
        run_passes(changed, passes.split())
        for arguments in calls:
            for got, expected in zip(outcome(changed, arguments), outcome(self.function, arguments), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-13, err_msg=print_function(changed))
        return changed


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    return [*interpret(function)(*arguments), *arguments]


def find(holder, name):
    """The ops of that name in a function or an op."""
    ops = holder.body.walk() if isinstance(holder, Function) else holder.walk()[1:]
    return [op for op in ops if op.kind.name == name]


def count(holder, *names):
    return sum(len(find(holder, name)) for name in names)


def top_level(function):
    return [op.kind.name for op in function.body.ops]


def loops(function):
    return [op.kind.name for op in function.body.walk() if op.kind.is_loop]
