import importlib
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports a script of examples/, which then draws off screen and writes into an empty folder."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    yield importlib.import_module
    for script in EXAMPLES.glob("*.py"):
        sys.modules.pop(script.stem, None)
