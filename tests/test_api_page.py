"""docs/api.md leaves out nothing that is public."""

import inspect
import re
from pathlib import Path

import tinyad

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


def test_it_names_every_public_object_and_its_parameters():
    for module in (tinyad, tinyad.interop):
        for name in module.__all__:
            public = getattr(module, name)
            parameters = inspect.signature(public).parameters if inspect.isfunction(public) else ()
            for word in (name, *parameters):
                assert re.search(rf"`[^`\n]*\b{word}\b", PAGE), f"{word} of {name}"


def test_it_names_exactly_the_environment_variables():
    files = [file for folder in ("tinyad", "ir", "runtime") for file in (ROOT / folder).rglob("*.py")]
    read = {name for file in files for name in re.findall(r'"(TINYAD_\w+)"', file.read_text(encoding="utf-8"))}
    assert set(re.findall(r"TINYAD_\w+", PAGE)) == read
