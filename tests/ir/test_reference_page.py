"""docs/ir.md names every op, and its examples are real."""

import re
from pathlib import Path

import pytest

from tinyad.ir.definition import REGISTRY
from tinyad.ir.errors import InvalidIR
from tinyad.ir.parser import parse_function
from tinyad.ir.printer import print_function

PAGE = (Path(__file__).parents[2] / "docs" / "ir.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def without_names(text):
    return [re.sub(r"%[\w-]+", "%", line) for line in text.splitlines() if not re.search("^//|^tinyad|constant", line)]


def test_tables_name_exactly_the_registered_ops():
    first_columns = "".join(re.findall(r"^\|[^|]*", PAGE, re.MULTILINE))
    assert set(re.findall(r"`([a-z]+\.\w+)", first_columns)) == set(REGISTRY)


@pytest.mark.parametrize("text", examples("mlir"), ids=lambda text: re.search(r"@(\w+)", text)[1])
def test_example_is_spelled_as_the_printer_spells_it(text):
    assert without_names(print_function(parse_function(text))) == without_names(text)


def test_python_example_runs():
    (code,) = examples("python")
    exec(code, {"text": examples("mlir")[0]})


def test_error_example_is_the_real_message():
    with pytest.raises(InvalidIR) as raised:
        parse_function("func.func @f(%x: f64, %n: i64) {\n  %y = arith.addf %x, %n\n}")
    assert examples("text") == [f"{raised.value}\n"]
