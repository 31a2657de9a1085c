"""Packages are listed by hand, and two of them live outside tinyad/, so a release could silently lose files."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {"tinyad": "tinyad", "ir": "tinyad/ir", "runtime": "tinyad/runtime"}


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    """A copy to build in, without the leftovers of earlier builds, which setuptools would pack too."""
    for folder in INSTALLED_AS:
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (ROOT / "pyproject.toml", *ROOT.glob("*.md")):
        shutil.copy(file, tmp_path)
    return tmp_path


def test_wheel_built_from_the_sdist_holds_exactly_the_source(checkout: Path) -> None:
    sources = {
        f"{installed}/{path.relative_to(checkout / folder).as_posix()}"
        for folder, installed in INSTALLED_AS.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file()
    }
    assert {"tinyad/py.typed", "tinyad/ir/ops/arith.py", "tinyad/runtime/interpreter.py"} <= sources

    # Given no target, `build` makes the sdist, and then the wheel from it.
    built = subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation"], cwd=checkout, capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stdout + built.stderr

    (wheel,) = (checkout / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.split("/")[0] for name in packed} == {"tinyad"}
    assert packed == sources
